"""Text in the form in which two spellings of a word compare as equal."""

import re
import unicodedata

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
_ELISION = re.compile("(?<!\\w)(?:[cdjlmnst]|qu|dell|nell|all|un)'(?=\\w)")


def plain(text: str) -> str:
    """Without case, accents, ligatures or elided articles. Scripts that have no spaces are split by character."""
    text = text.lower()
    if not text.isascii():
        text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold()).translate(_JOINED)
        text = _JAMO.sub(lambda found: unicodedata.normalize("NFC", found[0]), text)
        text = _UNSPACED.sub(r" \g<0> ", text)
    return (_ELISION.sub("", text) if "'" in text else text).replace("\0", " ")
