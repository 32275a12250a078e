"""One number, in any spelling: with a decimal point or comma, grouped digits, a currency, and a sign in any place."""

# ruff: noqa: RUF001

import re
import unicodedata
from collections.abc import Mapping
from datetime import timedelta
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from appliance.tables import locales

POINT, COMMA = "point", "comma"
CREDIT, DEBIT = "CR", "DR"

_LONGEST = 60
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u2012\u2019\u066b\u066c\u066a", "---'. %", "\u200e\u200f\u061c")
_PARTS = re.compile(r"(\D*?)((?:(?<![^\W\d_])[.,])?\d(?:[\d.,' ]*\d)?(?:[eE][-+]?\d{1,2})?)(\D*)")
_SIDES = {"cr": CREDIT, "c": CREDIT, "h": CREDIT, "dr": DEBIT, "db": DEBIT, "d": DEBIT, "s": DEBIT}
_COMMON_CURRENCIES = {
    "EUR": "€ euro euros евро",
    "GBP": "£ pound pounds",
    "USD": "$ us$ dollar dollars",
    "INR": "₹ rupees",
    "RUB": "₽ руб р рублей",
    "JPY": "円 yen",
    "CNY": "元 rmb yuan",
    "KRW": "₩ 원",
    "CHF": "fr sfr",
    "TRY": "₺ tl",
    "UAH": "₴ грн",
    "THB": "฿ บาท",
    "VND": "₫ đ",
}
_CURRENCY_WORDS = {word: code for code, words in _COMMON_CURRENCIES.items() for word in words.split()}
_MEASURE = re.compile("%|[mk]?g|lbs?|oz|m?l|[mck]m|mi|sqm|cbm|k?[Ww]h|k[Ww]|min|h|hrs|°[CF]|[kKMGT]B|kcal|L|K[Gg]")
_CLOCK = re.compile(r"(-)?(?:(\d+) days?,? )?(\d{1,5}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?: ?h)?")
_SPELT_DURATION = re.compile(
    r"(?:PT)?(?:(\d+(?:[.,]\d+)?) ?h(?:rs?|ours?)?)? ?"
    r"(?:(\d+) ?(?:m(?:in(?:ute)?s?)?|(?<=h\d\d)$))? ?(?:(\d+) ?s(?:ec)?)?",
    re.IGNORECASE,
)


def _digits_pattern(group: str, mark: str) -> re.Pattern[str]:
    # India groups by two above the thousands: 12,34,567.
    grouped = rf"(?!0)\d{{1,3}}([{group}' ])(?:(?:\d{{3}}\1)*|(?:\d{{2}}\1)*)\d{{3}}"
    return re.compile(rf"(?:\d*|{grouped})(?:[{mark}]\d+)?(?:[eE][-+]?\d+)?")


_STYLES = {POINT: (_digits_pattern(",", "."), ","), COMMA: (_digits_pattern(".", ","), ".")}


class Number(NamedTuple):
    readings: Mapping[str, str]
    """Its value as Python writes it, for each decimal mark with which it can be read."""
    digits: str
    """As written, without sign or unit."""
    unit: str = ""
    """A currency or a measure."""
    side: str = ""
    """`CREDIT` or `DEBIT`, if it is marked as one. A debit is negative."""


def number_readings(text: str) -> set[Decimal]:
    number = parse_number(text)
    return {Decimal(value) for value in number.readings.values()} if number else set()


def parse_number(text: str) -> Number | None:
    if len(text) > _LONGEST:
        return None
    if not text.isascii():
        # A power or a fraction would turn into digits, as would the 2 of m².
        text = re.sub(r"(?<=\d)\s*m[²³]", " sqm" if "²" in text else " cbm", text)
        if any(unicodedata.category(letter) == "No" for letter in text):
            return None
        text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    parts = _PARTS.fullmatch(text.strip())
    if not parts:
        return None
    before, digits, after = parts.groups()
    readings = {}
    for style, (pattern, group) in _STYLES.items():
        if pattern.fullmatch(digits):
            readings[style] = digits.replace(group, "").replace("'", "").replace(" ", "").replace(",", ".")
    if not readings or not (affixes := _affixes(before, after, has_cents=digits[-3:-2] in (".", ","))):
        return None
    negative, unit, side = affixes
    if negative:
        readings = {style: f"-{value}" for style, value in readings.items()}
    return Number(readings, digits, unit, side)


