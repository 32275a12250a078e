"""`/v1/runs`."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from typing import Annotated

from fastapi import Header, Query, Response

from appliance.changes.patch import comment
from appliance.core.account import phrases
from appliance.core.attempts import ChooseRequest
from appliance.core.errors import AuthError, ConflictError, UsageError
from appliance.core.events import Delta, FilesSettled
from appliance.core.review import Of, Version
from appliance.core.run import (
    Answer,
    ApplyRequest,
    CancelRequest,
    DiscardRequest,
    RestoreRequest,
    RewindRequest,
    Run,
    RunRequest,
    RunSummary,
    Status,
    UndoRequest,
)
from appliance.core.value import JsonObject, Value
from appliance.runs import retention, review
from appliance.runs.attempts import choosing
from appliance.runs.receipts import receipt_for
from appliance.runs.service import Runs
from appliance.server.bodies import V, read_body, takes
from appliance.server.routing import ApiRequest, new_router
from appliance.server.streams import EventStream

router = new_router("/v1/runs")

DOWNLOAD = {"X-Content-Type-Options": "nosniff", "Content-Disposition": "attachment"}
_HEARTBEAT_SECONDS = 2

Which = Annotated[Of | None, Query(description="`staged`, `applied`, or the number of a set that was set aside.")]


def require_present_rights(request: ApiRequest, prefix: str) -> None:
    """A run stays its person's. Its folder as it is now is theirs to read only while they may still work in it."""
    if request.key.person is not None:
        settings = request.runs.log.last_asked(request.find(prefix).id).settings
        request.runs.services.rights(settings).check_run(settings)


async def read_file(request: ApiRequest, prefix: str, path: str, version: Version, of: Of | None) -> bytes:
    if version == "now":
        require_present_rights(request, prefix)
    return await (await request.stage(prefix)).read(path, version, of)


async def as_json(value: Value) -> Response:
    """For an answer that may list every file of a large folder, which is too much work for the event loop."""
    return Response(await asyncio.to_thread(value.model_dump_json), media_type="application/json")


def _to_steer(request: ApiRequest, prefix: str, verb: str = "steered through") -> str:
    key, run = request.key, request.find(prefix)
    if run.parent:
        raise ConflictError(f"run {run.id} works under run {run.parent}, and is {verb} that")
    if run.key != key.name:
        key.require("approve", "steering another key's run")
    return run.id


@router.post("", openapi_extra=takes(RunRequest))
async def start(
    request: ApiRequest, idempotency_key: Annotated[str | None, Header(min_length=1, max_length=1000)] = None
) -> Run:
    """A request that repeats an `Idempotency-Key` gives the same run, and starts nothing."""
    key = request.key
    body = await read_body(request, RunRequest)
    receipt = receipt_for(key, idempotency_key, body)
    if body.continues:
        return await request.runs.go_on(_to_steer(request, body.continues), body, key, receipt)
    return await request.runs.start(body, key, receipt=receipt)


@router.get("")
async def listing(
    request: ApiRequest,
    status: Status | None = None,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 50,
    task: str | None = None,
) -> dict[str, list[RunSummary]]:
    seen = request.may_see
    if task is not None:
        own = (run for run in request.runs.log.of_task(task) if seen(run) and status in (None, run.status))
        return {"runs": list(own)[:limit]}
    return {"runs": request.runs.log.runs(status, limit, seen)}


@router.get("/{run_id}", response_model=Run)
async def show(request: ApiRequest, run_id: str) -> Response:
    return await as_json(await request.runs.view(request.find(run_id).id))


@router.get("/{run_id}/events")
async def events(
    request: ApiRequest, run_id: str, follow: bool = True, last_event_id: Annotated[int, Header(ge=0, lt=2**63)] = 0
) -> Response:
    return EventStream(_events(request, request.find(run_id).id, last_event_id, follow))


