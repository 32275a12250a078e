"""Tables in workbooks and in the text of documents."""

from datetime import date

import pytest
from openpyxl import Workbook

from appliance.tables import files
from appliance.tables.files import grids_of
from appliance.tables.grid import TableError
from appliance.tables.printed import markdown_grids, spaced_grids
from appliance.tables.query import answer
from appliance.tables.workbooks import workbook_grids
from tests.tables.asking import SUM


@pytest.fixture(scope="module")
def budget(tmp_path_factory):
    book = Workbook()
    book.active.title = "About"
    book.active["A1"] = "Our budget"
    january = book.create_sheet("January")
    rows = [["Day", "Kind", "Amount"], [date(2026, 1, 3), "food", 1.125], [date(2026, 1, 9), None, 2.375]]
    for number, row in enumerate([*rows, ["Total", None, "=SUM(D4:D5)"]], 3):
        for column, value in enumerate(row, 2):
            january.cell(number, column, value)
    january.merge_cells("C4:C5")
    february = book.create_sheet("Feb 2026")
    february.append(["Kind", "Amount"])
    february.append(["car", 40])
    book.create_sheet("Empty")
    path = tmp_path_factory.mktemp("workbook") / "budget.xlsx"
    book.save(path)
    return workbook_grids(path)


def test_t_is_the_first_sheet_with_a_table_and_the_others_are_named(budget):
    lines = answer(budget, SUM).split("\n")
    assert lines[0] == "sum(amount) = 3.5"
    assert (
        lines[-1] == "[This is only t (sheet `January`). The file also has t2 (sheet `Feb 2026`), t3 (sheet `About`)]"
    )


@pytest.mark.parametrize("other", ["t2", '"Feb 2026"', "feb_2026"])
def test_sheets_can_be_queried_together(budget, other):
    sql = f"select sum(amount) from (select amount from january union all select amount from {other})"
    assert answer(budget, sql).startswith("sum(amount) = 43.5\n")


def test_a_merged_label_belongs_to_each_of_its_rows(budget):
    assert answer(budget, "select max(day) from t where kind = 'food'").startswith("max(day) = 2026-01-09\n")


def test_a_damaged_workbook_is_refused(tmp_path):
    (tmp_path / "a.xlsx").write_bytes(b"PK\3\4 and no more")
    with pytest.raises(TableError, match="damaged"):
        workbook_grids(tmp_path / "a.xlsx")


def test_a_markdown_table_goes_on_under_the_same_header():
    page = "| Item | Amount |\n|---|--:|\n| a \\| b | 5 |\n| c | 6 |\n"
    text = f"# Bill\n\n{page}\nPage 2\n\n{page}| **Total** | **22** |\n"
    assert answer(markdown_grids(text), SUM).startswith("sum(amount) = 22\n[The row `Total|22` is a total")


def test_a_short_line_of_a_scan_is_reported_and_never_shifted():
    text = "Corner shop\nItem  Count  Amount\nTea  2  3.50\nBag  0.10\nJam  1  2.25\n"
    total, note = answer(spaced_grids(text), SUM).split("\n")
    assert (total, "Bag 0.10" in note) == ("sum(amount) = 5.75", True)


def test_a_scan_whose_lines_all_lack_a_cell_is_refused():
    with pytest.raises(TableError, match="fewer cells than the header"):
        spaced_grids("Item  Out  In\nTea  3.50\nPay  900.00\nJam  2.25\nOil  4.00\n")


def test_a_table_in_a_markdown_file_is_found_among_prose(tmp_path):
    (tmp_path / "a.md").write_text("Costs, so far, this year\n\nItem | Amount\n--- | ---\ntea | 5\njam | 6\n")
    assert answer(grids_of(tmp_path / "a.md"), SUM) == "sum(amount) = 11"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_a_long_file_s_encoding_may_show_only_far_down(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr(files, "BLOCK", 256)
    text = "shop;amount\n" + "baker;1\n" * 100 + "Bäckerei Müller an der Straße;7\n"
    (tmp_path / "a.csv").write_text(text, encoding=encoding)
    assert answer(grids_of(tmp_path / "a.csv"), f"{SUM} where shop like 'BÄCK%'") == "sum(amount) = 7"
