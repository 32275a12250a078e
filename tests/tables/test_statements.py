"""Statements as banks really lay them out."""

import pytest

from appliance.tables.printed import document_grids
from appliance.tables.query import answer
from tests.tables.asking import SUM, ask

TABLE = "| Date | What | Amount |\n| 2026-03-02 | One | {} |\n| 2026-03-03 | Two | 1 |\n"


@pytest.mark.parametrize(("between", "total"), [("Withdrawals", 11), ("[Page 2]\nTown Bank", 32), ("Deposits", 32)])
def test_tables_with_one_header_are_added_up_only_if_one_goes_on_from_the_other(between, total):
    text = f"Deposits\n\n{TABLE.format(10)}\n{between}\n\n{TABLE.format(20)}"
    assert answer(document_grids(text, is_printed=True), SUM).startswith(f"sum(amount) = {total}")


def test_a_payee_on_the_next_line_is_kept_where_the_dates_are_ambiguous():
    text = "date,what,amount\n02/03/2026,POS,12.5\n,CITY TAXI,\n04/03/2026,POS,4\n,BAKER,\n"
    assert ask(text, SUM + " where what like '%taxi%'")[0] == "sum(amount) = 12.5"


def test_a_date_that_is_printed_once_holds_for_that_days_entries():
    text = "date,what,amount\n2026-03-30,Taxi,5\n2026-04-02,Baker,7\n,Cafe,3\n2026-04-03,Shop,1\n"
    assert ask(text, SUM + " where date like '2026-04%'")[0] == "sum(amount) = 11"


def test_a_first_column_of_directions_is_not_ignored():
    assert "Belastung, Gutschrift" in ask("booking,amount\nBelastung,10\nGutschrift,20\nBelastung,2\n")[1]
