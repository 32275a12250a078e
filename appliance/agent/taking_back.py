"""Throwing an attempt away, so that another can start from the files as they were when the task was asked."""

from appliance.agent.journal import Journal
from appliance.agent.state import RunState
from appliance.core.events import Abandoned
from appliance.core.stage import Stage


async def take_back_changes(stage: Stage, state: RunState) -> None:
    if stage.snapshot != state.start.snapshot:
        await stage.rewind(state.start.snapshot)


async def abandon(stage: Stage, journal: Journal, reason: str) -> None:
    await take_back_changes(stage, journal.state)
    await journal.record(Abandoned(reason=reason, snapshot=stage.snapshot))
