"""`/v1/runs`."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response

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
from appliance.core.value import Value
from appliance.runs import review
from appliance.runs.attempts import choosing
from appliance.runs.receipts import receipt_for
from appliance.runs.service import Runs
from appliance.server.bodies import read_body, takes
from appliance.server.guard import caller, rights_of
from appliance.server.streams import EventStream

_HEARTBEAT_SECONDS = 2
_DOWNLOAD = {"X-Content-Type-Options": "nosniff", "Content-Disposition": "attachment"}

Which = Annotated[Of | None, Query(description="`staged`, `applied`, or the number of a set that was set aside.")]


def may_see(request: Request) -> Callable[[RunSummary], bool]:
    return partial(rights_of(request).may_see, caller(request))


def visible(runs: Runs, request: Request, prefix: str) -> RunSummary:
    return runs.log.find(prefix, may_see(request))


def require_present_rights(runs: Runs, request: Request, prefix: str) -> None:
    """A run stays its person's. Its folder as it is now is theirs to read only while they may still work in it."""
    if caller(request).person is not None:
        settings = runs.log.last_asked(visible(runs, request, prefix).id).settings
        runs.services.rights(settings).check_run(settings)


async def read_file(runs: Runs, request: Request, prefix: str, path: str, version: Version, of: Of | None) -> bytes:
    if version == "now":
        require_present_rights(runs, request, prefix)
    return await (await runs.stage(visible(runs, request, prefix).id)).read(path, version, of)


async def as_json(value: Value) -> Response:
    """For an answer that may list every file of a large folder, which is too much work for the event loop."""
    return Response(await asyncio.to_thread(value.model_dump_json), media_type="application/json")


