"""Columns of prose are read one after the other, in whatever order they were drawn."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from statistics import median

from appliance.documents.layout.lines import Line, runs_leftwards

_WORD = re.compile(r"[\u3040-\u9fff]{2}|[^\W\d_\u3040-\u9fff]+")
"""Chinese and Japanese have no spaces, so two of their signs count as one."""
_PROSE_WORDS = 4
_PROSE_LINES = 3
_FILLED = 0.7
"""Lines of prose fill their column, and the cells of a table seldom do."""
_TRIED_EDGES = 3


def blocks(lines: Sequence[Line]) -> list[Sequence[Line]]:
    """Runs of lines, in the order in which they are read."""
    for edge in _edges(lines):
        found = list(_parted_at(edge, lines))
        if any(is_column for is_column, _ in found):
            ordered: list[Sequence[Line]] = []
            for is_column, group in groupby(found, key=lambda pair: pair[0]):
                parts = [part for _, part in group]
                runs = parts if is_column else [[line for part in parts for line in part]]
                ordered += [block for run in runs for block in blocks(run)]
            return ordered
    return [lines]


def _edges(lines: Sequence[Line]) -> list[float]:
    """Just left of where many phrases begin, and just right of where many end."""
    if len(lines) < _PROSE_LINES:
        return []
    height = median(line.height for line in lines)
    long = [phrase for line in lines for phrase in line.phrases if phrase.right - phrase.left > 5 * height]
    step = height / 4
    counts = Counter(round(phrase.left / step) - 2 for phrase in long)
    counts.update(round(phrase.right / step) + 2 for phrase in long)
    first_end = min((phrase.right for phrase in long), default=0)
    last_start = max((phrase.left for phrase in long), default=0)
    return [at * step for at, _ in counts.most_common() if first_end < at * step < last_start][:_TRIED_EDGES]


def _parted_at(edge: float, lines: Sequence[Line]) -> Iterator[tuple[bool, Sequence[Line]]]:
    """Each run of lines, with whether it is a column."""
    for crosses, group in groupby(lines, key=lambda line: any(one.left < edge < one.right for one in line.phrases)):
        band = list(group)
        left = [Line(side) for line in band if (side := [one for one in line.phrases if one.right <= edge])]
        right = [Line(side) for line in band if (side := [one for one in line.phrases if one.right > edge])]
        if crosses or not (_is_prose(left) and _is_prose(right)):
            yield False, band
        elif runs_leftwards("".join(line.text for line in band)):
            yield from ((True, right), (True, left))
        else:
            yield from ((True, left), (True, right))


def _is_prose(lines: Sequence[Line]) -> bool:
    worded = [line for line in lines if not line.has_figures and len(_WORD.findall(line.text)) >= _PROSE_WORDS]
    if len(worded) < max(_PROSE_LINES, len(lines) / 2):
        return False
    first = [line.phrases[0] for line in worded]
    widths = sorted(phrase.right - phrase.left for phrase in first)
    is_long = median(len(_WORD.findall(phrase.text)) for phrase in first) >= _PROSE_WORDS
    return is_long and median(widths) >= _FILLED * widths[-1 - len(widths) // 10]
