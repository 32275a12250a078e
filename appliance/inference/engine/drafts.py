"""How many guessed tokens to put in a step, from what steps of each size have been measured to cost."""

import itertools
import math
import operator
from collections import Counter
from collections.abc import Sequence

import numpy as np

MOST_STEP_TOKENS = 24
"""Drafts never make a step larger than this."""

_MARGIN = 0.03
"""The share of a step that a draft must be expected to save."""
_SHAPES = np.array([(max(size - 1, 0), -(size // 4), -(size // 16)) for size in range(MOST_STEP_TOKENS + 1)], float)
_MOST_SAVED = np.array([1, 2, 4])
"""Each figure's limit, as a multiple of a further token's cost."""
_NOISE = 0.03
_LEAST_CHANGE = 0.1
"""Less than this cannot be told from noise."""
_DRIFT = np.diag([1e-5, 1e-4, 1e-4])


class Costs:
    """The time of a step by its number of tokens, as a multiple of the time for one.

    It is no straight line: CPU kernels take rows in fours and in sixteens, and a GPU does many for the price of one.
    So three figures are learnt, by a Kalman filter: what a further token costs, and what a whole group of each size
    saves. Times drift with the context's length and the box's load, so only steps that follow one another are compared.

    A fourth figure is the cost of changing the size. llama.cpp then builds its graph anew, which a GPU waits for.
    """

    def __init__(self, slope: float, saving: float = 0) -> None:
        """The arguments are first guesses at what a token costs, and at what a group of either size saves."""
        self._figures = np.array([slope, saving, saving])
        self._doubt = np.diag([0.02, 0.05, 0.5])
        self._last: tuple[int, float] | None = None
        self._costs: list[float] = (1 + _SHAPES @ self._figures).tolist()
        self.unit_seconds = 0.0
        """What a step of one token takes now."""
        self.change = 0.0
        self._change_seen = 0.0
        self._just_changed: float | None = None
        """The seconds that the last step took, if its size was new."""

    @property
    def last_size(self) -> int | None:
        return self._last[0] if self._last else None

    def of(self, size: int) -> float:
        return self._costs[size]

    def observe(self, size: int, seconds: float) -> None:
        if size > MOST_STEP_TOKENS or seconds <= 0:
            return self.interrupt()
        if self.last_size == size and self._just_changed:
            extra = max(-1, min(math.log(self._just_changed / seconds), 1)) * self.of(size)
            self._change_seen += 0.05 * (extra - self._change_seen)
            self.change = self._change_seen if self._change_seen > _LEAST_CHANGE else 0
        self._just_changed = None
        if self._last and self._last[0] != size:
            before, took = self._last
            self._just_changed = seconds
            seconds *= self.of(size) / (self.of(size) + self.change)
            error = math.log(seconds / took * self.of(before) / self.of(size))
            effect = _SHAPES[size] / self.of(size) - _SHAPES[before] / self.of(before)
            gain = self._doubt @ effect / (effect @ self._doubt @ effect + _NOISE)
            self._doubt += _DRIFT - np.outer(gain, effect @ self._doubt)
            figures = np.maximum(self._figures + gain * max(-0.5, min(error, 0.5)), 0)
            self._figures = np.minimum(figures, figures[0] * _MOST_SAVED)
            self._costs = (1 + _SHAPES @ self._figures).tolist()
        self._last = size, seconds
        self.unit_seconds = seconds / self.of(size)
        return None

    def interrupt(self) -> None:
        """The next step is not comparable with the last."""
        self._last = None


def draft_lengths(
    chances: Sequence[Sequence[float]], certain: int, costs: Costs, rollback: float | None = None, each: float = 0
) -> list[int]:
    """For each reply, how many of its guesses to check in a step that already holds `certain` tokens.

    `chances` are each guess's, given those before it. For a model that cannot be cut, `rollback` is the cost of
    saving its state; a wrong draft then also means computing the step's good tokens again. `each` is the cost of making
    one guess, if they are yet to be made.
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
    gains: list[float] = list(itertools.accumulate((survival for survival, _ in ranked), initial=0.0))
    replies = len(chances)
    further = (costs.of(MOST_STEP_TOKENS) - 1) / (MOST_STEP_TOKENS - 1)

    def cost(base: int, count: int) -> float:
        if rollback is None or count == 0:
            return costs.of(base + count) + each * count
        whole: float = ranked[count - 1][0]
        again = (1 - whole) * base + gains[count] - whole * count
        return costs.of(base + count) + each * count + rollback * (2 - whole) + again * further

    # What a token is worth: its time in the best step that these replies could have.
    worth = min(cost(replies, count) / (replies + gain) for count, gain in enumerate(gains))
    savings = [gain * worth - cost(certain, count) for count, gain in enumerate(gains)]
    savings[0] += _MARGIN * costs.of(replies)
    # Keeping the last step's size saves the cost of a change.
    if costs.last_size is not None and 0 <= costs.last_size - certain < len(savings):
        savings[costs.last_size - certain] += costs.change
    counts = Counter(reply for _, reply in ranked[: savings.index(max(savings))])
    return [counts[reply] for reply in range(replies)]
