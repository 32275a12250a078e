"""Which lines make a table: those that leave the gaps of one line, the seed, free from top to bottom."""

from collections.abc import Sequence
from itertools import pairwise

from appliance.documents.layout.lines import Line, Phrase, is_figure

Span = tuple[float, float]

_FURTHEST = 4.5
"""Between two rows, in heights."""
_WRAPPED = 1.7
"""Between two lines of one cell."""
_ALIGNED = 0.05
_MOST_ACROSS = 3
"""Headings and remarks in a row, after which a table may still go on."""


class Extent:
    def __init__(self, lines: Sequence[Line], seed: int, columns: Sequence[Span] = ()) -> None:
        """With `columns`, the table is one of the page before, and goes on at the seed."""
        self._lines = lines
        self._seed = list(columns) or [(phrase.left, phrase.right) for phrase in lines[seed].phrases]
        self._gutters = [[(before[1], after[0])] for before, after in pairwise(self._seed)]
        """What is still free of each gap. A column that the seed leaves empty parts it in two."""
        self.rows: dict[int, Line] = {}
        self.across: set[int] = set()
        """The rows that run over a gap, and so say nothing of where the columns are."""
        self._take(seed, self._cut(lines[seed]))
        self._grow(seed, 1)
        self._grow(seed, -1)
        if self._is_header(min(self.rows)):
            self._take_top_of_header(min(self.rows))
        self.rows = dict(sorted(self.rows.items()))

    def _grow(self, seed: int, step: int) -> None:
        waiting: list[int] = []
        at = seed + step
        while 0 <= at < len(self._lines) and self._distance(at, at - step) <= _FURTHEST:
            if step < 0 and self._is_header(min(self.rows)):
                return
            line = self._cut(self._lines[at])
            crossing = self._crossing(line)
            if len(line.phrases) == 1:
                waiting.append(at)
                if crossing and sum(bool(self._crossing(self._lines[each])) for each in waiting) > _MOST_ACROSS:
                    break
            elif (crossing and not _is_entry(line, crossing)) or (step > 0 and self._heads_another(line)):
                break
            else:
                for each in waiting:
                    self.rows[each] = self._lines[each]
                    self.across.add(each)
                self._take(at, line)
                waiting = []
            at += step
        for each in waiting:  # The further lines of a cell.
            line = self._lines[each]
            if self._distance(each, each - step) > self._usual_distance() or self._is_at_the_left(line):
                break
            if step < 0 and self._crossing(line):
                break
            self.rows[each] = line
            self.across.add(each)

    def _take(self, at: int, line: Line) -> None:
        self.rows[at] = line
        narrowed = [_without(free, line.phrases) for free in self._gutters]
        if all(narrowed):
            self._gutters = narrowed
        else:
            self.across.add(at)

    def _take_top_of_header(self, top: int) -> None:
        """The upper lines of wrapped names, and the names of groups of columns."""
        while top and (distance := self._distance(top, top - 1)) <= 1.5 * _WRAPPED:
            line = self._lines[top - 1]
            is_level = distance < 1  # A name that is centred between the header's two lines.
            is_aligned = not self._is_at_the_left(line) or (len(line.phrases) > 2 and not self._crossing(line))
            if line.has_figures or not (is_level or is_aligned):
                return
            if len(line.phrases) == 1 and (self._crossing(line) or distance > _WRAPPED):
                return
            top -= 1
            self.rows[top] = line
            self.across.add(top)

    def _is_at_the_left(self, line: Line) -> bool:
        return line.phrases[0].left < min(self._seed[0][1], *(row.phrases[0].right for row in self.rows.values()))

    def _is_header(self, at: int) -> bool:
        return not self.rows[at].has_figures and any(row.has_figures for row in self.rows.values())

    def _heads_another(self, line: Line) -> bool:
        if line.has_figures or len(line.phrases) < max(3, len(self._seed) - 1):
            return False
        full = [row.has_figures for row in self.rows.values() if len(row.phrases) > 2]
        return any(full) and all(full[full.index(True) :])

    def _crossing(self, line: Line) -> list[Phrase]:
        return [one for one in line.phrases if any(_covers(one, free) for free in self._gutters)]

    def _cut(self, line: Line) -> Line:
        """A cell that fills its column stands as close to the next as one word to another."""
        phrases = list(line.phrases)
        for (before, after), free in zip(pairwise(self._seed), self._gutters, strict=True):
            for place, phrase in enumerate(phrases):
                if _covers(phrase, free) and (at := _boundary(phrase, before[1], after[0], len(line.phrases) > 1)):
                    phrases[place : place + 1] = Phrase(phrase.words[:at]), Phrase(phrase.words[at:])
                    break
        return Line(phrases)

    def _distance(self, one: int, other: int) -> float:
        first, second = self._lines[one], self._lines[other]
        return abs(first.middle - second.middle) / min(first.height, second.height)

    def _usual_distance(self) -> float:
        return max([_WRAPPED, *(1.1 * self._distance(at, at - 1) for at in self.across if at - 1 in self.rows)])


def _boundary(phrase: Phrase, left: float, right: float, beside_figures: bool) -> int | None:
    """The word with which the next cell begins, between the seed's `left` and `right`."""
    found = []
    for at, (before, after) in enumerate(pairwise(phrase.words), 1):
        off = min(abs(after.left - right), abs(before.right - left))
        is_inside = left - after.height < before.right and after.left < right + after.height
        ends_a_figure = is_figure(" ".join(word.text for word in phrase.words[:at])) and is_figure(before.text)
        starts_a_figure = at == len(phrase.words) - 1 and is_figure(after.text)
        if beside_figures and (off < _ALIGNED * after.height or (is_inside and (ends_a_figure or starts_a_figure))):
            found.append((off, at))
    return min(found)[1] if found else None


def _is_entry(line: Line, crossing: list[Phrase]) -> bool:
    """Its text overflows, and its figures stand where they should."""
    placed = [phrase for phrase in line.phrases if phrase not in crossing]
    return len(crossing) == 1 and any(phrase.is_figure for phrase in placed)


def _covers(phrase: Phrase, free: list[Span]) -> bool:
    return phrase.left <= free[0][0] and phrase.right >= free[-1][1]


def _without(free: list[Span], phrases: Sequence[Phrase]) -> list[Span]:
    for phrase in phrases:
        if free and phrase.right > free[0][0] and phrase.left < free[-1][1]:
            parts = ((left, min(right, phrase.left), max(left, phrase.right), right) for left, right in free)
            free = [span for part in parts for span in (part[:2], part[2:]) if span[0] < span[1]]
    return free
