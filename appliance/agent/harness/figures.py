"""Whether the figures of an answer come from what was read. Pure."""

import re
from collections.abc import Sequence
from itertools import permutations

_FIGURE = re.compile(r"\d+(?:[.,]\d+)*")
_MOST_COMBINED = 40


def unsupported_figure(answer: str, sources: Sequence[str]) -> str | None:
    """A figure must stand in the sources, perhaps rounded, or follow from theirs by one step of arithmetic."""
    written = _FIGURE.findall("\n".join(sources))
    known = [value for figure in written for value in _readings(figure)]
    # A comma may also part two cells of a table, and points the parts of a date or an address.
    parts = [part for figure in written for part in re.split(r"[.,]" if figure.count(".") > 1 else ",", figure)]
    values = {*known, *(value for part in parts for value in _readings(part)), *_computed(known)}
    for figure in _FIGURE.findall(answer):
        if figure not in written and not any(_rounds_to(value, figure) for value in values):
            return f"the answer gives {figure}, which does not follow from anything that was read"
    return None


def has_new_figure(answer: str, source: str) -> bool:
    """Whether the answer has a figure that the source does not, in any spelling."""
    written = _FIGURE.findall(source)
    parts = [part for figure in written for part in (figure, *figure.split(","))]
    known = {value for part in parts for value in _readings(part)}
    return any(figure not in parts and known.isdisjoint(_readings(figure)) for figure in _FIGURE.findall(answer))


def _readings(figure: str) -> list[float]:
    """1.250 may be a thousand and more, or one and a quarter."""
    readings = []
    for group, point in ((",", "."), (".", ",")):
        if re.fullmatch(rf"(\d+|\d{{1,3}}(\{group}\d{{3}})+)(\{point}\d+)?", figure):
            readings.append(float(figure.replace(group, "").replace(point, ".")))
    return list(dict.fromkeys(readings))


def _computed(values: list[float]) -> set[float]:
    if len(values) > _MOST_COMBINED:
        return set()  # So many would yield almost any figure.
    results = {sum(values)}
    for first, second in permutations(values, 2):
        results |= {first + second, first - second, first * second}
        if second and (100 * first / second).is_integer():
            results.add(first / second)
    return results


def _rounds_to(value: float, figure: str) -> bool:
    """Only a long fraction, such as an average, may be rounded."""
    places = range(3) if abs(value - round(value, 2)) > 1e-6 else ()
    near = {round(value, 6), *(round(value, count) for count in places)}
    return any(round(reading, 6) in near for reading in _readings(figure))
