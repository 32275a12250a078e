"""Recording where a run's changes stand, by asking the stage, which knows even after a crash."""

import asyncio
from collections.abc import Sequence
from typing import Literal

from appliance.agent.journal import Journal
from appliance.core.account import describe, summary_of
from appliance.core.events import FilesSettled
from appliance.core.stage import Change, Stage

Action = Literal["staged", "applied", "discarded", "undone"]

_VERBS: dict[Action, str] = {"staged": "Restored", "applied": "Applied", "discarded": "Discarded", "undone": "Undone"}
_LINE_CHARACTERS = 600


async def settle(
    journal: Journal, stage: Stage, action: Action, moved: Sequence[Change] = (), errand: int | None = None
) -> None:
    """`moved` are the changes that the action took, for the conversation's line about it."""
    state, staged, applied = journal.state, tuple(await stage.changes()), tuple(await stage.applied())

    def is_recorded() -> bool:
        return (stage.snapshot, staged, applied) == (state.snapshot, state.staged, state.applied)

    if action == "staged" and not moved and await asyncio.to_thread(is_recorded):
        return
    told = await asyncio.to_thread(lambda: describe(summary_of(moved), _LINE_CHARACTERS, undone=action == "undone"))
    await journal.record(
        FilesSettled(
            action=action,
            staged=staged,
            applied=applied,
            snapshot=stage.snapshot,
            errand=errand,
            standing=await stage.standing(),
            account=f"{_VERBS[action]}: {told}." if told else "",
        )
    )
