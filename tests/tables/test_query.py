"""SQL means what its writer meant, or is refused."""

import pytest

from appliance.tables.grid import TableError
from tests.tables.asking import ask

PAYEES = (
    "Date,Payee,Betrag (€)\n2026-01-03 09:30,CAFÉ STRASSE,3\n2026-01-04 10:00,Café Straße,4\n2026-02-01 11:00,ДОМ,9\n"
)


@pytest.mark.parametrize(
    ("condition", "total"),
    [
        ("payee like '%café%'", 7),
        ("payee = 'café straße'", 7),
        ("payee in ('дом')", 9),
        ("lower(payee) = 'дом'", 9),
        ("payee like 'д_м'", 9),
        ("payee not like 'caf!%%' escape '!'", 16),
    ],
)
def test_case_is_ignored_in_every_alphabet(condition, total):
    assert ask(PAYEES, f"select sum(betrag) as n from t where {condition}") == [f"n = {total}"]


def test_groups_ignore_case_too():
    assert ask(PAYEES, "select count(distinct payee) as n from t") == ["n = 2"]


@pytest.mark.parametrize("name", ['"Betrag (€)"', "'Betrag (€)'", "[Betrag (€)]", "BETRAG"])
def test_a_column_may_be_named_as_the_file_writes_it(name):
    assert ask(PAYEES, f"select sum({name}) as n from t") == ["n = 16"]


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ('select sum("Amount") from t', r"no such column: Amount. The table is t\(date, payee, betrag\)"),
        ("select sum(betrag) from t where date >= '01.02.2026'", "YYYY-MM-DD"),
        ("select count(*) from t where betrag > '3,50'", "plain numbers"),
        ("select count(*) from t where date like '%Jan%'", "YYYY-MM-DD"),
        ("delete from t", "Only a SELECT"),
        ("attach 'other.db' as other", "Only a SELECT"),
    ],
)
def test_a_query_that_would_mislead_is_refused(sql, cause):
    with pytest.raises(TableError, match=cause):
        ask(PAYEES, sql)


def test_a_bare_date_compared_with_times_is_a_doubt():
    assert "date(date)" in ask(PAYEES, "select count(*) from t where date <= '2026-01-04'")[1]


@pytest.mark.parametrize(
    ("cells", "total"), [("0.1 0.2", "0.3"), ("0.1 0.2 -0.3", "0"), ("0.0000004", "4e-07"), ("98765432109.87", None)]
)
def test_a_figure_shows_its_digits_and_no_rounding_error(cells, total):
    assert ask("amount\n" + cells.replace(" ", "\n"))[0] == f"sum(amount) = {total or cells}"


def test_with_no_sql_the_columns_are_described():
    assert ask("What;Cost\nTea;0,10 €\nRent;900 €\n", "") == [
        "Table t, 2 rows. Columns:",
        "what (text): 'Tea', 'Rent'",
        "cost (number, EUR): 0.1, 900",
    ]
