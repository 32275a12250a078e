"""How many guessed tokens to put in a step, from what steps of each size have been measured to cost."""

import itertools
import math
import operator
from collections import Counter
from collections.abc import Sequence
from typing import Self

import numpy as np

MOST_STEP_TOKENS = 24
"""Drafts never make a step larger than this."""

_MARGIN = 0.03
"""The share of a step that a draft must be expected to save."""
_SHAPES = np.array([(max(size - 1, 0), -(size // 4), -(size // 16)) for size in range(MOST_STEP_TOKENS + 1)], float)
_MOST_SAVED = np.array([1, 2, 4])
"""Each figure's limit, as a multiple of a further token's cost."""
_SLOW_STEPS = 2
_NOISE = 0.03
_LEAST_CHANGE = 0.1
"""Less than this cannot be told from noise."""
_ALLOWANCE = 0.005
"""The share of each plain step that may be lost on trying drafts again."""
_MOST_CREDIT, _MOST_DEBT = 8, 4
"""The debt is bounded so that a step which other work held up does not stop even the surest drafts."""
_DRIFT = np.diag([1e-5, 1e-4, 1e-4])


class Costs:
    """The time of a step by its number of tokens, as a multiple of the time for one.

    It is no straight line: CPU kernels take rows in fours and in sixteens, and a GPU does many for the price of one.
    So three figures are learnt, by a Kalman filter: what a further token costs, and what a whole group of each size
    saves. Times drift with the context's length and the box's load, so only steps that follow one another are compared.

    Changing the size costs two further figures. llama.cpp builds its graph anew for the first step, and CUDA runs that
    one kernel by kernel, and records the second. Only the third is at full speed.
    """

    def __init__(self, slope: float, saving: float = 0, change: float = 0) -> None:
        """First guesses at what a token costs, what a group of either size saves, and what each slow step adds."""
        self._figures = np.array([slope, saving, saving])
        self._doubt = np.diag([0.02, 0.05, 0.5])
        self._last: tuple[int, float] | None = None
        self._costs: list[float] = (1 + _SHAPES @ self._figures).tolist()
        self.unit_seconds = 0.0
        """What a step of one token takes now."""
        self._changes = [change] * _SLOW_STEPS
        self._log_changes = [math.log1p(change)] * _SLOW_STEPS
        self._run: list[float] = []
        """The seconds of the first steps at the last size."""

    @classmethod
    def on_cpu(cls) -> Self:
        return cls(slope=0.45, saving=0.45)

    @classmethod
    def on_gpu(cls, *, experts: bool = False) -> Self:
        """For a model that is all there. Each further token brings further experts with it."""
        return cls(slope=0.15 if experts else 0.03, change=0.5)

    @property
    def settled(self) -> bool:
        """Whether the last step was at full speed."""
        return self._last is not None and len(self._run) > _SLOW_STEPS

    @property
    def last_size(self) -> int | None:
        return self._last[0] if self._last else None

    def of(self, size: int) -> float:
        return self._costs[size]

    def of_change(self, size: int, usual: int | None = None) -> float:
        """What a step of this size would add now. With `usual`, also what it leaves to pay for going back to that."""
        age = len(self._run) if size == self.last_size else 0
        now = sum(self._changes[age : age + 1])
        return now if usual is None else now + sum(self._changes[age + 1 :] if size == usual else self._changes)

    def observe(self, size: int, seconds: float) -> None:
        if size > MOST_STEP_TOKENS or seconds <= 0:
            return self.interrupt()
        at_full_speed = seconds * self.of(size) / (self.of(size) + self.of_change(size))
        if size != self.last_size:
            self._run = []
            if self._last:
                self._learn_size(size, at_full_speed, *self._last)
        if len(self._run) <= _SLOW_STEPS:
            self._run.append(seconds)
            if len(self._run) > _SLOW_STEPS:
                self._learn_change(size)
        self._last = size, at_full_speed
        self.unit_seconds = at_full_speed / self.of(size)
        return None

    def _learn_size(self, size: int, seconds: float, before: int, took: float) -> None:
        error = math.log(seconds / took * self.of(before) / self.of(size))
        effect = _SHAPES[size] / self.of(size) - _SHAPES[before] / self.of(before)
        gain = self._doubt @ effect / (effect @ self._doubt @ effect + _NOISE)
        self._doubt += _DRIFT - np.outer(gain, effect @ self._doubt)
        figures = np.maximum(self._figures + gain * max(-0.5, min(error, 0.5)), 0)
        self._figures = np.minimum(figures, figures[0] * _MOST_SAVED)
        self._costs = (1 + _SHAPES @ self._figures).tolist()

    def _learn_change(self, size: int) -> None:
        for age, seconds in enumerate(self._run[:-1]):
            seen = max(-1.5, min(math.log(seconds / self._run[-1]) * self.of(size), 1.5))
            self._log_changes[age] += 0.15 * (seen - self._log_changes[age])
        self._changes = [math.expm1(change) if change > _LEAST_CHANGE else 0 for change in self._log_changes]

    def interrupt(self) -> None:
        """The next step is not comparable with the last."""
        self._last = None


def draft_lengths(
    chances: Sequence[Sequence[float]],
    certain: int,
    costs: Costs,
    rollback: float | None = None,
    each: float = 0,
    *,
    lasting: bool = False,
    debt: float = 0,
) -> list[int]:
    """For each reply, how many of its guesses to check in a step that already holds `certain` tokens.

    `chances` are each guess's, given those before it. For a model that cannot be cut, `rollback` is the cost of
    saving its state; a wrong draft then also means computing the step's good tokens again. `each` is the cost of making
    one guess, if they are yet to be made. `lasting` guesses come at every step, as a drafter's do, so the size need not
    change back. A draft must be expected to repay the `debt` too.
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

    usual = None if lasting else replies
    spent = [cost(certain, count) + costs.of_change(certain + count, usual) for count in range(len(gains))]
    # For the draft's length, a token is worth its time in the best step that these replies could have.
    worth = min(cost(replies, count) / (replies + gain) for count, gain in enumerate(gains))
    best = max(range(1, len(gains)), key=lambda count: gains[count] * worth - spent[count])
    # Against no draft at all, it is worth its time in a plain step.
    saved = costs.of(replies) * (gains[best] / replies * (1 - _MARGIN) - _MARGIN - debt)
    counts = Counter(reply for _, reply in ranked[: best if saved > spent[best] - spent[0] else 0])
    return [counts[reply] for reply in range(replies)]


class Ledger:
    """What guessing has really gained or lost, in plain steps. It catches whatever `Costs` does not foresee."""

    def __init__(self) -> None:
        self._balance = 0.0
        self._plain_seconds: dict[int, float] = {}
        """By the number of replies."""

    @property
    def debt(self) -> float:
        return max(-self._balance, 0)

    def note(self, replies: int, written: int, seconds: float, *, plain: bool) -> None:
        usual = self._plain_seconds.get(replies)
        if plain:
            self._plain_seconds[replies] = seconds if usual is None else usual + 0.25 * (seconds - usual)
            self._balance += _ALLOWANCE
        elif usual:
            self._balance += written / replies - seconds / usual
        self._balance = max(-_MOST_DEBT, min(self._balance, _MOST_CREDIT))
