"""What the owner can do with a run that is at rest: apply, discard, undo, restore, rewind and compact it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from appliance.agent.gate.gate import close_pending
from appliance.agent.journal import Journal
from appliance.core.async_tasks import uninterrupted
from appliance.core.errors import ApplianceError, ConflictError, UsageError
from appliance.core.events import Rewound, StatusChanged
from appliance.core.run import ApplyRequest, DiscardRequest, RestoreRequest, RewindRequest, Run, UndoRequest
from appliance.core.stage import Stage
from appliance.runs import errands
from appliance.runs.escalation import think
from appliance.runs.service import Runs
from appliance.runs.settling import settle


@asynccontextmanager
async def _opened(runs: Runs, run_id: str) -> AsyncIterator[tuple[Journal, Stage]]:
    async with runs.at_rest(run_id) as journal:
        stage = await runs.stage(run_id)
        try:
            yield journal, stage
        finally:
            await stage.release()


def _require_seen(run_id: str, stage: Stage, snapshot: int | None) -> None:
    if snapshot not in (None, stage.snapshot):
        raise ConflictError(f"run {run_id} has changed since it was reviewed; look at its diff again")


async def apply(runs: Runs, run_id: str, request: ApplyRequest) -> Run:
    async with _opened(runs, run_id) as (journal, stage):
        state = journal.state
        settings = state.asked.settings
        status = errand.status if (errand := state.errands.get(state.errand)) else state.status
        rewound = status == "waiting" and not (state.question or settings.check or settings.verify)
        finished = rewound or (status in ("waiting", "done") and state.answer is not None)
        if not await stage.changes():
            raise ConflictError(f"run {run_id} has no staged changes")
        if not finished and not request.force:
            raise ConflictError(f"run {run_id} did not finish ({state.reason}); continue it, or apply with --force")
        _require_seen(run_id, stage, request.snapshot)
        skip = request.skip_conflicts
        if await errands.hand_over(journal, stage, "apply", request.paths, skip_conflicts=skip, finished=finished):
            return journal.state.view()
        await errands.withdraw(journal)

        async def install() -> None:
            applied = await stage.apply(request.paths, skip_conflicts=skip)
            await runs.services.toolset.files_changed(journal.state.asked.settings)
            await settle(journal, stage, "applied", applied)
            for told in runs.after_apply:
                await told(applied)
            if finished and state.status == "waiting" and not state.staged:
                await journal.record(StatusChanged(status="done"))

        await uninterrupted(install())
        return journal.state.view()


async def recover(runs: Runs) -> None:
    """A crash may have come between an apply and its record. The stage knows, so bring the log level with it."""
    for summary in runs.log.runs("waiting"):
        with suppress(ApplianceError):
            async with _opened(runs, summary.id) as (journal, stage):
                await settle(journal, stage, "staged")
                state = journal.state
                if state.answer is not None and not state.staged and state.errand not in state.errands:
                    await journal.record(StatusChanged(status="done"))


async def discard(runs: Runs, run_id: str, request: DiscardRequest) -> Run:
    async with _opened(runs, run_id) as (journal, stage):
        if journal.state.errand and not await stage.changes():
            await errands.withdraw(journal)
            return journal.state.view()
        if journal.state.status != "waiting" and not await stage.changes() and not request.purge:
            raise ConflictError(f"run {run_id} has no staged changes; `runs undo` reverses applied ones")
        _require_seen(run_id, stage, request.snapshot)

        async def drop() -> None:
            dropped = await stage.changes()
            kept = await stage.discard(request.purge)
            if dropped or journal.state.status == "waiting" or journal.state.standing.set_aside:
                await settle(journal, stage, "discarded", dropped)

            if (state := journal.state).status == "waiting":
                partly = bool(state.applied and state.answer is not None)
                reason = "the remaining changes were discarded" if partly else "discarded by the owner"
                if not kept and not request.purge:
                    reason += ", and deleted for good since the disk is full"
                await journal.record(
                    StatusChanged(status="done" if partly else "cancelled", reason=reason, code="discarded")
                )

        await uninterrupted(drop())
        return journal.state.view()


async def restore(runs: Runs, run_id: str, request: RestoreRequest) -> Run:
    async with _opened(runs, run_id) as (journal, stage):
        if journal.state.question:
            raise ConflictError(f"run {run_id} waits for an answer; use `runs approve` or `runs deny` first")

        async def bring_back() -> None:
            await settle(journal, stage, "staged", await stage.restore(request.set_aside))
            if journal.state.answer is not None and journal.state.staged:
                reason = "review: the restored changes wait for a yes"
                await journal.record(StatusChanged(status="waiting", reason=reason, code="review"))

        await uninterrupted(bring_back())
        return journal.state.view()


async def undo(runs: Runs, run_id: str, request: UndoRequest) -> Run:
    async with _opened(runs, run_id) as (journal, stage):
        if not (journal.state.applied or await stage.applied()):
            raise ConflictError(f"run {run_id} has no applied changes to undo")
        _require_seen(run_id, stage, request.snapshot)
        if await errands.hand_over(journal, stage, "undo", request.paths, skip_conflicts=request.skip_conflicts):
            return journal.state.view()

        async def reverse() -> None:
            undone = await stage.undo(request.paths, skip_conflicts=request.skip_conflicts)
            await runs.services.toolset.files_changed(journal.state.asked.settings)
            await settle(journal, stage, "undone", undone)

        await uninterrupted(reverse())
        return journal.state.view()


async def rewind(runs: Runs, run_id: str, request: RewindRequest) -> Run:
    async with _opened(runs, run_id) as (journal, stage):
        state = journal.state
        if request.step not in state.marks:
            raise UsageError(f"run {run_id} has no finished step {request.step}; choose from 0 to {max(state.marks)}")
        if not (request.conversation or request.files):
            raise UsageError("rewind the conversation, the files, or both")
        snapshot = state.marks[request.step].snapshot
        if request.files:
            if state.applied and snapshot < state.applied_snapshot:
                raise ConflictError(f"run {run_id} has applied changes since that step; `runs undo` them first")
            await stage.rewind(snapshot)
        if not request.conversation:
            await close_pending(journal, stage.snapshot)
        await journal.record(Rewound(step=request.step, conversation=request.conversation, snapshot=stage.snapshot))
        await settle(journal, stage, "staged")
        await journal.record(
            StatusChanged(
                status="waiting", reason=f"rewound to step {request.step}: continue or resume it", code="rewound"
            )
        )
        return journal.state.view()


async def compact(runs: Runs, run_id: str) -> Run:
    async with _opened(runs, run_id) as (journal, stage):
        if journal.state.pending or journal.state.conversation.brief is None:
            raise ConflictError(f"run {run_id} is in the middle of a step, or has not taken one")
        loop = await runs.services.loop(journal, stage, partial(think, runs.services, stage))
        await loop.context.cut(summarise=True)
        return journal.state.view()
