"""One stretch of work on a run: getting to an answer, then the delivery of its changes."""

import logging

from appliance.agent.gate.permissions import Policy
from appliance.agent.journal import Journal
from appliance.core.async_tasks import uninterrupted
from appliance.core.errors import ApplianceError, ConflictError
from appliance.core.events import StatusChanged
from appliance.core.run import RunFailure
from appliance.core.stage import Change, Stage
from appliance.runs import errands
from appliance.runs.assembly import Services
from appliance.runs.attempts.trying import takes_attempts, try_several
from appliance.runs.escalation import think
from appliance.runs.settling import Action, settle

log = logging.getLogger(__name__)


async def work(services: Services, journal: Journal) -> None:
    """Cancelling this records nothing, so the run is left to be resumed."""
    stage: Stage | None = None
    try:
        settings = journal.state.asked.settings
        services.rights(settings).check_run(settings)
        stage = await services.stage(journal.state.id, settings)
        if settings.mode != "plan" and not settings.ask:
            await stage.note_files(journal.state.since)
        failure = await (try_several if takes_attempts(settings) else think)(services, stage, journal)
        if failure is None and journal.state.answer is not None:
            await stage.note_files(None)
            await uninterrupted(_deliver(services, journal, stage))
            return
    except ApplianceError as error:
        failure = RunFailure.of(error)
    except Exception as error:
        log.exception("run %s failed", journal.state.id)
        failure = RunFailure(code="internal", message=f"{type(error).__name__}: {error}")
    finally:
        if stage:
            await uninterrupted(stage.release())
    await uninterrupted(_stop(journal, stage, failure))


async def _stop(journal: Journal, stage: Stage | None, failure: RunFailure | None) -> None:
    if stage:
        await settle(journal, stage, "staged")
    if failure:
        await journal.record_failure(failure)


async def _deliver(services: Services, journal: Journal, stage: Stage) -> None:
    settings = journal.state.asked.settings
    action: Action = "staged"
    applied: list[Change] = []
    code, reason = "review", "the changes wait for a yes"
    at_once, memory_holds = await services.assistant.judge_memory(journal.state.id, settings, stage)
    paths = [change.path for change in await stage.changes()] if settings.applies_itself or at_once else []
    if settings.outputs is not None:
        paths = await stage.confined(list(filter(Policy(services.config.permissions, settings).is_output, paths)))
        reason = "changes outside the outputs wait for a yes"
    if holds := [*await stage.holds(), *memory_holds]:
        reason = f"the changes wait for a yes, because {'; and '.join(holds)}"
        if settings.outputs is None or await stage.holds(paths):
            paths = []
    if paths and settings.mode == "auto" and (agent := _reviewed_writer(journal, journal.state.applied_snapshot)):
        paths, reason = [], f"the agent {agent} has that mode, so the changes wait for a yes"
    if journal.state.candidates or journal.state.disputed:
        paths, reason = [], "no two attempts agree, so the changes wait for a yes"
    if paths and settings.laptop:
        await settle(journal, stage, "staged")
        waits = StatusChanged(status="waiting", reason=f"{code}: {reason}", code=code)
        chosen = None if settings.outputs is None else paths
        if await errands.hand_over(journal, stage, "apply", chosen, finished=True, standing=waits):
            return
    if paths:
        try:
            applied = await stage.apply(None if settings.outputs is None else paths)
            await services.toolset.files_changed(settings)
            action = "applied"
        except ConflictError as error:
            code, reason = "conflict", str(error)
    await stage.release()
    await settle(journal, stage, action, applied)
    if journal.state.staged and settings.mode != "plan":
        await journal.record(StatusChanged(status="waiting", reason=f"{code}: {reason}", code=code))
    else:
        await journal.record(StatusChanged(status="done"))


def _reviewed_writer(journal: Journal, applied: int) -> str | None:
    """An agent below, in `review` mode, that has written since that snapshot."""
    for below in filter(None, map(journal.below, journal.state.children)):
        state, settings = below.state, below.state.asked.settings
        since = 0 if settings.attempt else applied  # An attempt's stage counts its own snapshots.
        if state.snapshot == state.start.snapshot or state.snapshot <= since:
            continue
        if agent := settings.agent if settings.mode == "review" else _reviewed_writer(below, since):
            return agent
    return None
