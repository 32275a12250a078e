"""No figure comes from text that was not understood, without the result saying so."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from appliance.tables import table
from appliance.tables.grid import TableError
from tests.tables.asking import ask

CLEAN = ["date | item | amount", "2026-01-30 | rent | 1150.5", "2026-02-03 | tea | -8.4"]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffdate,item,amount\r\n2026-01-30,rent,1150.50\r\n2026-02-03,tea,-8.4\r\n",
        "Date;Item;Amount\n30.01.26;rent;1.150,50\n03.02.26;tea;-8,40",
        "sep=;\nDATE;ITEM;AMOUNT (€)\n30/01/2026;rent;1 150,50 €\n03/02/2026;tea;\u22128,40 €\n",
        'Spending, 2026\n\ndate, item, amount\n1/30/2026, rent,"$1,150.50"\n,,\n2/3/2026, tea, (8.40)\n\n',
        "date\titem\tamount\t\n2026/01/30\trent\t1150.5\t\n2026/02/03\ttea\t8.4-\t\n",
        'date,item,amount\n30 Jan 2026,rent,1150.50\n"February 3, 2026",tea,-8.4\nTotal:,,1142.10\n',
        "date;item;amount\n30 stycznia 2026;rent;1 150,50 zł\n3 lutego 2026;tea;-8,40 zł\n",
        'date,item,amount\n2026年1月30日,rent,"₦1,150.50 CR"\n2026年2月3日,tea,₦8.40 DR\n',
        "date,item,amount\n46052,rent,1150.5\n20260203,tea,-8.4\n",
        "Account;12345\nOwner;Home\nFrom;01.01.2026\nTo;28.02.2026\n\ndate;item;amount\n30.1.2026;rent;1150,5\n3.2.2026;tea;-8,4",
        "# exported, with care, today\ndate,item,amount\n2026-01-30,rent,1150.50\n# checked\n2026-02-03,tea,-8.4\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    assert ask(text, "select * from t")[:3] == CLEAN


def test_a_header_may_leave_the_first_column_unnamed():
    assert ask(",item,amount\n0,rent,5\n1,tea,2\n") == ["sum(amount) = 7"]


@pytest.mark.parametrize("text", ["rent,5\ntea,2\n", "2026-01-01,5\n2026-01-02,2\n", "rent,5\ntea,2,cash\n"])
def test_a_table_with_no_header_keeps_its_first_row(text):
    total, note = ask(text, "select sum(c2) from t")
    assert (total, "no header" in note) == ("sum(c2) = 7", True)


def test_years_may_name_columns():
    assert ask("item,2024,2025\nrent,5,6\ntea,2,3\n", 'select sum("2025") as n from t')[0] == "n = 9"


def test_details_as_wide_as_the_table_are_not_its_header():
    assert ask("Account,12345\nshop,amount\nbaker,5\ngrocer,2\n")[0] == "sum(amount) = 7"


def test_a_count_of_plain_text_says_what_was_taken_as_the_header():
    assert "`milk`, is taken" in ask("milk\ntea\n", "select count(*) from t")[1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("day;amount\nx;1.234\ny;2.500\n", "1.234 could be 1.234 or 1234"),
        ("day,amount\nx,5 bags\ny,3 boxes\n", "holds text, such as `5 bags`"),
        ("day,amount\nx,1:30\ny,0:45\n", "use amount_hours"),
        ("day,amount\nx,007\ny,012\n", "holds text"),
        ("day,amount\nx,5\ny,1,200\nz,3\n", "`y,1,200` has more cells than the header"),
    ],
)
def test_what_is_not_understood_is_not_added_up(text, cause):
    with pytest.raises(TableError, match=cause):
        ask(text)


def test_ambiguous_dates_stay_text_and_say_why():
    assert "2024-02-01 or 2024-01-02" in ask("day,amount\n01/02/2024,1\n03/04/2024,2\n", "select max(day) from t")[1]


def test_two_digit_years_that_may_come_first_are_a_doubt():
    assert "could be" in ask("day,amount\n26-01-28,1\n26-02-15,2\n26-03-03,2\n", "select max(day) from t")[1]


def test_a_month_s_name_is_read_in_the_language_of_its_column():
    czech, croatian = "3 prosince 2025", "3 siječnja 2025"
    latest = [ask(f"day,n\n3 listopadu 2025,1\n3 listopad 2025,1\n{czech},1", "select min(day) from t")[0]]
    latest += [ask(f"day,n\n3 listopad 2025,1\n{croatian},1", "select max(day) from t")[0]]
    assert latest == ["min(day) = 2025-11-03", "max(day) = 2025-10-03"]


@pytest.mark.parametrize("sql", ["select max(month) from t", "select n from t where month like '2026-02%'"])
def test_comparing_text_that_looks_like_figures_is_a_doubt(sql):
    assert "sorts by letters" in ask("month,n\nJan 2026,1\nFeb 2026,2\n", sql)[-1]


@pytest.mark.parametrize("separator", ",;")
def test_whole_thousands_are_told_from_decimals_by_their_neighbours(separator):
    total, note = ask("who,amount\na,-1.100\nb,-3.000\nc,-60\n".replace(",", separator))
    assert (total, note) == ("sum(amount) = -4160", "[In `amount`, -1.100 is read as -1100, and not as -1.100]")


def test_a_cell_that_is_no_number_is_left_out_and_named():
    text = "who,amount\na,5\nb,about 20\nc,2\n"
    total, note = ask(text)
    assert (total, "`about 20`" in note) == ("sum(amount) = 7", True)
    assert ask(text, "select amount_as_written from t where who = 'b'") == ["amount_as_written = about 20"]


def test_empty_cells_are_counted_beside_a_figure():
    assert ask("who,amount,note\na,5,x\nb,,y\n") == ["sum(amount) = 5", "[`amount` is empty in 1 row]"]


def test_refunds_alone_marked_as_credits_subtract():
    assert ask("who,amount\na,50.00\nb,20.00 CR\n")[0] == "sum(amount) = 30"


@pytest.mark.parametrize(
    ("text", "units"),
    [
        ("who,amount\na,€5\nb,$7\nc,4 EUR\n", "amount_unit"),
        ("who,amount,money\na,5,EUR\nb,7,USD\nc,4,EUR\n", "money"),
    ],
)
def test_mixed_currencies_are_a_doubt_until_they_are_told_apart(text, units):
    assert f"Group by `{units}`" in ask(text)[1]
    assert ask(text, f"select {units}, sum(amount) from t group by {units}")[1:] == ["EUR | 9", "USD | 7"]


def test_a_column_of_debits_and_credits_is_a_doubt():
    assert "does not tell them apart" in ask("side,amount\nDebit,5\nCredit,7\n")[1]


def test_a_long_table_is_settled_by_cells_far_down(monkeypatch):
    monkeypatch.setattr(table, "BATCH_CELLS", 1)
    text = "day;amount;late\n" + "01/02/2026;1.250;\n" * 1500 + "13/02/2026;0,5;4\nTotal;1.875.000,5;4\n"
    result = ask(text, "select min(day) as a, sum(amount) as b, sum(late) as c from t")
    assert result[0] == "a = 2026-02-01, b = 1875000.5, c = 4"


def test_a_style_that_changes_far_down_is_a_doubt(monkeypatch):
    monkeypatch.setattr(table, "BATCH_CELLS", 1)
    text = "who;amount\na;0,5\n" + "b;1.250\n" * 1500 + "c;2.5\n"
    assert any("more than one way" in note for note in ask(text))


@settings(derandomize=True, database=None, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from([*'ab1 0,,;."\n\n\t-/e#€\0', "Total", "1.234", "1/2/26"]), max_size=30).map("".join))
def test_any_text_is_a_table_or_is_refused(text):
    try:
        described, counted = ask(text, ""), ask(text, "select count(*) as n from t")
    except TableError:
        return
    assert described[0] == f"Table t, {counted[0].removeprefix('n = ')} rows. Columns:"
