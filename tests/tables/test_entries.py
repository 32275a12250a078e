"""No figure comes from a row that is no entry, and no row is left out in silence."""

import pytest

from appliance.tables.table import read_rows
from tests.tables.asking import ask

SHOPS = "shop,amount\nbaker,15\ngrocer,40\ngarage,120\n"
DATED = "date,shop,amount\n2026-01-03,baker,15\n2026-01-04,grocer,40\n2026-01-05,garage,120\n"


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (SHOPS + "Total,175\nPrinted on 4 May 2026,\n", "Total,175"),
        (SHOPS + "Total for January,175\n", "January"),
        (SHOPS + "Total,180\n", "Total,180"),
        (SHOPS + "Итого,175\n", "Итого"),
        (SHOPS + "本月合计,175\n", "合计"),
        (SHOPS + ",175\n", ",175"),
        (SHOPS + "Total,175\nAverage,58.33\n", "Average"),
        ("shop,amount\nTotal,175\nbaker,15\ngrocer,40\ngarage,120\n", "Total,175"),
        ("shop,amount\n,175\nbaker,15\ngrocer,40\ngarage,120\n", ",175"),
        ("shop,amount,money\nbaker,55,EUR\ngarage,120,EUR\nTotal,175,EUR\n", "Total,175,EUR"),
        ("a,shop,amount\nHome,x,15\nHome,y,40\nHome Total,,55\nCar,z,120\nCar Total,,120\nGrand Total,,175\n", "Car"),
        ("shop,amount\nbaker,15\ngrocer,40\nSumme Essen,55\ngarage,120\nSumme Auto,120\n", "Summe Essen"),
        (DATED + ",Iomlán,175\n", "Iomlán"),
        (DATED + "2026-01-31,Total,175\n", "Total"),
        (DATED + "2026-01-31,Closing balance,975\n", "Closing"),
        (DATED.replace("amount\n", "amount\n2026-01-01,Saldo anterior,800\n"), "Saldo"),
        (DATED + "Kontostand am 31.01.2026,,975\n", "Kontostand"),
        (SHOPS.replace("amount\n", "amount\nOpening balance,800\n") + "Balance,975\n", "Balance,975"),
        (DATED + "date,shop,amount\n", "date,shop,amount"),
        (DATED + "Printed for you, with thanks, by the bank, today\n", "Printed"),
    ],
)
def test_totals_balances_and_notes_are_left_out_and_named(text, named):
    total, *notes = ask(text)
    assert total == "sum(amount) = 175"
    assert any(named in note and "not in t" in note for note in notes)


@pytest.mark.parametrize(
    "text",
    [
        DATED + "2026-01-06,Total Energies,60\n",
        "shop,amount\n,117.5\nbaker,117.5\n",
        "invoice,amount\n# 101,175\n# 102,60\n",
        "shop,amount\na,15\nb,40\nc,55\nd,125\n",
    ],
)
def test_an_entry_that_resembles_one_is_counted(text):
    assert ask(text) == ["sum(amount) = 235"]


@pytest.mark.parametrize(
    ("text", "total"),
    [
        (DATED + "2026-01-06,TOTAL,60\n", 235),
        (DATED + "2026-01-06,New Balance,60\n", 235),
        (DATED + "pending,florist,60\n", 235),
        (SHOPS + "Total Wine,60\n", 235),
        (SHOPS + "Iomlán,175\n", 350),
        ("kind,shop,amount\nhome,a,15\nhome,b,40\nhome,,55\ncar,c,20\ncar,d,7\n", 137),
        (SHOPS + "Total,175\nRows,3\n", 178),
        ('shop,amount\n"baker,15\ngrocer,40\ngarage",120\nflorist,60\n', 180),
    ],
)
def test_a_doubtful_row_is_counted_and_named(text, total):
    figure, *notes = ask(text)
    assert (figure, any("counted in t" in note for note in notes)) == (f"sum(amount) = {total}", True)


def test_an_entry_with_no_figure_yet_is_counted():
    assert ask("item,amount\nmilk,\ntea,3\njam,4\n", "select count(*) from t")[0] == "count(*) = 3"


def test_rows_for_a_workflow_are_the_entries_as_written():
    assert read_rows("No.;Share\n42;5%\n43;7%\nTotal;12%\n") == [
        {"no": "42", "share": "5%"},
        {"no": "43", "share": "7%"},
    ]


def test_a_line_of_a_list_that_lacks_its_date_and_amount_is_not_joined_to_the_one_above():
    text = "path,sender,date,total\na.pdf,X,2026-01-01,1.00\nb.pdf,Z,,\nc.pdf,Y,2026-01-02,2.00\nd.pdf,,,\n"
    assert [row["path"] for row in read_rows(text, all_entries=True)] == ["a.pdf", "b.pdf", "c.pdf", "d.pdf"]
