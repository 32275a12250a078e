"""One stretch of work on a run: getting to an answer, then the delivery of its changes."""

import asyncio
import logging
from collections.abc import Awaitable
from typing import Literal, TypeVar

from appliance.agent.gate.permissions import Policy
from appliance.agent.journal import Journal
from appliance.core.errors import ApplianceError, ConflictError
from appliance.core.events import FilesSettled, StatusChanged
from appliance.core.stage import Stage
from appliance.runs.assembly import Services
from appliance.runs.escalation import think

log = logging.getLogger(__name__)
T = TypeVar("T")


async def work(services: Services, journal: Journal) -> None:
    """Cancelling this records nothing, so the run is left to be resumed."""
    stage: Stage | None = None
    try:
        stage = await services.stage(journal.state.id, journal.state.asked.settings)
        failure = await think(services, stage, journal)
        if failure is None and journal.state.answer is not None:
            await whole(_deliver(services, journal, stage))
            return
    except ApplianceError as error:
        failure = str(error)
    except Exception as error:
        log.exception("run %s failed", journal.state.id)
        failure = f"{type(error).__name__}: {error}"
    finally:
        if stage:
            await whole(stage.release())
    await whole(_stop(journal, stage, failure))


async def _stop(journal: Journal, stage: Stage | None, failure: str | None) -> None:
    if stage:
        await settle(journal, stage, "staged")
    if failure:
        journal.record(StatusChanged(status="failed", reason=failure))


async def _deliver(services: Services, journal: Journal, stage: Stage) -> None:
    settings = journal.state.asked.settings
    action: Literal["staged", "applied"] = "staged"
    reason = "review: the changes wait for a yes"
    paths = [change.path for change in await stage.changes()] if settings.applies_itself else []
    if settings.outputs is not None:
        paths = list(filter(Policy(services.config.permissions, settings).is_output, paths))
        reason = "review: changes outside the outputs wait for a yes"
    if paths and settings.mode == "auto" and (agent := _reviewed_writer(journal, journal.state.applied_snapshot)):
        paths, reason = [], f"review: the agent {agent} has that mode, so the changes wait for a yes"
    if paths:
        try:
            await stage.apply(None if settings.outputs is None else paths)
            await services.toolset.files_changed()
            action = "applied"
        except ConflictError as error:
            reason = f"conflict: {error}"
    await settle(journal, stage, action)
    waits = journal.state.staged and settings.mode != "plan"
    journal.record(StatusChanged(status="waiting", reason=reason) if waits else StatusChanged(status="done"))


def _reviewed_writer(journal: Journal, applied: int) -> str | None:
    """An agent below, in `review` mode, that has written since that snapshot."""
    for below in filter(None, map(journal.below, journal.state.children)):
        state, settings = below.state, below.state.asked.settings
        if state.snapshot == state.start.snapshot or state.snapshot <= applied:
            continue
        if agent := settings.agent if settings.mode == "review" else _reviewed_writer(below, applied):
            return agent
    return None


async def settle(journal: Journal, stage: Stage, action: Literal["staged", "applied", "discarded", "undone"]) -> None:
    """Record where the changes stand, by asking the stage, which knows even after a crash."""
    state, staged, applied = journal.state, tuple(await stage.changes()), tuple(await stage.applied())
    if action != "staged" or (staged, applied, stage.snapshot) != (state.staged, state.applied, state.snapshot):
        journal.record(FilesSettled(action=action, staged=staged, applied=applied, snapshot=stage.snapshot))


async def whole(step: Awaitable[T]) -> T:
    """See a step through even if cancelled meanwhile, so that the files and the log never disagree."""
    task = asyncio.ensure_future(step)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.wait([task])
        raise
