"""Text as FTS5 should see it. Nothing that a person types is ever read as FTS5's syntax."""

import re
import unicodedata

TOKENIZER = "porter unicode61 remove_diacritics 2"

_JOINED = str.maketrans(
    {
        "\u2019": "'",
        "\u02bc": "'",
        "œ": "oe",
        "æ": "ae",
        "ø": "o",
        "ł": "l",
        "đ": "d",
        "\N{LATIN SMALL LETTER DOTLESS I}": "i",
    }
)
_ACCENTS = re.compile("[\u0300-\u036f\u00ad\u200b-\u200d\u2060\ufeff]")
_UNSPACED = re.compile("[\u0e01-\u0e2e\u3040-\u30ff\u3400-\u9fff]")
_JAMO = re.compile("[\u1100-\u11ff]+")
_HANGUL = re.compile("[\uac00-\ud7a3]+")
_ELISION = re.compile("(?<!\\w)(?:[cdjlmnst]|qu|dell|nell|all|un)'(?=\\w)")
_HYPHENATED = re.compile(r"(?<![^\W\d_])([^\W\d_]{1,30})-\n?([^\W\d_]{1,30})")


def plain(text: str) -> str:
    """Without case, accents, ligatures or elided articles. Scripts that have no spaces are split by character."""
    text = text.lower()
    if not text.isascii():
        text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold()).translate(_JOINED)
        text = _JAMO.sub(lambda found: unicodedata.normalize("NFC", found[0]), text)
        text = _UNSPACED.sub(r" \g<0> ", text)
    return (_ELISION.sub("", text) if "'" in text else text).replace("\0", " ")


def indexed(text: str) -> str:
    """With each hyphenated word also joined up, so that `wifi` finds Wi-Fi, and a line break hides no word."""
    text = plain(text)
    return " ".join([_HANGUL.sub(_syllables, text), *map("".join, _HYPHENATED.findall(text))])


def _syllables(word: re.Match[str]) -> str:
    """Korean joins a particle to its noun, so a word stands as its pairs of syllables, and its first if it is short."""
    pairs = [word[0][at : at + 2] for at in range(len(word[0]) - 1)]
    first = [word[0][0]] if len(word[0]) <= 3 else []
    return f" {' '.join([*first, *pairs])} "


def words(query: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"[^\W_]+", indexed(query.encode(errors="replace").decode()))))


def any_of(terms: list[str]) -> str:
    return " OR ".join(f'"{term}"' for term in terms)
