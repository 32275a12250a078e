"""Applies and undos of runs in a laptop's folder. The box asks for them, and records them once the laptop has acted."""

from collections.abc import Sequence
from typing import Literal

from appliance.agent.journal import Journal
from appliance.core.errors import ConflictError
from appliance.core.events import StatusChanged
from appliance.core.laptop import AWAITS_LAPTOP, Errand, ErrandReport
from appliance.core.stage import Stage
from appliance.runs.settling import settle


async def hand_over(
    journal: Journal,
    stage: Stage,
    action: Literal["apply", "undo"],
    paths: Sequence[str] | None = None,
    *,
    skip_conflicts: bool = False,
    finished: bool = False,
    standing: StatusChanged | None = None,
) -> bool:
    """False if the laptop has no part in it. `standing` is how the run would stand without it, by default as now."""
    state = journal.state
    if (laptop := state.asked.settings.laptop) is None:
        return False
    if (paths := await stage.for_laptop(action, paths, skip_conflicts=skip_conflicts)) == []:
        return False
    if state.question:
        raise ConflictError(f"run {state.id} waits for an answer; use `runs approve`, `runs deny` or `runs cancel`")
    stood = standing or state.errands.get(state.errand)
    status, reason, code = (
        (stood.status, stood.reason, stood.code) if stood else (state.status, state.reason, state.reason_code)
    )
    assert status != "running"
    errand = Errand(
        action=action,
        snapshot=stage.snapshot,
        paths=None if paths is None else tuple(paths),
        status=status,
        reason=reason,
        code=code,
        finished=finished,
    )
    what = "The changes will be made" if action == "apply" else "The changes will be reversed"
    told = f"{AWAITS_LAPTOP}: {what} in {laptop.folder} when `{laptop.key}` next asks, as with `appliance runs list`"
    await journal.record(StatusChanged(status="waiting", reason=told, code=AWAITS_LAPTOP, errand=errand))
    return True


async def take_report(journal: Journal, stage: Stage, report: ErrandReport) -> None:
    """The laptop may have acted just as the errand was withdrawn. Its files have changed all the same."""
    state = journal.state
    if (errand := state.errands.get(report.id)) is None:
        return
    current = state.errand == report.id
    if report.refusal is None:
        moved = await stage.done_on_laptop(report.id, errand)
        await settle(journal, stage, "applied" if errand.action == "apply" else "undone", moved, report.id)
    if current:
        await journal.record(_afterwards(errand, report.refusal, staged=bool(state.staged)))


async def withdraw(journal: Journal) -> None:
    if errand := journal.state.errands.get(journal.state.errand):
        await journal.record(StatusChanged(status=errand.status, reason=errand.reason, code=errand.code))


def _afterwards(errand: Errand, refusal: str | None, *, staged: bool) -> StatusChanged:
    if refusal is not None and errand.status in ("waiting", "done"):
        return StatusChanged(status=errand.status, reason=f"conflict: {refusal}", code="conflict")
    if errand.finished and not staged and errand.status == "waiting":
        return StatusChanged(status="done")
    if errand.code == "conflict" and errand.status == "done":
        return StatusChanged(status="done")
    return StatusChanged(status=errand.status, reason=errand.reason, code=errand.code)
