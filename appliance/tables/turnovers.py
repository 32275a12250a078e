"""Rows that sum up one direction each, as a bank's turnover of debits and of credits. They look like any entry."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass

from appliance.tables.columns import Value

_MOST_KINDS = 4


def turnovers(
    values: Sequence[Sequence[Value]], numbers: Sequence[int], texts: Sequence[int], odd: Collection[int]
) -> dict[int, bool]:
    """Rows of which each is the sum of its own kind above, with whether that is sure. `odd` rows may be no entries."""
    kinds = [values[at] for at in texts if 1 < len(set(values[at])) <= _MOST_KINDS]
    amounts = [values[at] for at in numbers]
    sortings: list[list[tuple[Hashable, Value]]] = [
        list(zip(marks, column, strict=True))
        for column in amounts
        for marks in (*kinds, [isinstance(value, float) and value < 0 for value in column])
    ]
    if len(amounts) > 1:  # Each direction has a column of its own.
        filled = [[(at, one) for at, one in enumerate(row) if one is not None] for row in zip(*amounts, strict=True)]
        sortings.append([row[0] if row else (None, None) for row in filled])
    return dict(sorted((found for rows in sortings for found in _summing(rows, odd)), key=lambda found: found[1]))


def _summing(rows: Sequence[tuple[Hashable, Value]], odd: Collection[int]) -> Iterator[tuple[int, bool]]:
    """One such row may be chance, and several next to each other are not. The sums begin again after them."""
    above: dict[Hashable, _Sums] = defaultdict(_Sums)
    at = 0
    while at < len(rows):
        run: dict[Hashable, int] = {}
        for place, (kind, value) in enumerate(rows[at : at + _MOST_KINDS], at):
            if kind in run or not above[kind].match(value):
                break
            run[kind] = place
        # Two regular payments can repeat the month before, so there must be a real sum among them.
        is_sum = max((above[kind].count for kind in run), default=0) >= (2 if at in odd else 3)
        if is_sum and len(run) > 1:
            yield from ((place, True) for place in run.values())
            at += len(run)
            above.clear()
            continue
        if is_sum and at in odd:
            yield at, False
        elif len(run) > 1 and at + len(run) >= len(rows) - 1:  # A short statement ends so, or else by chance.
            yield from ((place, False) for place in run.values())
        kind, value = rows[at]
        if isinstance(value, float):
            above[kind].add(value, is_odd=at in odd, is_first=not at)
        at += 1


@dataclass
class _Sums:
    """An opening balance is in no turnover, and may or may not have been told from the entries."""

    count: int = 0
    every: float = 0
    usual: float = 0
    later: float = 0

    def add(self, value: float, is_odd: bool, is_first: bool) -> None:
        self.count += 1
        self.every += value
        self.usual += 0 if is_odd else value
        self.later += 0 if is_first else value

    def match(self, value: Value) -> bool:
        return value == self.later == 0 or any(same_amount(value, one) for one in (self.every, self.usual, self.later))


def same_amount(value: Value, total: float) -> bool:
    """To the cent, and with either sign."""
    return isinstance(value, float) and value != 0 and math.isclose(abs(value), abs(total), abs_tol=0.00501)
