"""The words of a typed page with their places, each in the frame in which it stands upright."""

import ctypes
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby, pairwise
from statistics import median
from typing import Any

import pypdfium2.raw as raw

from appliance.documents.layout.lines import RIGHT_TO_LEFT, Piece
from appliance.documents.marks import raised, struck, symbols

Box = tuple[float, float, float, float]
"""Left, bottom, right and top."""

_WORD = re.compile("[^ \t\r\n\xa0\x02\ufffe]+[\x02\ufffe]?")
"""PDFium gives a hyphen at the end of a line as one of these two codes, and no break after it."""
_HYPHENS = str.maketrans("\x02\ufffe", "--")
_TURNS = 24
_LEFT_TO_RIGHT = re.compile(r"[A-Za-z\d]+(?:[.,:/@-][A-Za-z\d]+)*")


@dataclass(frozen=True)
class Frame:
    angle: float

    def point(self, x: float, y: float) -> tuple[float, float]:
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        return x * cos + y * sin, y * cos - x * sin

    def box(self, box: Box) -> Box:
        if not self.angle:
            return box
        xs, ys = zip(*(self.point(x, y) for x in box[::2] for y in box[1::2]), strict=True)
        return min(xs), min(ys), max(xs), max(ys)


class Letters:
    """A page's characters, by their index. Each call into PDFium is dear, so few are asked about."""

    def __init__(self, text_page: Any) -> None:
        self.handle = handle = text_page.raw
        self.text = "".join(
            [chr(min(raw.FPDFText_GetUnicode(handle, at), 0x10FFFF)) for at in range(text_page.count_chars())]
        )
        self._leftward = [line.span() for line in re.finditer(".+", self.text) if RIGHT_TO_LEFT.search(line[0])]
        self._rect, self._matrix = raw.FS_RECTF(), raw.FS_MATRIX()
        self._x, self._y = ctypes.c_double(), ctypes.c_double()
        self._name = ctypes.create_string_buffer(128)

    def by_direction(self) -> Iterator[tuple[Frame, list[tuple[int, int]]]]:
        """The words, beginning with the direction that most of them run in."""
        turns: dict[int, list[tuple[float, tuple[int, int]]]] = defaultdict(list)
        for word in (found.span() for found in _WORD.finditer(self.text)):
            raw.FPDFText_GetMatrix(self.handle, word[0], self._matrix)
            angle = math.atan2(self._matrix.b, self._matrix.a) + math.pi / _TURNS
            turns[int(angle % math.tau / math.tau * _TURNS) % _TURNS].append((angle % math.tau, word))
        for words in sorted(turns.values(), key=len, reverse=True):
            yield Frame(round(median(angle for angle, _ in words) - math.pi / _TURNS, 6)), [word for _, word in words]

    def box(self, at: int, frame: Frame) -> Box:
        rect = self._rect
        raw.FPDFText_GetLooseCharBox(self.handle, at, rect)
        return frame.box((rect.left, rect.bottom, rect.right, rect.top))

    def baseline(self, at: int, frame: Frame) -> float:
        raw.FPDFText_GetCharOrigin(self.handle, at, self._x, self._y)
        return frame.point(self._x.value, self._y.value)[1] if frame.angle else self._y.value

    def size(self, at: int, box: Box = (0, 0, 0, 0)) -> float:
        """A font that draws its own glyphs may claim any size, so the letter's box counts too."""
        raw.FPDFText_GetMatrix(self.handle, at, self._matrix)
        claimed = abs(float(raw.FPDFText_GetFontSize(self.handle, at))) * math.hypot(self._matrix.c, self._matrix.d)
        return max(claimed, 0.6 * (box[3] - box[1]), 0.1)

    def is_unspaced(self, at: int) -> bool:
        """Whether the space before it is only PDFium's guess."""
        return not at or raw.FPDFText_IsGenerated(self.handle, at - 1) == 1

    def leftward_line(self, at: int) -> int | None:
        """Where its line begins, if that has Arabic or Hebrew in it."""
        return next((start for start, end in self._leftward if start <= at < end), None) if self._leftward else None

    def font(self, at: int) -> str:
        self._name.value = b""
        raw.FPDFText_GetFontInfo(self.handle, at, self._name, len(self._name), None)
        return self._name.value.decode("latin-1")


