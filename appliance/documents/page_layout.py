"""From the pieces of text that OCR finds on a page to its lines, so that a label stays beside its figure. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import median

import numpy as np

_SAME_ROW = 0.5
"""Of a piece's height."""
_PROSE_WORDS = 4
_PROSE_ROWS = 5


@dataclass(frozen=True)
class Piece:
    text: str
    left: float
    right: float
    middle: float
    """From the top of the page."""
    height: float
    slope: float = 0

    @property
    def centre(self) -> float:
        return (self.left + self.right) / 2


Row = list[Piece]


def arrange(pieces: Sequence[Piece]) -> str:
    """Pieces that stand apart in one row are parted by two spaces."""
    return "\n".join(map(_line, _by_columns(_rows(_levelled(pieces)))))


def _levelled(pieces: Sequence[Piece]) -> list[Piece]:
    """In a photo the lines fan out, so their slope is taken to change steadily down the page."""
    long = [piece for piece in pieces if piece.right - piece.left > 4 * piece.height]
    if len({round(piece.middle / piece.height) for piece in long}) < 4:
        return list(pieces)
    lengths = [piece.right - piece.left for piece in long]
    change, at_top = np.polyfit([piece.middle for piece in long], [piece.slope for piece in long], 1, w=lengths)
    centre = median(piece.centre for piece in pieces)
    return [
        replace(piece, middle=piece.middle - float(at_top + change * piece.middle) * (piece.centre - centre))
        for piece in pieces
    ]


def _rows(pieces: Sequence[Piece]) -> list[Row]:
    rows: list[Row] = []
    for piece in sorted(pieces, key=lambda piece: piece.middle):
        if rows and _belongs(piece, rows[-1]):
            rows[-1].append(piece)
        else:
            rows.append([piece])
    return [sorted(row, key=lambda piece: piece.left) for row in rows]


def _belongs(piece: Piece, row: Row) -> bool:
    if any(min(piece.right, other.right) - max(piece.left, other.left) > piece.height for other in row):
        return False
    return piece.middle - median(other.middle for other in row) < _SAME_ROW * min(piece.height, row[0].height)


def _by_columns(rows: list[Row]) -> list[Row]:
    """Columns of prose are read one after the other. Those of a table, whose cells are short, stay side by side."""
    divided = [row for row in rows if len(row) > 1]
    prose = [row for row in divided if all(_is_prose(piece) for piece in row[:2])]
    if len(prose) < max(_PROSE_ROWS, len(divided) / 2):
        return rows
    gutter = median((row[0].right + row[1].left) / 2 for row in prose)
    ordered: list[Row] = []
    beside: list[Row] = []
    for row in rows:
        if any(piece.left + piece.height < gutter < piece.right - piece.height for piece in row):
            ordered += [*_by_columns(beside), row]
            beside = []
            continue
        if left := [piece for piece in row if piece.centre < gutter]:
            ordered.append(left)
        if right := row[len(left) :]:
            beside.append(right)
    return ordered + _by_columns(beside) if ordered else rows


def _is_prose(piece: Piece) -> bool:
    return sum(word[0].isalpha() for word in piece.text.split()) >= _PROSE_WORDS


def _line(row: Row) -> str:
    text = row[0].text
    for before, piece in pairwise(row):
        text += ("  " if piece.left - before.right > piece.height / 2 else " ") + piece.text
    return text
