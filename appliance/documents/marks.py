"""Marks that change what a text says, written the same way for every format."""

import re

STRIKE = "~~"
TICKED, UNTICKED = "☒", "☐"

_STRUCK = re.compile(r"\S(?:.*\S)?")
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_SYMBOL_FONTS = {
    "wingdings2": {0x4F: "✗", 0x50: "✓", **dict.fromkeys(b"QRST", TICKED), **dict.fromkeys(b"*\xa3", UNTICKED)},
    "wingdings": {0xFB: "✗", 0xFC: "✓", **dict.fromkeys(b"x\xfd\xfe", TICKED), **dict.fromkeys(b"opqr\xa8", UNTICKED)},
    "zapfdingbats": {**dict.fromkeys(b"34", "✓"), **dict.fromkeys(b"5678", "✗"), **dict.fromkeys(b"opqr", UNTICKED)},
}
"""These fonts draw ticks and boxes in the places of letters, or of private codes from F000 on."""


def struck(text: str) -> str:
    return _STRUCK.sub(rf"{STRIKE}\g<0>{STRIKE}", text)


def joined_strikes(text: str) -> str:
    """Programs cut a struck phrase into many runs."""
    return re.sub(f"{STRIKE}( *){STRIKE}", r"\1", text) if STRIKE in text else text


def raised(text: str) -> str:
    """So that 900 with footnote 1 does not read as 9001."""
    return text.translate(_RAISED)


def numeral(number: int, first: str) -> str:
    """In a list that counts from `1`, `a`, `A`, `i` or `I`."""
    if first in ("a", "A") and 1 <= number <= 26:
        return chr(ord(first) + number - 1)
    if first in ("i", "I") and 1 <= number < 40:
        roman = "x" * (number // 10) + ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")[number % 10]
        return roman.upper() if first == "I" else roman
    return str(number)


def symbols(text: str, font: str) -> str:
    name = re.sub(r"[^a-z\d]", "", font.lower())
    signs = next((signs for known, signs in _SYMBOL_FONTS.items() if known in name), None)
    return "".join(signs.get(ord(letter) % 0xF000, letter) for letter in text) if signs else text
