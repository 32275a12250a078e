import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from appliance.tools.csv_reading import read_table
from tests.scripted import call

CLEAN = {"date": ["2026-01-30", "2026-02-03"], "item": ["rent", "tea"], "amount": [1150.5, -8.4]}


@pytest.mark.parametrize(
    "text",
    [
        "date,item,amount\n2026-01-30,rent,1150.50\n2026-02-03,tea,-8.4\n",
        "Date;Item;Amount\n30.01.2026;rent;1.150,50\n03.02.2026;tea;-8,40",
        "sep=;\nDATE;ITEM;AMOUNT (€)\n30/01/2026;rent;1 150,50 €\n03/02/2026;tea;\u22128,40 €\n",
        'Spending, 2026\n\ndate, item, amount\n1/30/2026, rent,"$1,150.50"\n,,\n2/3/2026, tea, (8.40)\n\n',
        "date\titem\tamount\t\n2026/01/30\trent\t1150.5\t\n2026/02/03\ttea\t8.4-\t\n",
        'date,item,amount\n30 Jan 2026,rent,1150.50\n"February 3, 2026",tea,-8.4\nTotal:,,1142.10\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    assert {column.name: column.cells for column in read_table(text).columns} == CLEAN


def test_a_header_may_leave_the_first_column_unnamed():
    table = read_table(",item,amount\n0,rent,5\n1,tea,2\n")
    assert {column.name: column.cells for column in table.columns}["amount"] == [5, 2]


def test_an_ambiguous_column_stays_text_and_says_why():
    day, amount, code = read_table("day;amount;code\n01/02/2024;1.234;007\n03/04/2024;2.500;012\n").columns
    assert "2024-02-01 or 2024-01-02" in day.doubt and "1.234 or 1234" in amount.doubt
    assert (amount.cells, code.cells) == (["1.234", "2.500"], ["007", "012"])


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text('ab1 0,;."\n\t-/e', max_size=40))
def test_any_text_is_a_table_or_is_refused(text):
    try:
        columns = read_table(text).columns
    except ValueError:
        return
    assert len({len(column.cells) for column in columns}) == 1
    assert len({column.name for column in columns}) == len(columns)


def test_sql_gives_exact_answers_and_refuses_to_add_up_doubtful_text(box):
    box.write(
        {"a.csv": "\ufeffWhat;Cost\r\nTea;0,10\r\ntea;0,20\r\nrent;900\r\nTotal;900,30", "b.csv": "a;n\nx;1.234\n"}
    )
    queries = [
        ("a.csv", "SELECT SUM(cost) FROM t WHERE what = 'TEA'"),
        ("a.csv", ""),
        ("a.csv", "SELECT x FROM t"),
        ("b.csv", "SELECT sum(n) FROM t"),
    ]
    box.run([call("query_table", path=path, sql=sql) for path, sql in queries], "Done.")
    total, columns, mistake, doubtful = box.model.results()
    assert (
        total == "SUM(cost) = 0.3\n[The row `Total;900,30` is a total, and is not in t]" and "cost (number)" in columns
    )
    assert "t(what, cost)" in mistake and "could be 1.234 or 1234" in doubtful