def pieces(letters: Letters, frame: Frame, words: Sequence[tuple[int, int]], strokes: Sequence[Box]) -> list[Piece]:
    """`strokes` are the thin lines that run the way of the writing, in its frame."""
    placed: list[Piece] = []
    unspaced = [letters.is_unspaced(start) for start, _ in words]
    types_spaces = sum(unspaced) < 0.9 * len(words)
    through = cache(
        lambda baseline, size: [one for one in strokes if 0.28 < (one[1] + one[3] - 2 * baseline) / size < 1.1]
    )
    leftwards: dict[int, list[int]] = defaultdict(list)
    for (start, end), is_unspaced in zip(words, unspaced, strict=True):
        if (line := letters.leftward_line(start)) is not None:
            leftwards[line] += range(start, end)
            continue
        text, first, baseline = letters.text[start:end], letters.box(start, frame), letters.baseline(start, frame)
        last, size = letters.box(end - 1, frame) if end - start > 1 else first, letters.size(start, first)
        is_plain = abs(last[1] - first[1]) < 0.2 * size and 0 < last[2] - first[0] < 1.5 * size * len(text)
        if not is_plain or through(baseline, size):
            found = list(_letter_by_letter(letters, frame, range(start, end), through))
        else:
            text = symbols(text, letters.font(start)) if len(text) == 1 else text
            found = [Piece(_spelt(text), first[0], last[2], -baseline - 0.3 * size, size)]
        if is_unspaced and types_spaces:
            found[0] = (
                _continued(placed.pop(), found[0])
                if placed and _touch(placed[-1], found[0])
                else found[0]._replace(is_new=True)
            )
        placed += found
    for places in leftwards.values():
        # Programs store such a line in either order, and PDFium guesses which. Only the letters' places are sure.
        places.sort(key=lambda at: sum(letters.box(at, frame)[::2]))
        placed += _letter_by_letter(letters, frame, places, through)
    return placed


def _touch(before: Piece, after: Piece) -> bool:
    """PDFium takes some kerning for a space."""
    return (
        abs(after.middle - before.middle) < 0.2 * after.height and abs(after.left - before.right) < 0.1 * after.height
    )


def _continued(before: Piece, after: Piece) -> Piece:
    return before._replace(text=before.text + after.text, right=after.right)


def _letter_by_letter(
    letters: Letters, frame: Frame, places: Sequence[int], through: Callable[[float, float], list[Box]]
) -> Iterator[Piece]:
    """For words that are struck through, are raised in part, run leftwards, or are really several."""
    boxes = {at: letters.box(at, frame) for at in places}
    baselines = {at: letters.baseline(at, frame) for at in places}
    size = max(letters.size(at, boxes[at]) for at in (places[0], places[-1]))
    widest = size * (1 if letters.leftward_line(places[0]) is None else 0.2)
    words = [[places[0]]]
    for before, at in pairwise(places):
        apart = max(boxes[at][0] - max(boxes[each][2] for each in words[-1][-3:]), boxes[before][0] - boxes[at][2])
        if apart > widest or abs(baselines[at] - baselines[before]) > 0.8 * size:
            words.append([])
        words[-1].append(at)
    for word in words:
        baseline, text = min(baselines[at] for at in word), ""
        if is_leftward := any(RIGHT_TO_LEFT.match(letters.text[at]) for at in word):
            word, baseline = _leftwards(letters.text, word, boxes), median(baselines[at] for at in word)
        strokes = through(baseline, size)
        marks = {
            at: (
                any(2 * one[0] < sum(boxes[at][::2]) < 2 * one[2] for one in strokes),
                baselines[at] > baseline + size / 4,
            )
            for at in word
        }
        for (is_struck, is_raised), run in groupby(word, key=marks.__getitem__):
            written = "".join(letters.text[at] for at in run)
            written = _spelt(symbols(written, letters.font(word[0])) if len(word) == 1 else written)
            written = raised(written) if is_raised else written
            text += struck(written) if is_struck else written
        if is_leftward:  # A bracket is stored as it looks, or as it is meant.
            text = re.sub(r"(?<=\w)\((?=\W*$)", ")", re.sub(r"^\)", "(", text))
        left, right = min(boxes[at][0] for at in word), max(boxes[at][2] for at in word)
        yield Piece(text, left, right, -baseline - 0.3 * size, size)


def _leftwards(text: str, word: list[int], boxes: dict[int, Box]) -> list[int]:
    """In the order of reading. Digits and Latin still run rightwards, and a vowel's mark follows its letter."""
    centres = {at: boxes[at][0] + boxes[at][2] for at in word}
    bases = [at for at in word if not unicodedata.combining(text[at])] or word
    order = sorted(bases, key=lambda at: -centres[at])
    for run in _LEFT_TO_RIGHT.finditer("".join(text[at] for at in order)):
        order[run.start() : run.end()] = order[run.start() : run.end()][::-1]
    for mark in set(word) - set(bases):
        order.insert(order.index(min(bases, key=lambda at: abs(centres[at] - centres[mark]))) + 1, mark)
    return order


def _spelt(text: str) -> str:
    if text.isascii() and text[-1] != "\x02":
        return text
    text = text.translate(_HYPHENS).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    # Ligatures, and the forms that an Arabic letter takes beside others, are not what anyone types.
    return re.sub("[\ufb00-\ufdff\ufe70-\ufefc]+", lambda forms: unicodedata.normalize("NFKC", forms[0]), text)
