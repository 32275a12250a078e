"""One number or one date, however it is written."""

# ruff: noqa: RUF001

from datetime import date
from decimal import Decimal

import pytest
from babel.dates import format_date
from babel.numbers import format_currency, get_territory_currencies

from appliance.tables.dates import date_readings, parse_date
from appliance.tables.numbers import number_readings

LOCALES = (
    "en_US en_GB en_IN en_ZA en_NG en_KE de_DE de_AT de_CH fr_FR fr_CA es_ES es_MX es_PE ca_ES pt_BR it_IT nl_NL pl_PL "
    "cs_CZ hr_HR hu_HU ro_RO sv_SE nb_NO da_DK fi_FI lt_LT ru_RU uk_UA bg_BG el_GR tr_TR he_IL ar_EG hi_IN id_ID vi_VN "
    "ja_JP ko_KR zh_CN"
)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("₦1,500.00", "1500"),
        ("-1 234,50 zł", "-1234.5"),
        ("1,100.00 DR", "-1100"),
        ("2,500.00 CR", "2500"),
        ("80,50 S", "-80.5"),
        ("($8.40)", "-8.4"),
        ("8.4-", "-8.4"),
        ("Rs. 12,34,567.50", "1234567.5"),
        ("Rs.500/-", "500"),
        ("CHF 1'234.50", "1234.5"),
        ("12,- €", "12"),
        ("１２００円", "1200"),
        ("٣٤٫٥", "34.5"),
        (".5", "0.5"),
        ("1.5e3", "1500"),
        ("7.25 h", "7.25"),
        ("54 m²", "54"),
        ("3.75%", "3.75"),
    ],
)
def test_a_number_is_read_in_any_spelling(text, value):
    assert number_readings(text) == {Decimal(value)}


@pytest.mark.parametrize(
    "text", ["", "10K", "1.5M", "B2", "3-4", "12 High St", "1:30", "10.0.0.1", "1 2", "<5", "10²", "1½", "2 Mio"]
)
def test_other_text_with_digits_is_no_number(text):
    assert number_readings(text) == set()


def test_an_ambiguous_number_has_two_readings():
    assert number_readings("1.234") == {Decimal("1.234"), Decimal(1234)}


def test_each_country_s_own_way_to_write_money_is_read():
    written = [
        format_currency(-1234567, get_territory_currencies(name[-2:])[0], locale=name) for name in LOCALES.split()
    ]
    assert [text for text in written if number_readings(text) != {-1234567}] == []


@pytest.mark.parametrize("width", ["short", "medium", "long", "full"])
def test_each_country_s_own_way_to_write_a_date_is_read(width):
    days = [date(2026, month, 23) for month in range(1, 13)]
    written = [(day, format_date(day, width, locale=name)) for name in LOCALES.split() for day in days]
    assert [text for day, text in written if str(day) not in parse_date(text).values()] == []


@pytest.mark.parametrize(
    "text", ["03.03.26", "3-Mar-26", "March 3rd, 2026", "3. Mrz 2026", "03MAR2026", "2026-03-03T10:00:00Z", "3/3/2026"]
)
def test_a_date_is_read_in_any_spelling(text):
    assert date_readings(text) == {date(2026, 3, 3)}


@pytest.mark.parametrize("text", ["Exported on 3 March 2026", "March 2026", "31.02.2026", "1.2.3", "12 High St 2026"])
def test_other_text_with_digits_is_no_date(text):
    assert date_readings(text) == set()


def test_an_ambiguous_date_has_two_readings_and_no_value():
    assert date_readings("03/04/2025") == {date(2025, 4, 3), date(2025, 3, 4)}


def test_a_time_of_day_is_kept_on_the_24_hour_clock():
    assert set(parse_date("1/30/2026 7:05 PM").values()) == {"2026-01-30 19:05"}
