"""Words that stand side by side make a line, and those that stand close together make a phrase."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise
from statistics import median
from typing import NamedTuple

from appliance.documents.marks import joined_strikes

RIGHT_TO_LEFT = re.compile("[\u05d0-\u05f4\u0620-\u065f\u066e-\u06ef\u06fa-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_LETTER = re.compile(r"[^\W\d_]")
_DIGIT = re.compile(r"\d")
_SAME_LINE = 0.5
"""Of a piece's height."""
_LEAST_GAP = 0.12
_WIDER = 1.5
"""Than the usual gap between words."""


class Piece(NamedTuple):
    """A word, or several that OCR found together."""

    text: str
    left: float
    right: float
    middle: float
    """From the top of the page."""
    height: float
    slope: float = 0
    is_new: bool = False
    """It was set by itself, and not after a typed space, so it may begin a cell however close it stands."""


@dataclass(frozen=True)
class Phrase:
    words: Sequence[Piece]

    @property
    def left(self) -> float:
        return self.words[0].left

    @property
    def right(self) -> float:
        return self.words[-1].right

    @cached_property
    def text(self) -> str:
        words = [word.text for word in self.words]
        if RIGHT_TO_LEFT.search("".join(words)):
            words = _in_reading_order(words)
        return joined_strikes(" ".join(words))

    @cached_property
    def is_figure(self) -> bool:
        return is_figure(self.text)


@dataclass(frozen=True)
class Line:
    phrases: Sequence[Phrase]

    @property
    def middle(self) -> float:
        return self.phrases[0].words[0].middle

    @property
    def height(self) -> float:
        return self.phrases[0].words[0].height

    @property
    def has_figures(self) -> bool:
        return any(phrase.is_figure for phrase in self.phrases)

    @property
    def text(self) -> str:
        texts = [phrase.text for phrase in self.phrases]
        return "  ".join(reversed(texts) if runs_leftwards("".join(texts)) else texts)


def is_figure(text: str) -> bool:
    """An amount, a date or a code."""
    digits = len(_DIGIT.findall(text))
    return digits > 0 and len(_LETTER.findall(text)) <= digits + 1


def runs_leftwards(text: str) -> bool:
    count = 0 if text.isascii() else len(RIGHT_TO_LEFT.findall(text))
    return count > 0 and 2 * count >= len(_LETTER.findall(text))


def in_cells(lines: Sequence[Line]) -> list[Line]:
    """The cells of a tight table stand hardly further apart than words do, so these phrases are cut finer."""
    gaps = [gap for line in lines for phrase in line.phrases for gap in _gaps(phrase) if gap > _LEAST_GAP]
    widest = max(0.36, _WIDER * sorted(gaps)[len(gaps) // 3]) if gaps else 1.0
    return [Line([cell for phrase in line.phrases for cell in _cells(phrase, widest)]) for line in lines]


def _gaps(phrase: Phrase) -> list[float]:
    return [(after.left - before.right) / after.height for before, after in pairwise(phrase.words)]


def _cells(phrase: Phrase, widest: float) -> list[Phrase]:
    words, gaps, starts = phrase.words, _gaps(phrase), [0]
    for at, gap in enumerate(gaps):
        if gap > (_LEAST_GAP if words[at + 1].is_new else widest):
            # A justified line is stretched evenly.
            near = [other for other in (at - 1, at + 1) if 0 <= other < len(gaps)]
            alike = [other for other in near if words[other + 1].is_new == words[at + 1].is_new]
            is_even = any(abs(gaps[other] - gap) < 0.08 * gap for other in alike)
            if not is_even or is_figure(words[at].text) or is_figure(words[at + 1].text):
                starts.append(at + 1)
    return [Phrase(words[start:end]) for start, end in pairwise([*starts, len(words)])] if starts[1:] else [phrase]


def lines_of(pieces: Sequence[Piece], gap: float) -> list[Line]:
    """`gap`, in heights, is the least that parts two phrases."""
    rows: list[list[Piece]] = []
    for piece in sorted(_levelled(pieces), key=lambda piece: piece.middle):
        if rows and _belongs(piece, rows[-1]):
            rows[-1].append(piece)
        else:
            rows.append([piece])
    return [_line(sorted(row, key=lambda piece: piece.left), gap) for row in rows]


def _levelled(pieces: Sequence[Piece]) -> Sequence[Piece]:
    """In a photo the lines fan out, so their slope is taken to change steadily down the page."""
    long = [piece for piece in pieces if piece.right - piece.left > 4 * piece.height]
    if not any(piece.slope for piece in long) or len({round(piece.middle / piece.height) for piece in long}) < 4:
        return pieces
    import numpy as np  # Here, since a typed page is read in less time than this takes to load.

    lengths = [piece.right - piece.left for piece in long]
    change, at_top = np.polyfit([piece.middle for piece in long], [piece.slope for piece in long], 1, w=lengths)
    centre = median(piece.left + piece.right for piece in pieces) / 2
    return [
        piece._replace(
            middle=piece.middle - float(at_top + change * piece.middle) * ((piece.left + piece.right) / 2 - centre)
        )
        for piece in pieces
    ]


def _belongs(piece: Piece, row: list[Piece]) -> bool:
    if piece.middle - row[-1].middle < 0.01 * piece.height:
        return True
    if piece.middle - median(other.middle for other in row) >= _SAME_LINE * min(piece.height, row[0].height):
        return False
    return not any(min(piece.right, other.right) - max(piece.left, other.left) > piece.height for other in row)


def _line(row: list[Piece], gap: float) -> Line:
    phrases: list[list[Piece]] = []
    for piece in row:
        if not phrases or piece.left - phrases[-1][-1].right > gap * piece.height:
            phrases.append([])
        phrases[-1] += _words(piece) if " " in piece.text else [piece]
    return Line([Phrase(words) for words in phrases])


def _words(piece: Piece) -> list[Piece]:
    """Each is placed as if all letters were equally wide."""
    width = (piece.right - piece.left) / len(piece.text)
    words = [
        Piece(word[0], piece.left + width * word.start(), piece.left + width * word.end(), piece.middle, piece.height)
        for word in re.finditer(r"\S+", piece.text)
    ]
    return [words[0]._replace(is_new=piece.is_new), *words[1:]]


def _in_reading_order(words: list[str]) -> list[str]:
    """From words as they stand from left to right. A run in the other script keeps its own direction."""
    leftwards = runs_leftwards("".join(words))
    words = words[::-1] if leftwards else words
    scripts = [bool(RIGHT_TO_LEFT.search(word)) if _LETTER.search(word) else None for word in words]
    for at in range(1, len(words)):
        following = next((script for script in scripts[at:] if script is not None), leftwards)
        if scripts[at] is None and scripts[at - 1] == following:  # A number inside a run belongs to it.
            scripts[at] = following
    ordered: list[str] = []
    for is_other, run in groupby(zip(words, scripts, strict=True), key=lambda pair: pair[1] == (not leftwards)):
        ordered += [word for word, _ in run][:: -1 if is_other else 1]
    return ordered