def run_routes(runs: Runs) -> APIRouter:
    router = APIRouter(prefix="/v1/runs")

    def find(request: Request, prefix: str) -> RunSummary:
        return visible(runs, request, prefix)

    def find_top(request: Request, prefix: str) -> RunSummary:
        if (run := find(request, prefix)).parent:
            raise ConflictError(f"run {run.id} works under run {run.parent}, and is steered through that")
        return run

    def to_steer(request: Request, prefix: str) -> str:
        key, run = caller(request), find_top(request, prefix)
        if run.key != key.name:
            key.require("approve", "steering another key's run")
        return run.id

    @router.post("", openapi_extra=takes(RunRequest))
    async def start(
        request: Request, idempotency_key: Annotated[str | None, Header(min_length=1, max_length=1000)] = None
    ) -> Run:
        """A request that repeats an `Idempotency-Key` gives the same run, and starts nothing."""
        key = caller(request)
        body = await read_body(request, RunRequest)
        receipt = receipt_for(key, idempotency_key, body)
        if body.continues:
            return await runs.go_on(to_steer(request, body.continues), body, key, receipt)
        return await runs.start(body, key, receipt=receipt)

    @router.get("")
    async def listing(
        request: Request,
        status: Status | None = None,
        limit: Annotated[int, Query(ge=1, le=10_000)] = 50,
        task: str | None = None,
    ) -> dict[str, list[RunSummary]]:
        seen = may_see(request)
        if task is not None:
            own = (run for run in runs.log.of_task(task) if seen(run) and status in (None, run.status))
            return {"runs": list(own)[:limit]}
        return {"runs": runs.log.runs(status, limit, seen)}

    @router.get("/{run_id}", response_model=Run)
    async def show(request: Request, run_id: str) -> Response:
        return await as_json(await runs.view(find(request, run_id).id))

    @router.get("/{run_id}/events")
    async def events(
        request: Request, run_id: str, follow: bool = True, last_event_id: Annotated[int, Header(ge=0, lt=2**63)] = 0
    ) -> Response:
        return EventStream(_events(request, runs, find(request, run_id).id, last_event_id, follow))

    @router.get("/{run_id}/diff")
    async def diff(
        request: Request,
        run_id: str,
        path: Annotated[list[str] | None, Query()] = None,
        binary: bool = False,
        of: Which = None,
    ) -> Response:
        """Comments at the top sum up what would be lost, and show each conflict with the version outside the run."""
        run = await runs.view(find(request, run_id).id)
        stage = await runs.stage(run.id)
        patch = await stage.diff(path, binary=binary, of=of)
        with suppress(UsageError):
            require_present_rights(runs, request, run_id)
            patch = await stage.theirs(path, of) + patch
        summary = run.standing.staged if run.staged else run.standing.applied
        is_whole = path is None and of is None and run.status != "running"
        if is_whole and (summary.losses or len(summary.others) < summary.total):
            patch = b"".join(map(comment, phrases(summary))) + patch
        return Response(patch, media_type="text/x-diff", headers=_DOWNLOAD)

    @router.get("/{run_id}/file")
    async def file(request: Request, run_id: str, path: str, version: Version = "after", of: Which = None) -> Response:
        content = await read_file(runs, request, run_id, path, version, of)
        return Response(content, media_type="application/octet-stream", headers=_DOWNLOAD)

    @router.post("/{run_id}/apply", openapi_extra=takes(ApplyRequest), response_model=Run)
    async def apply(request: Request, run_id: str) -> Response:
        run_id = find_top(request, run_id).id
        return await as_json(await review.apply(runs, run_id, await read_body(request, ApplyRequest)))

    @router.post("/{run_id}/undo", openapi_extra=takes(UndoRequest), response_model=Run)
    async def undo(request: Request, run_id: str) -> Response:
        run_id = find_top(request, run_id).id
        return await as_json(await review.undo(runs, run_id, await read_body(request, UndoRequest)))

    @router.post("/{run_id}/approve", openapi_extra=takes(Answer))
    async def approve(request: Request, run_id: str) -> Run:
        run_id = find_top(request, run_id).id
        return await runs.answer(run_id, await read_body(request, Answer), True, caller(request))

    @router.post("/{run_id}/deny", openapi_extra=takes(Answer))
    async def deny(request: Request, run_id: str) -> Run:
        run_id = find_top(request, run_id).id
        return await runs.answer(run_id, await read_body(request, Answer), False, caller(request))

    @router.post("/{run_id}/discard", openapi_extra=takes(DiscardRequest))
    async def discard(request: Request, run_id: str) -> Run:
        return await review.discard(runs, to_steer(request, run_id), await read_body(request, DiscardRequest))

    @router.post("/{run_id}/restore", openapi_extra=takes(RestoreRequest), response_model=Run)
    async def restore(request: Request, run_id: str) -> Response:
        """Stage again changes that were discarded or undone."""
        run_id = to_steer(request, run_id)
        return await as_json(await review.restore(runs, run_id, await read_body(request, RestoreRequest)))

    @router.post("/{run_id}/rewind", openapi_extra=takes(RewindRequest))
    async def rewind(request: Request, run_id: str) -> Run:
        return await review.rewind(runs, to_steer(request, run_id), await read_body(request, RewindRequest))

    @router.post("/{run_id}/choose", openapi_extra=takes(ChooseRequest))
    async def choose(request: Request, run_id: str) -> Run:
        """Stage another candidate of a run whose attempts did not agree."""
        return await choosing.choose(runs, to_steer(request, run_id), await read_body(request, ChooseRequest))

    @router.post("/{run_id}/compact")
    async def compact(request: Request, run_id: str) -> Run:
        return await review.compact(runs, to_steer(request, run_id))

    @router.post("/{run_id}/cancel", openapi_extra=takes(CancelRequest))
    async def cancel(request: Request, run_id: str) -> Run:
        return await runs.cancel(to_steer(request, run_id), (await read_body(request, CancelRequest)).reason)

    @router.post("/{run_id}/resume")
    async def resume(request: Request, run_id: str) -> Run:
        return await runs.resume(to_steer(request, run_id), caller(request))

    return router


async def _events(request: Request, runs: Runs, run_id: str, after: int, follow: bool) -> AsyncGenerator[str, None]:
    with suppress(AuthError):
        async with aclosing(runs.follow(run_id, after, follow, _HEARTBEAT_SECONDS)) as events:
            async for event in events:
                caller(request)
                await asyncio.sleep(0)  # Sending seldom waits, so a long log would hold up every other request.
                if event is None:
                    yield ": waiting\n\n"
                else:
                    position = "" if isinstance(event, Delta) else f"id: {event.seq}\n"
                    large = isinstance(event, FilesSettled)
                    data = await asyncio.to_thread(event.model_dump_json) if large else event.model_dump_json()
                    yield f"{position}event: {event.type}\ndata: {data}\n\n"
        # Without this a client cannot tell the end of the run from a broken link, or a daemon that is stopping.
        if not runs.subscribers.dismissed:
            yield "event: end\n\n"
