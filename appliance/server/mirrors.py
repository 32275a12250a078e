"""`/v1/mirrors`, and the routes by which a laptop carries out a run's apply or undo."""

import asyncio

from fastapi import Response

from appliance.changes.listing import GROUPS
from appliance.changes.transfer import MOST_PACKED_BYTES, Batch
from appliance.core.async_tasks import uninterrupted
from appliance.core.errors import ConflictError, NotFoundError, ScopeError
from appliance.core.keys import Key
from appliance.core.laptop import (
    AWAITS_LAPTOP,
    MOST_MIRRORED,
    CompareRequest,
    Comparison,
    ErrandReport,
    Mirror,
    MirrorUpdate,
    Missing,
    Orders,
)
from appliance.core.run import Run, RunSummary
from appliance.runs import errands, mirrors
from appliance.server.bodies import read_body, read_bytes, takes
from appliance.server.routing import ApiRequest, new_router

router = new_router("/v1")

_MOST_UPDATE_BYTES = 64 * 2**20
_MOST_UPDATE_VALUES = 10 * MOST_MIRRORED


def _is_of(run: RunSummary, key: Key) -> bool:
    return run.laptop is not None and (run.laptop.key, run.person) == (key.name, key.person)


def _runs_in(request: ApiRequest, name: str, *statuses: str) -> list[RunSummary]:
    key = request.key
    found = (run for status in ("running", "waiting") if status in statuses for run in request.runs.log.runs(status))
    return [run for run in found if _is_of(run, key) and run.laptop and run.laptop.mirror == name]


def _own_run(request: ApiRequest, prefix: str) -> str:
    key = request.key
    run = request.find(prefix)
    if not _is_of(run, key) or run.parent:
        raise ScopeError(f"run {run.id} does not work in a folder of the key {key.name!r}")
    return run.id


@router.get("/mirrors")
async def listing(request: ApiRequest) -> dict[str, list[Mirror]]:
    return {"mirrors": await asyncio.to_thread(mirrors.of_key, request.home, request.key)}


@router.post("/mirrors/{name}/compare", openapi_extra=takes(CompareRequest))
async def compare(request: ApiRequest, name: str) -> Comparison:
    key, config = request.key, request.runs.services.config
    sums = (await read_body(request, CompareRequest)).sums
    found = await asyncio.to_thread(mirrors.compare, request.home, key, name, sums)
    groups, rows = found or (list(range(GROUPS)), {})
    return Comparison(
        groups=tuple(groups),
        rows=rows,
        exists=found is not None,
        secrets=config.permissions.secrets,
        most_bytes=config.server.upload_mb << 20,
        undo_days=config.sandbox.undo_days,
        undo_mb=config.sandbox.undo_mb,
        awaited=tuple(run.id for run in _runs_in(request, name, "waiting") if run.reason_code == AWAITS_LAPTOP),
    )


@router.post("/mirrors/{name}", openapi_extra=takes(MirrorUpdate))
async def update(request: ApiRequest, name: str) -> Missing:
    """Send this again once the missing contents have been sent."""
    key, most_mb = request.key, request.runs.services.config.server.upload_mb
    wanted = await read_body(request, MirrorUpdate, _MOST_UPDATE_BYTES, _MOST_UPDATE_VALUES)
    return Missing(held=await asyncio.to_thread(mirrors.update, request.home, key, name, wanted, most_mb))


@router.put("/mirrors/{name}/contents", status_code=204)
async def receive(request: ApiRequest, name: str) -> None:
    key, refusal = request.key, f"send at most {MOST_PACKED_BYTES >> 20} MB at a time"
    packed = await read_bytes(request, MOST_PACKED_BYTES, refusal)
    await asyncio.to_thread(mirrors.receive, request.home, key, name, packed)


@router.delete("/mirrors/{name}", status_code=204)
async def remove(request: ApiRequest, name: str) -> None:
    if not (folder := mirrors.folder_of(request.home, request.key, name)).exists():
        raise NotFoundError(f"this key has no mirror {name}")
    if busy := _runs_in(request, name, "running", "waiting"):
        raise ConflictError(f"run {busy[0].id} still needs this mirror; apply, discard or cancel it first")
    await asyncio.to_thread(mirrors.remove, folder)


@router.get("/runs/{run_id}/errand")
async def orders(request: ApiRequest, run_id: str) -> Orders | None:
    """The apply or undo that the run waits for its laptop to carry out, if any."""
    async with request.runs.at_rest(_own_run(request, run_id)) as journal:
        state = journal.state
        if (errand := state.errands.get(state.errand)) is None:
            return None
        return await (await request.runs.stage(state.id)).orders(state.errand, errand)


@router.post("/runs/{run_id}/errand/contents", openapi_extra=takes(Batch))
async def contents(request: ApiRequest, run_id: str) -> Response:
    stage = await request.runs.stage(_own_run(request, run_id))
    packed = await stage.pieces((await read_body(request, Batch)).pieces)
    return Response(packed, media_type="application/octet-stream")


@router.post("/runs/{run_id}/errand", openapi_extra=takes(ErrandReport))
async def report(request: ApiRequest, run_id: str) -> Run:
    run_id, told = _own_run(request, run_id), await read_body(request, ErrandReport)
    async with request.runs.at_rest(run_id) as journal:
        await uninterrupted(errands.take_report(journal, await request.runs.stage(run_id), told))
        return journal.state.view()
