"""Rows that sum up one direction each, as a bank's turnover of debits and of credits. They look like any entry."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence

from appliance.tables.columns import Value

_MOST_KINDS = 4


def turnovers(
    values: Sequence[Sequence[Value]], numbers: Sequence[int], texts: Sequence[int], odd: Collection[int]
) -> set[int]:
    """Rows next to each other, of which each is the sum of its own kind above. `odd` rows may be no entries."""
    kinds = [values[at] for at in texts if 1 < len(set(values[at])) <= _MOST_KINDS]
    amounts = [values[at] for at in numbers]
    found: set[int] = set()
    for column in amounts:
        for marks in (*kinds, [isinstance(value, float) and value < 0 for value in column]):
            found |= _summing([(mark, value) for mark, value in zip(marks, column, strict=True)], odd)
    if len(amounts) > 1:  # Each direction has a column of its own.
        filled = [[(at, one) for at, one in enumerate(row) if one is not None] for row in zip(*amounts, strict=True)]
        found |= _summing([row[0] if row else (None, None) for row in filled], odd)
    return found


def _summing(rows: Sequence[tuple[Hashable, Value]], odd: Collection[int]) -> set[int]:
    """The sums begin again after each such run. A balance at the top is not in them, so they are kept both ways."""
    found: set[int] = set()
    sums: dict[Hashable, list[float]] = defaultdict(lambda: [0.0, 0.0, 0])
    at = 0
    while at < len(rows):
        run: dict[Hashable, int] = {}
        for place in range(at, min(at + _MOST_KINDS, len(rows))):
            kind, value = rows[place]
            if kind in run or kind not in sums or not any(same_amount(value, total) for total in sums[kind][:2]):
                break
            run[kind] = place
        # Two regular payments can repeat the month before, so there must be a real sum among them.
        if len(run) > 1 and max(sums[kind][2] for kind in run) >= (2 if at in odd else 3):
            found.update(run.values())
            at += len(run)
            sums.clear()
            continue
        kind, value = rows[at]
        if isinstance(value, float):
            every, usual, count = sums[kind]
            sums[kind] = [every + value, usual + (0 if at in odd else value), count + 1]
        at += 1
    return found


def same_amount(value: Value, total: float) -> bool:
    """To the cent, and with either sign."""
    return isinstance(value, float) and value != 0 and math.isclose(abs(value), abs(total), abs_tol=0.00501)
