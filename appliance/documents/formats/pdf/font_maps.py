"""A font says which letter each of its glyphs is, and may be wrong. Then the page looks right and reads as rubbish."""

import ctypes
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

import pypdfium2.raw as raw

from appliance.documents.formats.pdf.words import Frame, Letters

_SAMPLED_WORDS = 60
_SAMPLED_LETTERS = 30
_FEWEST_LETTERS = 12
_MISFITS = 0.2
_TALL = frozenset("ABCDEFGHIKLMNOPRSTUVWXYZbdhkl")
_SHORT = frozenset("acemnorsuvwxz")
_HANGING = frozenset("gpqy")
_OTHER_ALPHABET = re.compile("[\xa1-\xff]{4}")
"""Cyrillic or Greek, labelled as accented Latin."""


def doubtful_words(letters: Letters, frame: Frame, words: Sequence[tuple[int, int]]) -> list[str]:
    """A sample of those in fonts whose glyphs are not the letters that they claim to be."""
    words = [word for word in words if word[1] - word[0] > 2]
    fonts = defaultdict(list)
    for word in words[:: len(words) // _SAMPLED_WORDS + 1]:
        fonts[letters.font(word[0])].append(word)
    doubtful = []
    for spans in fonts.values():
        texts = [letters.text[start:end].rstrip("\x02\ufffe") for start, end in spans]
        is_odd = sum(map(_is_no_word, texts)) > len(texts) / 3 and len(set("".join(texts))) > 3
        if is_odd or _have_other_shapes(letters, frame, [at for span in spans for at in range(*span)]):
            doubtful += texts
    return doubtful


def _is_no_word(text: str) -> bool:
    if text.isascii():
        return not text.isprintable()
    unknown = any(mark == "\ufffd" or unicodedata.category(mark) in ("Cc", "Co", "Cn") for mark in text)
    return unknown or _OTHER_ALPHABET.search(text) is not None


def _have_other_shapes(letters: Letters, frame: Frame, places: list[int]) -> bool:
    """In any language, `h` is tall, `a` is short and `g` hangs below the line."""
    known = _TALL | _SHORT | _HANGING
    sample = list({letters.text[at]: at for at in places if letters.text[at] in known}.items())[:_SAMPLED_LETTERS]
    if len(sample) < _FEWEST_LETTERS:
        return False
    left, right, bottom, top = (ctypes.c_double() for _ in range(4))
    shapes = {}
    for letter, at in sample:
        raw.FPDFText_GetCharBox(letters.handle, at, left, right, bottom, top)
        _, low, _, high = frame.box((left.value, bottom.value, right.value, top.value))
        baseline, size = letters.baseline(at, frame), letters.size(at)
        shapes[letter] = (low - baseline) / size, (high - baseline) / size
    heights = [high for _, high in shapes.values()]
    tallest = max(heights)
    if min(heights) >= 0.88 * tallest:  # All are alike in capitals, and in the invisible text of an earlier OCR.
        return False
    misfits = sum(
        (low < -0.15 * tallest) != (letter in _HANGING) or (high > 0.84 * tallest) != (letter in _TALL)
        for letter, (low, high) in shapes.items()
    )
    return misfits > _MISFITS * len(shapes)