@router.get("/{run_id}/diff")
async def diff(
    request: ApiRequest,
    run_id: str,
    path: Annotated[list[str] | None, Query()] = None,
    binary: bool = False,
    of: Which = None,
) -> Response:
    """Comments at the top sum up what would be lost, and show each conflict with the version outside the run."""
    run = await request.runs.view(request.find(run_id).id)
    stage = await request.runs.stage(run.id)
    patch = await stage.diff(path, binary=binary, of=of)
    with suppress(UsageError):
        require_present_rights(request, run_id)
        patch = await stage.theirs(path, of) + patch
    summary = run.standing.staged if run.staged else run.standing.applied
    is_whole = path is None and of is None and run.status != "running"
    if is_whole and (summary.losses or len(summary.others) < summary.total):
        patch = b"".join(map(comment, phrases(summary))) + patch
    return Response(patch, media_type="text/x-diff", headers=DOWNLOAD)


@router.get("/{run_id}/file")
async def file(request: ApiRequest, run_id: str, path: str, version: Version = "after", of: Which = None) -> Response:
    content = await read_file(request, run_id, path, version, of)
    return Response(content, media_type="application/octet-stream", headers=DOWNLOAD)


def _add_action(name: str, kind: type[V], act: Callable[[Runs, str, V], Awaitable[Run]], about: str = "") -> None:
    """`POST /v1/runs/ID/NAME`, for what is done to a run's changes."""

    @router.post(f"/{{run_id}}/{name}", name=name, description=about, openapi_extra=takes(kind), response_model=Run)
    async def action(request: ApiRequest, run_id: str) -> Response:
        return await as_json(await act(request.runs, _to_steer(request, run_id), await read_body(request, kind)))


_add_action("apply", ApplyRequest, review.apply)
_add_action("undo", UndoRequest, review.undo)
_add_action("discard", DiscardRequest, review.discard)
_add_action("restore", RestoreRequest, review.restore, "Stage again changes that were discarded or undone.")
_add_action("rewind", RewindRequest, review.rewind)
_add_action("choose", ChooseRequest, choosing.choose, "Stage another candidate of a run whose attempts did not agree.")


@router.post("/{run_id}/approve", openapi_extra=takes(Answer))
async def approve(request: ApiRequest, run_id: str) -> Run:
    return await request.runs.answer(_to_steer(request, run_id), await read_body(request, Answer), True, request.key)


@router.post("/{run_id}/deny", openapi_extra=takes(Answer))
async def deny(request: ApiRequest, run_id: str) -> Run:
    return await request.runs.answer(_to_steer(request, run_id), await read_body(request, Answer), False, request.key)


@router.post("/{run_id}/compact")
async def compact(request: ApiRequest, run_id: str) -> Run:
    return await review.compact(request.runs, _to_steer(request, run_id))


@router.post("/{run_id}/cancel", openapi_extra=takes(CancelRequest))
async def cancel(request: ApiRequest, run_id: str) -> Run:
    return await request.runs.cancel(_to_steer(request, run_id), (await read_body(request, CancelRequest)).reason)


@router.post("/{run_id}/resume")
async def resume(request: ApiRequest, run_id: str) -> Run:
    return await request.runs.resume(_to_steer(request, run_id), request.key)


@router.delete("/{run_id}")
async def delete(request: ApiRequest, run_id: str, force: bool = False) -> JsonObject:
    """For good, with its undo data. What it applied stays. One that waits or has staged changes needs `force`."""
    run_id = _to_steer(request, run_id, "deleted with")
    await retention.delete(request.runs, run_id, force)
    request.runs.subscribers.tell(run_id)
    await request.library.forget_deleted_runs(request.runs.log)
    return {"id": run_id, "deleted": True}


async def _events(request: ApiRequest, run_id: str, after: int, follow: bool) -> AsyncGenerator[str, None]:
    with suppress(AuthError):
        async with aclosing(request.runs.follow(run_id, after, follow, _HEARTBEAT_SECONDS)) as events:
            async for event in events:
                request.check_key()
                await asyncio.sleep(0)  # Sending seldom waits, so a long log would hold up every other request.
                if event is None:
                    yield ": waiting\n\n"
                else:
                    position = "" if isinstance(event, Delta) else f"id: {event.seq}\n"
                    large = isinstance(event, FilesSettled)
                    data = await asyncio.to_thread(event.model_dump_json) if large else event.model_dump_json()
                    yield f"{position}event: {event.type}\ndata: {data}\n\n"
        # Without this a client cannot tell the end of the run from a broken link, or a daemon that is stopping.
        if not request.runs.subscribers.dismissed:
            yield "event: end\n\n"
