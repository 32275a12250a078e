"""Throwing an attempt away, so that another can start from the files as they were when the task was asked."""

from appliance.agent.journal import Journal
from appliance.agent.state import RunState
from appliance.core.events import Abandoned
from appliance.core.stage import Change, Stage


async def changes_since_asked(stage: Stage, state: RunState) -> list[Change]:
    return [change for change in await stage.changes() if change not in state.start.staged]


async def take_back_changes(stage: Stage, state: RunState) -> None:
    if stage.snapshot != state.start.snapshot:
        await stage.rewind(state.start.snapshot)


async def abandon(stage: Stage, journal: Journal, reason: str, **hints: object) -> None:
    """`hints` are the fields of `Abandoned` that steer the next attempt."""
    await take_back_changes(stage, journal.state)
    await journal.record(Abandoned.model_validate({"reason": reason, "snapshot": stage.snapshot, **hints}))
