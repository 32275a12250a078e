"""A result's figures, in all and by kind, beside an earlier result's."""

from collections.abc import Sequence
from datetime import datetime
from statistics import median

from appliance.core.value import Value
from appliance.evals.results import Attempt, Conditions, Result

HEADERS = ("kind", "passed", "damaged", "false done", "steps", "prompt tokens", "computed tokens", "seconds")


class Figures(Value):
    """Counts of tasks, then medians per task."""

    tasks: int
    passed: int
    damaged: int
    false_done: int | None
    """Tasks that failed, yet ended `done`. None if a stored result does not say."""
    steps: float
    prompt_tokens: float
    computed_tokens: float
    """The prompts less what was cached, and the replies: what the time went on."""
    seconds: float


class Summary(Value):
    all: Figures
    kinds: dict[str, Figures]


class Comparison(Value):
    """Over the tasks that both results hold, unchanged."""

    started: datetime
    conditions: Conditions
    models: tuple[str, ...]
    earlier: Summary
    now: Summary
    gained: tuple[str, ...]
    lost: tuple[str, ...]


def summarise(attempts: Sequence[Attempt]) -> Summary:
    kinds = sorted({attempt.kind for attempt in attempts})
    return Summary(
        all=_figures(attempts),
        kinds={kind: _figures([attempt for attempt in attempts if attempt.kind == kind]) for kind in kinds},
    )


def compare(result: Result, earlier: Result) -> Comparison | None:
    known = {attempt.identity: attempt for attempt in earlier.tasks}
    now = [attempt for attempt in result.tasks if attempt.identity in known]
    if not now:
        return None
    then = [known[attempt.identity].model_copy(update={"kind": attempt.kind}) for attempt in now]
    return Comparison(
        started=earlier.started,
        conditions=earlier.conditions,
        models=models(then),
        earlier=summarise(then),
        now=summarise(now),
        gained=tuple(new.name for old, new in zip(then, now, strict=True) if new.passed and not old.passed),
        lost=tuple(new.name for old, new in zip(then, now, strict=True) if old.passed and not new.passed),
    )


def models(attempts: Sequence[Attempt]) -> tuple[str, ...]:
    return tuple(sorted({attempt.model for attempt in attempts}))


def rows(summary: Summary, earlier: Summary | None = None) -> list[list[str]]:
    """A row for each kind and one for all, under `HEADERS`. Earlier figures go in brackets."""
    if earlier is None:
        return _rows(summary)
    return [
        [row[0], *(f"{new} ({old})" for new, old in zip(row[1:], old_row[1:], strict=True))]
        for row, old_row in zip(_rows(summary), _rows(earlier), strict=True)
    ]


def _rows(summary: Summary) -> list[list[str]]:
    return [
        [
            kind,
            f"{figures.passed}/{figures.tasks}",
            str(figures.damaged),
            "?" if figures.false_done is None else str(figures.false_done),
            f"{figures.steps:g}",
            f"{figures.prompt_tokens:.0f}",
            f"{figures.computed_tokens:.0f}",
            f"{figures.seconds:.1f}",
        ]
        for kind, figures in (*summary.kinds.items(), ("all", summary.all))
    ]


def _figures(attempts: Sequence[Attempt]) -> Figures:
    usages = [attempt.usage for attempt in attempts]
    false_dones = [attempt.false_done for attempt in attempts]
    return Figures(
        tasks=len(attempts),
        passed=sum(attempt.passed for attempt in attempts),
        damaged=sum(bool(attempt.damage) for attempt in attempts),
        false_done=None if None in false_dones else false_dones.count(True),
        steps=median(attempt.steps for attempt in attempts),
        prompt_tokens=median(usage.prompt_tokens for usage in usages),
        computed_tokens=median(usage.prompt_tokens - usage.cached_tokens + usage.completion_tokens for usage in usages),
        seconds=median(attempt.seconds for attempt in attempts),
    )
