"""Whether a text states a fact, however it is capitalised, accented or written as a number."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal

from appliance.evals.task import Fact

_ENGLISH = "zero - two three four five six seven eight nine ten eleven twelve"
_FRENCH = "zero - deux trois quatre cinq six sept huit neuf dix onze douze"
_GERMAN = "- - zwei drei vier funf sechs sieben acht neun zehn elf zwolf"
_SPANISH = "cero - dos tres cuatro cinco seis siete ocho nueve diez - doce"
# A dash stands for a word that is seldom a count, such as "one", or "once", which is Spanish for eleven.
_NUMBER_WORDS = {
    word: value for words in (_ENGLISH, _FRENCH, _GERMAN, _SPANISH) for value, word in enumerate(words.split())
}
UNSPACED_LETTER = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]")
"""Chinese and Japanese put no spaces between words, so each of their letters is taken as a word."""

# Dates, times and addresses are taken whole, so that their parts are not read as numbers.
_FIGURE = re.compile(r"(?<![\w.])(?<!\w-)-?\d+(?:[.,:/-]\d+)*")
_PREFIX = re.compile(r"\b(?:eur|usd|gbp|chf)(?=\d)|(?<=\d):(?=\d{3})")
"""A currency's code, or the colon before a port."""
_SPACED_THOUSANDS = re.compile(r"(?<![\w.,:/-])-?\d{1,3}(?:[ ']\d{3}){1,6}(?:[.,]\d+)?(?!\d)")
_LIST_NUMBER = re.compile(r"^[ \t]*\d+[.)][ \t]+(?=\S)", re.MULTILINE)
_PUNCTUATION = str.maketrans("\u2018\u2019\u2010\u2212", "''--", "*`")


def fold(text: str) -> str:
    """Lower case, without accents, typographic marks or Markdown's emphasis."""
    letters = unicodedata.normalize("NFKD", text.casefold()).translate(_PUNCTUATION)
    bare = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return UNSPACED_LETTER.sub(r" \g<0> ", bare)


def states(text: str, fact: Fact) -> bool:
    folded = fold(text)
    return any(
        _holds_words(folded, spelling) if isinstance(spelling, str) else _holds_number(folded, spelling)
        for spelling in fact
    )


def without_numbering(text: str) -> str:
    return _LIST_NUMBER.sub("- ", text)


def describe(fact: Fact) -> str:
    return repr(fact[0])


def _holds_words(folded: str, spelling: str) -> bool:
    words = fold(spelling).strip()
    # 10.0.0.1 is not in 10.0.0.12, nor 3:30 in 13:30, nor "tea" in "steam".
    before = r"(?<![^\W_])" if words[:1].isalnum() else ""
    after = r"(?!\d|\.\d)" if words[-1:].isdigit() else r"(?![^\W_])" if words[-1:].isalpha() else ""
    return re.search(before + r"\s+".join(map(re.escape, words.split())) + after, folded) is not None


def _holds_number(folded: str, number: float) -> bool:
    # A sum in floating point may print as 0.30000000000000004, and is no less right.
    return any(abs(found - Decimal(str(number))) < Decimal("1e-9") for found in _numbers(folded))


def _numbers(folded: str) -> Iterator[Decimal]:
    text = _PREFIX.sub(" ", without_numbering(folded))
    for figure in _SPACED_THOUSANDS.findall(text):
        yield from _readings(re.sub("[ ']", "", figure))
    for figure in _FIGURE.findall(_SPACED_THOUSANDS.sub(" ", text)):
        yield from _readings(figure)
    for word in re.findall(r"(?<![\w-])[a-z]+(?![\w-])", text):
        if word in _NUMBER_WORDS:
            yield Decimal(_NUMBER_WORDS[word])


def _readings(figure: str) -> Iterator[Decimal]:
    """What a figure means with a decimal point, and with a decimal comma. 1,250 has both readings."""
    for point, group in (".,", ",."):
        if len(figure) <= 40 and re.fullmatch(rf"-?(\d+|[1-9]\d{{0,2}}([{group}]\d{{3}})+)([{point}]\d+)?", figure):
            yield Decimal(figure.replace(group, "").replace(point, "."))
