"""How the world's official languages write months and currencies, from the Unicode data that Babel ships."""

import pickle
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from babel import localedata
from babel.core import get_global

_SHORTEST_ABBREVIATION = 3


def plain(text: str) -> str:
    """Lower case and without accents."""
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFKD", text.casefold())
    return unicodedata.normalize("NFC", "".join(letter for letter in letters if not unicodedata.combining(letter)))


def date_tokens(text: str) -> list[str]:
    """The numbers and the words of a date."""
    return re.findall(r"\d+|(?<=\d)日|[^\d\s.,/'()\u060c-]+", plain(text))


def months_named(word: str) -> Mapping[str, int]:
    """The month that a word names in each language. `listopad` is November in Czech and October in Croatian."""
    # English goes first, which saves loading a hundred languages for most tables.
    return _months(("en",)).get(word) or _months(_languages()).get(word, {})


def is_date_filler(word: str) -> bool:
    """Whether it is a weekday, or one of the small words that stand between the parts of a date."""
    return word in _fillers(("en",)) or word in _fillers(_languages())


@cache
def currency_codes() -> frozenset[str]:
    return frozenset(code for territory in get_global("territory_currencies") for code in _currencies(territory))


@cache
def currency_signs() -> Mapping[str, str]:
    """Each sign that a country uses for its own money, in lower case, with its code if only one currency has it."""
    codes = defaultdict(set)
    for language, territory in _official_languages():
        for locale in (language, f"{language}_{territory}"):
            symbols = _data(locale).get("currency_symbols", {})
            for code in _currencies(territory):
                if code in symbols:
                    codes[sign_key(symbols[code])].add(code)
    return {sign: min(found) if len(found) == 1 else sign for sign, found in codes.items()}


def sign_key(sign: str) -> str:
    return unicodedata.normalize("NFKC", sign).casefold().strip(". \u200e\u200f")


def _currencies(territory: str) -> list[str]:
    """Those in use at some time since 2000."""
    periods: Any = get_global("territory_currencies").get(territory, ())
    return [code for code, _, end, is_tender in periods if is_tender and (end is None or end[0] >= 2000)]


@cache
def _official_languages() -> list[tuple[str, str]]:
    return [
        (language, territory)
        for territory, languages in get_global("territory_languages").items()
        for language, facts in languages.items()
        if facts["official_status"] in ("official", "de_facto_official")
    ]


@cache
def _languages() -> tuple[str, ...]:
    """With the regional spellings, such as Austria's `Jänner`."""
    pairs = _official_languages()
    return tuple(sorted({language for language, _ in pairs} | {"_".join(pair) for pair in pairs}))


@cache
def _installed() -> frozenset[str]:
    return frozenset(localedata.locale_identifiers())


@cache
def _data(locale: str) -> Mapping[str, Any]:
    """What a locale adds to its parent. Babel's own loader would merge and keep all of each, which is slow."""
    if locale not in _installed():
        return {}
    with open(localedata.resolve_locale_filename(locale), "rb") as file:
        data = pickle.load(file)
    return {part: data.get(part, {}) for part in ("months", "days", "date_formats", "currency_symbols")}


def _names(locale: str, calendar_part: str) -> Iterator[tuple[int, list[str]]]:
    """The number and the words of each name of a month or a weekday."""
    for widths in _data(locale).get(calendar_part, {}).values():
        for width in ("wide", "abbreviated"):
            for number, name in widths.get(width, {}).items():
                yield number, date_tokens(name)


@cache
def _months(locales: tuple[str, ...]) -> Mapping[str, Mapping[str, int]]:
    whole: dict[str, dict[str, int]] = defaultdict(dict)
    shortened: dict[str, dict[str, int]] = defaultdict(dict)
    for locale in locales:
        language = locale.partition("_")[0]
        for month, words in _names(locale, "months"):
            if any(word.isdigit() for word in words):
                continue  # Chinese, Korean and Vietnamese number their months.
            name = words[-1]
            whole[name][language] = month
            if language == "he":
                whole[f"\u05d1{name}"][language] = month  # Hebrew joins its "in" to the month.
            for length in range(_SHORTEST_ABBREVIATION, len(name)):
                # A start that two months share, such as the French `jui`, is two readings.
                taken = shortened[name[:length]].get(language, month) != month
                shortened[name[:length]][f"{language}{month}" if taken else language] = month
    if "de" in locales:
        whole["mrz"]["de"] = 3  # Excel's German for March.
    return {**shortened, **whole}


@cache
def _fillers(locales: tuple[str, ...]) -> frozenset[str]:
    words = {"st", "nd", "rd", "th", "of", "the", "er", "le", "den", "del", "o", "tues", "thur", "thurs", "ngay", "nam"}
    for locale in locales:
        for _, name in _names(locale, "days"):
            words.update(name)
        for _, name in _names(locale, "months"):
            is_numbered = any(word.isdigit() for word in name)
            words.update(name if is_numbered else name[:-1])
        for date_format in _data(locale).get("date_formats", {}).values():
            words.update(date_tokens(re.sub(r"%\(\w+\)s", " ", date_format.format)))
    return frozenset(words)