def parse_duration(text: str) -> float | None:
    """In hours, from `1:30`, `26:15:00` or `1h 30m`."""
    if clock := _CLOCK.fullmatch(text):
        sign, *parts = clock.groups()
        days, hours, minutes, seconds = (float(part or 0) for part in parts)
        return (-1 if sign else 1) * (24 * days + hours + minutes / 60 + seconds / 3600)
    spelt = _SPELT_DURATION.fullmatch(text)
    if not spelt or not any(spelt.groups()):
        return None
    hours, minutes, seconds = (float((part or "0").replace(",", ".")) for part in spelt.groups())
    return hours + minutes / 60 + seconds / 3600


def spell_duration(length: timedelta) -> str:
    minutes, seconds = divmod(round(abs(length.total_seconds())), 60)
    sign = "-" if length < timedelta() else ""
    return f"{sign}{minutes // 60}:{minutes % 60:02}{f':{seconds:02}' if seconds else ''} h"


def currency(word: str) -> str | None:
    """The code of the currency that a word or a sign names, or the sign itself if several currencies share it."""
    key = locales.sign_key(word)
    if key in _CURRENCY_WORDS:
        return _CURRENCY_WORDS[key]
    if re.fullmatch("[A-Z]{3}", word) and word in locales.currency_codes():
        return word
    if not key or len(key) > 6:
        return None
    if len(key) <= 4 and any(unicodedata.category(letter) == "Sc" for letter in key):
        return key.upper()
    return locales.currency_signs().get(key)


@lru_cache(maxsize=4096)
def _affixes(before: str, after: str, has_cents: bool) -> tuple[bool, str, str] | None:
    """Whether what stands around the digits makes them negative, the unit and the side. None if it is other text."""
    after = re.sub(r"^[.,]-+|^/[-=]", "", after)  # 12,- and 500/- are whole amounts.
    if re.search(r"[^\W\d_]-$", before):
        return None if not has_cents else _affixes(f"{before[:-1]} -", after, has_cents)  # KES-12 is a code.
    bracketed = "(" in before and ")" in after
    if bracketed:
        before, after = before.replace("(", " ", 1), after.replace(")", " ", 1)
    minuses = (before + after).count("-")
    leading = re.sub("[-+]", " ", before).split()
    trailing = re.sub("[-+]", " ", after).split()
    side = ""
    if trailing and (mark := trailing[-1].rstrip(".").lower()) in _SIDES and (len(mark) > 1 or has_cents):
        if trailing[-1] != "h":  # Hours.
            side, trailing = _SIDES[mark], trailing[:-1]
    elif leading and leading[0] in (CREDIT, DEBIT):
        side, leading = leading[0], leading[1:]
    # With a single letter, `B2` or `10K` is far more often a code or a multiple than money.
    if leading and re.fullmatch("[A-Za-z]", leading[0]) and not (has_cents or before.endswith(" ")):
        return None
    units = [currency(word) for word in leading] + [_trailing_unit(word) for word in trailing]
    if None in units or len(units) > 2 or minuses > 1 or (minuses and side == CREDIT):
        return None
    # In `$5 CAD`, the code is the surer of the two.
    return bracketed or minuses == 1 or side == DEBIT, (units[-1] if units else None) or "", side


def _trailing_unit(word: str) -> str | None:
    if _MEASURE.fullmatch(word):
        return word.lower()
    return None if re.fullmatch("[A-Za-z]", word) else currency(word)
