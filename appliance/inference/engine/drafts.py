"""How many guessed tokens to put in a step, from what steps of each size have been measured to cost."""

import itertools
import math
import operator
from collections import Counter
from collections.abc import Sequence

MOST_STEP_TOKENS = 24
"""Drafts never make a step larger than this."""

_MARGIN = 0.03
"""The share of a step that a draft must be expected to save."""


class Costs:
    """The time of a step by its number of tokens, as a multiple of the time for one.

    It is no straight line: CPU kernels take rows in fours, and a GPU does many for the price of one. Times drift with
    the context's length and the box's load, so only steps that follow one another are compared.
    """

    def __init__(self, slope: float) -> None:
        """`slope` is a first guess at each further token's cost. A low one gets each size tried."""
        self._logs = [math.log(1 + slope * max(size - 1, 0)) for size in range(MOST_STEP_TOKENS + 1)]
        self._seen: Counter[int] = Counter()
        self._last: tuple[int, float] | None = None
        self.unit_seconds = 0.0
        """What a step of one token takes now."""

    def of(self, size: int) -> float:
        return math.exp(self._logs[size])

    def observe(self, size: int, seconds: float) -> None:
        if size > MOST_STEP_TOKENS or seconds <= 0:
            return self.interrupt()
        if self._last and self._last[0] != size:
            before, took = self._last
            error = math.log(seconds / took) - (self._logs[size] - self._logs[before])
            error = max(-0.7, min(error, 0.7))
            # The less known of the two sizes takes more of the correction. One token is the unit, and takes none.
            doubt = {one: 0 if one == 1 else max(1 / (1 + self._seen[one]), 0.1) for one in (size, before)}
            scale = max(sum(doubt.values()), 1)
            self._logs[size] += error * doubt[size] / scale
            self._logs[before] -= error * doubt[before] / scale
            self._seen.update((size, before))
        self._last = size, seconds
        self.unit_seconds = seconds / self.of(size)
        return None

    def interrupt(self) -> None:
        """The next step is not comparable with the last."""
        self._last = None


def draft_lengths(
    chances: Sequence[Sequence[float]], certain: int, costs: Costs, rollback: float | None = None
) -> list[int]:
    """For each reply, how many of its guesses to check in a step that already holds `certain` tokens.

    `chances` are each guess's, given those before it. For a model that cannot be cut, `rollback` is the cost of
    saving its state; a wrong draft then also means computing the step's good tokens again.
    """
    ranked = sorted(
        (
            (survival, reply)
            for reply, guesses in enumerate(chances)
            for survival in itertools.accumulate(guesses, operator.mul)
        ),
        key=lambda guess: -guess[0],
    )[: max(MOST_STEP_TOKENS - certain, 0)]
    if not ranked:
        return [0] * len(chances)
    gains = list(itertools.accumulate((survival for survival, _ in ranked), initial=0.0))
    replies = len(chances)
    further = (costs.of(MOST_STEP_TOKENS) - 1) / (MOST_STEP_TOKENS - 1)

    def cost(base: int, count: int) -> float:
        if rollback is None or count == 0:
            return costs.of(base + count)
        whole = ranked[count - 1][0]
        again = (1 - whole) * base + gains[count] - whole * count
        return costs.of(base + count) + rollback * (2 - whole) + again * further

    # What a token is worth: its time in the best step that these replies could have.
    worth = min(cost(replies, count) / (replies + gain) for count, gain in enumerate(gains))
    savings = [gain * worth - cost(certain, count) for count, gain in enumerate(gains)]
    savings[0] += _MARGIN * costs.of(replies)
    counts = Counter(reply for _, reply in ranked[: savings.index(max(savings))])
    return [counts[reply] for reply in range(replies)]
