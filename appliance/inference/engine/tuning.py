"""Finding a model's fastest settings on this box, and keeping them. Imports no native code."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic

from appliance.core.chat import Tuning
from appliance.core.errors import ApplianceError
from appliance.core.io.files import save
from appliance.inference.engine.frames import PLAIN, Load, Settings
from appliance.inference.engine.placement import Plan
from appliance.inference.engine.speeds import Speeds, measure

MOST_SECONDS = 170
"""For all the trials, which leaves time for the plan within three minutes."""
_LEAST_GAIN = 1.04
_CACHE_SHARES = (0.3, 0.6, 0.9)
"""Of the room that the experts have on the card."""
_MOST_PINNED = 0.6
"""Of the box's memory. Locked memory cannot make way for anything else."""


def read_tuning(setup: Load, key: str) -> Tuning | None:
    """A record that is damaged, or that another version wrote, is as good as none."""
    with suppress(OSError, ValueError):
        tuning = Tuning.model_validate_json((setup.measured / f"{key}.json").read_bytes())
        return tuning if tuning.settings.keys() <= PLAIN.keys() else None
    return None


def choices(setup: Load, plan: Plan, memory: int) -> dict[str, list[bool | int]]:
    """The values worth trying for each open key, with the plain one first. None of them costs any accuracy."""
    config, found = setup.model, dict[str, list[bool | int]]()
    if plan.where == "experts":
        found["expert_cache_mb"] = [int(plan.expert_bytes * share) >> 20 for share in _CACHE_SHARES]
    if plan.cpu_expert_layers and plan.gpu_layers and plan.host_bytes <= memory * _MOST_PINNED:
        found["pin_experts"] = [True]
    if plan.gpu_layers:
        found["batch"] = [size for size in ((2048,) if plan.whole else (2048, 4096)) if size <= config.context]
    else:
        found["repack"] = [False]
    if plan.has_mtp and config.draft and not config.draft_model:
        found["mtp"] = [True]
    listed = {key: list(dict.fromkeys([PLAIN[key], *values])) for key, values in found.items()}
    return {key: values for key, values in listed.items() if len(values) > 1 and getattr(config, key) is None}


@dataclass
class Search:
    """Some settings pay only together, so it leaps to a likely mix of all, and climbs from the best one key at a time.

    It holds what has been measured, so a search that was stopped goes on where it was.
    """

    plan: Plan
    choices: dict[str, list[bool | int]]
    trials: list[tuple[Settings, Speeds | None]] = field(default_factory=list)
    """With None for one that failed."""
    seconds: list[float] = field(default_factory=list)

    @property
    def seconds_left(self) -> float:
        return MOST_SECONDS - sum(self.seconds)

    def next(self) -> Settings | None:
        if not self.choices or self.seconds_left <= max(self.seconds, default=0):
            return None
        tried = [settings for settings, _ in self.trials]
        return next((settings for settings in self._candidates() if settings not in tried), None)

    def _candidates(self) -> Iterator[Settings]:
        yield (plain := {key: values[0] for key, values in self.choices.items()})
        likely = {key: values[len(values) // 2] for key, values in self.choices.items()}
        yield likely | ({"mtp": self.plan.uses_mtp} if "mtp" in likely else {})
        best = found[0] if (found := self._best()) else plain
        for key, values in self.choices.items():
            at = values.index(best[key])
            yield from (best | {key: value} for value in (*values[at + 1 : at + 2], *values[:at][-1:]))

    def _best(self) -> tuple[Settings, Speeds] | None:
        best = None
        for number, (settings, speeds) in enumerate(self.trials):
            if speeds and (best is None or self._beats(speeds, best[1], is_likely=number == 1)):
                best = settings, speeds
        return best

    def _beats(self, speeds: Speeds, best: Speeds, *, is_likely: bool) -> bool:
        # A CPU is slow enough at both, so there neither speed is traded for the other.
        if not self.plan.gpu_layers:
            return min(speeds.reading / best.reading, speeds.writing / best.writing) >= 1 and _gains(speeds, best)
        return speeds.step_seconds <= best.step_seconds if is_likely else _gains(speeds, best)

    def result(self) -> Tuning:
        best = self._best()
        # With nothing to compare, the plan's guesses stand.
        if best is None or len(self.trials) < 2:
            return Tuning(state="guessed", settings={})
        (settings, speeds), plain = best, self.trials[0][1]
        return Tuning(
            state="measured",
            settings=settings,
            reading_gain=plain and round(speeds.reading / plain.reading, 2),
            writing_gain=plain and round(speeds.writing / plain.writing, 2),
        )


def _gains(speeds: Speeds, over: Speeds) -> bool:
    return over.step_seconds >= speeds.step_seconds * _LEAST_GAIN


async def tune(
    setup: Load,
    search: Search,
    tell: Callable[[str], None],
    trial: Callable[[Load], Awaitable[Speeds]] = measure,
    clock: Callable[[], float] = monotonic,
) -> Tuning:
    """Finish the search and keep its result. Nothing else may be using the device. Cancelling stops it at once."""
    while (settings := search.next()) is not None:
        started, speeds = clock(), None
        name = ", ".join(f"{key} = {str(value).lower()}" for key, value in settings.items())
        try:
            async with asyncio.timeout(search.seconds_left):
                speeds = await trial(setup.filled(settings | {"sequences": search.plan.sequences}))
            tell(f"{name}: reads {speeds.reading:.0f} and writes {speeds.writing:.1f} tokens/s")
        except (ApplianceError, TimeoutError) as error:
            tell(f"{name}: {str(error) or 'the time is up'}")
        search.trials.append((settings, speeds))
        search.seconds.append(clock() - started)
    tuning = search.result()
    await asyncio.to_thread(save, setup.measured / f"{search.plan.tuning_key}.json", tuning.model_dump_json().encode())
    return tuning
