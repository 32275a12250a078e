"""Tables that are more than one header and one line for each entry."""

import json
import subprocess
import sys

import pytest

from tests.tables.asking import ask


@pytest.mark.parametrize(
    "header",
    [
        "Month,Flat,,Cottage,\n,Gas,Power,Gas,Power\n",
        ",Flat,,Cottage,\nMonth,Gas,Power,Gas,Power\n",
        "Month,Flat,Flat,Cottage,Cottage\n,Gas,Power,Gas,Power\n",
        "Our bills,,,,\n\nMonth,Flat,,Cottage,\n,Gas,Power,Gas,Power\n",
    ],
)
def test_a_header_of_two_rows_names_each_column_by_both(header):
    result = ask(
        header + "Jan,1,2,3,4\nFeb,10,20,30,40\n", "select sum(flat_gas) a, sum(cottage_power) b, count(month) c from t"
    )
    assert result == ["a = 11, b = 44, c = 2"]


@pytest.mark.parametrize(
    "second",
    ["\nSpending\nPayee,Cost\n", "\nSpending\nSource,Amount\n", "Spending,\nSource,Amount\n", ",\nPayee,Amount\n"],
)
def test_stacked_tables_are_not_added_together(second):
    text = f"Income\nSource,Amount\nSalary,2000\nLodger,400\n{second}Landlord,700\nMarket,45.5\n"
    total, note = ask(text)
    assert (total, "also has t2" in note) == ("sum(amount) = 2400", True)


def test_stacked_tables_are_shown_apart_each_with_its_sum(tmp_path):
    text = b"Income\nSource,Amount\nSalary,2000\nLodger,400\n\nSpending\nPayee,Amount\nLandlord,700\nMarket,45.5\n"
    job = [sys.executable, "-m", "appliance.tables.sheets_job", "table"]
    sheets = json.loads(subprocess.run(job, input=text, cwd=tmp_path, capture_output=True, check=True).stdout)["sheets"]
    assert [(each["name"], each["columns"][1]["sum"]) for each in sheets] == [("Income", 2400), ("Spending", 745.5)]


def test_an_account_s_details_are_not_the_table():
    text = "Account,Current\nNumber,1234\nBalance,80\n\nDate,Payee,Amount\n2026-01-02,Baker,3\n2026-01-03,Grocer,4\n"
    assert ask(text)[0] == "sum(amount) = 7"


def test_headings_between_entries_are_named_beside_a_sum():
    assert "`Spending`" in ask("Item,Amount\nSalary,2000\nLodger,400\nSpending,\nRent,700\nFood,45\n")[-1]


@pytest.mark.parametrize(
    ("text", "sql"),
    [
        (
            "amount,side\n1,a,15,D\n2,b,40,D\n3,c,900,K\n4,d,120,D\n9,x,175,D\n9,x,900,K\n",
            "sum(amount) from t where side = 'D'",
        ),
        ("amount\n1,a,-15\n2,b,-40\n3,c,900\n4,d,-120\n9,x,900\n9,y,-175\n", "-sum(amount) from t where amount < 0"),
        ("debit,credit\n1,a,15,\n2,b,40,\n3,c,,900\n4,d,120,\n9,x,175,\n9,y,,900\n", "sum(debit) from t"),
    ],
)
def test_the_turnover_of_each_direction_is_left_out(text, sql):
    header, *rows = text.splitlines()
    total, *notes = ask("\n".join([f"date,what,{header}", *(f"2026-03-0{row}" for row in rows)]), f"select {sql}")
    assert total.endswith("= 175")
    assert any("2 rows are totals" in note for note in notes)


def test_a_month_that_repeats_the_last_is_no_turnover():
    rows = [f"2026-0{month}-0{day},{entry}" for month in (1, 2, 3) for day, entry in ((1, "pay,900"), (2, "rent,-700"))]
    assert ask("\n".join(["date,what,amount", *rows]))[0] == "sum(amount) = 600"


@pytest.mark.parametrize(
    "rows",
    [
        "14/03/2026,CARD,12.50\n,CITY TAXI\n16/03/2026,CARD,8.20\n,GROCER\n19/03/2026,CARD,21.00\n,CITY TAXI\n",
        "14 Mar,CARD,12.50\n,CITY TAXI\n16 Mar,CARD,8.20\n,GROCER\n19 Mar,CARD,21.00\n,CITY TAXI\n",
        "14/03/2026,CITY TAXI,\n,LEEDS,12.50\n,GROCER,8.20\n,CITY TAXI,\n,YORK,21.00\n16/03/2026,BAKER,\n,LEEDS,3.00\n",
    ],
)
def test_an_entry_may_take_several_lines(rows):
    assert (
        ask(f"Date,What,Amount\n{rows}", "select sum(amount) from t where what like '%taxi%'")[0]
        == "sum(amount) = 33.5"
    )


@pytest.mark.parametrize("kinds", [("Belastung", "Gutschrift"), ("DONE", "REVERTED"), ("", "x"), ("0", "1")])
def test_a_column_of_directions_or_states_is_named_until_it_is_used(kinds):
    text = f"payee,amount,mark\nBaker,3,{kinds[0]}\nGrocer,5,{kinds[1]}\nGarage,70,{kinds[0]}\n"
    assert "`mark` marks rows as" in ask(text)[-1]
    assert not any("`mark` marks" in line for line in ask(text, "select mark, sum(amount) from t group by 1"))


LEDGERS = [
    "amount,rest\n-5,95\n20,115\n-7,108\n-8,100\n",
    "amount,rest\n-8,100\n-7,108\n20,115\n-5,95\n",
    "amount,credit,rest\n5,,95\n,20,115\n7,,108\n8,,100\n",
    "amount,side,rest\n5,S,95\n20,H,115\n7,S,108\n8,S,100\n",
]


@pytest.mark.parametrize("text", LEDGERS)
def test_rows_are_checked_against_a_running_balance(text):
    assert any("agree with it" in line for line in ask(text))


def test_a_row_that_breaks_the_balance_is_named():
    text = "date,amount,balance\n2026-01-01,-5,95\n2026-01-02,20,115\n2026-01-03,-1,108\n2026-01-04,-8,100\n"
    assert "does not follow from the amounts at 1 row (`2026-01-03,-1,108`)" in ask(text)[1]


@pytest.mark.parametrize(
    "text", ["duration\n1:30\n0:45\n", "duration\n1h 30m\n45 min\n", "duration\n01:30:00\n00:45:00\n"]
)
def test_durations_are_hours(text):
    total, note = ask(text, "select sum(duration) from t")
    assert (total, "is in hours" in note) == ("sum(duration) = 2.25", True)


def test_times_of_day_stay_text_with_their_hours_beside_them():
    assert ask("start\n09:30\n14:00\n", "select start_hours from t where start = '09:30'")[0] == "start_hours = 9.5"


def test_a_row_of_units_is_no_entry_and_leaves_the_names_alone():
    assert (
        ask("Day,Amount,Gas\n,EUR,kWh\nMon,3,40\nTue,4,50\n", "select count(amount) + count(*) n from t")[0] == "n = 4"
    )
