"""`/v1/tasks` and `/v1/notifications`."""

import asyncio
from itertools import islice
from pathlib import Path
from typing import Annotated

from fastapi import Query

from appliance.core.errors import NotFoundError, UsageError
from appliance.core.notifications import Notification
from appliance.core.tasks import Dismissal, Proposal, ProposalChoice, TaskResult, TaskStatus
from appliance.core.value import Value
from appliance.runs.settling import settle
from appliance.server.bodies import read_body, takes
from appliance.server.routing import ApiRequest, new_router
from appliance.tasks.proposals import staged_proposals, with_terms
from appliance.tasks.push.outbox import KEPT, Outbox, urls_of
from appliance.tasks.results import result_of
from appliance.tasks.task_file import person_of, task_files

router = new_router("/v1")

_TEST_SECONDS = 70


class RemovedTask(Value):
    removed: str
    note: str | None
    """What else is left."""


def _outbox(request: ApiRequest) -> Outbox:
    return request.daemon.scheduler.reporter.outbox


def _names(request: ApiRequest) -> list[str]:
    person = request.rights.person
    return [name for name in task_files(request.home) if person is None or person_of(request.home, name) == person]


def _find(request: ApiRequest, name: str) -> str:
    if name not in _names(request):
        raise NotFoundError(f"there is no task {name[:80]!r}; `appliance tasks list` shows them")
    return name


async def _statuses(request: ApiRequest, wanted: list[str]) -> list[TaskStatus]:
    person = request.rights.person
    troubles = {each.task: each.trouble for each in await asyncio.to_thread(_outbox(request).undelivered, person)}
    found = [await request.daemon.scheduler.status(name, person) for name in wanted]
    return [each.model_copy(update={"undelivered": troubles.get(each.name)}) for each in found]


@router.get("/tasks")
async def listing(request: ApiRequest) -> dict[str, list[TaskStatus]]:
    return {"tasks": await _statuses(request, _names(request))}


@router.get("/tasks/{name}")
async def show(request: ApiRequest, name: str) -> TaskStatus:
    return (await _statuses(request, [_find(request, name)]))[0]


@router.post("/tasks/{name}/run")
async def run(request: ApiRequest, name: str) -> TaskResult:
    """Answers once its inputs are read and its run has begun. A paused task runs too."""
    return result_of(await request.daemon.scheduler.runner.start(_find(request, name)))


@router.post("/tasks/{name}/pause")
async def pause(request: ApiRequest, name: str) -> TaskStatus:
    request.daemon.scheduler.set_paused(_find(request, name), True)
    return await show(request, name)


@router.post("/tasks/{name}/resume")
async def resume(request: ApiRequest, name: str) -> TaskStatus:
    request.daemon.scheduler.set_paused(_find(request, name), False)
    return await show(request, name)


@router.post("/tasks/{name}/dismiss", openapi_extra=takes(Dismissal))
async def dismiss(request: ApiRequest, name: str) -> TaskStatus:
    """The files stay where they are, and are no longer owed."""
    await request.daemon.scheduler.dismiss(_find(request, name), (await read_body(request, Dismissal)).paths)
    return await show(request, name)


@router.delete("/tasks/{name}")
async def remove(request: ApiRequest, name: str) -> RemovedTask:
    return RemovedTask(removed=name, note=await request.daemon.scheduler.remove(_find(request, name)))


@router.get("/runs/{run_id}/proposals")
async def proposals(request: ApiRequest, run_id: str) -> dict[str, list[Proposal]]:
    """The tasks that applying this run would add, change or remove."""
    stage = await request.stage(run_id)
    return {"proposals": await asyncio.to_thread(staged_proposals, request.home, await stage.revisions())}


async def _proposed(request: ApiRequest, run_id: str, name: str) -> tuple[Proposal, bytes]:
    revisions = await (await request.stage(run_id)).revisions()
    for each in await asyncio.to_thread(staged_proposals, request.home, revisions):
        if each.name == name and (content := revisions[each.path]):
            return each, content
    raise NotFoundError(f"run {run_id} proposes no task {name[:80]!r}")


@router.post("/runs/{run_id}/proposals/{name}", openapi_extra=takes(ProposalChoice))
async def choose(request: ApiRequest, run_id: str, name: str) -> Proposal:
    """Whether the task is to apply its changes by itself. The run's snapshot grows."""
    run_id, choice = request.find(run_id).id, await read_body(request, ProposalChoice)
    async with request.runs.at_rest(run_id) as journal:
        proposal, stage = (await _proposed(request, run_id, name))[0], await request.runs.stage(run_id)
        if proposal.applies_itself is None:
            raise UsageError(f"task {name} is a reminder, changes nothing or has outputs, so it has no such choice")
        fields = {"mode": "auto" if choice.applies_itself else "review"}
        await stage.revise(Path(proposal.path), lambda content: with_terms(request.home, content, fields))
        await settle(journal, stage, "staged")
    return (await _proposed(request, run_id, name))[0]


@router.post("/runs/{run_id}/proposals/{name}/try")
async def try_once(request: ApiRequest, run_id: str, name: str) -> TaskResult:
    """Answers once a run of its own has begun, whose changes wait for a yes."""
    content = (await _proposed(request, run_id, name))[1]
    return result_of(await request.daemon.scheduler.runner.try_once(name, content))


@router.get("/notifications")
async def notifications(
    request: ApiRequest, limit: Annotated[int, Query(ge=1, le=KEPT)] = 50
) -> dict[str, list[Notification]]:
    person = request.rights.person
    own = (message for message in _outbox(request).messages() if person in (None, message.person))
    return {"notifications": await asyncio.to_thread(list, islice(own, limit))}


@router.post("/notifications/test")
async def test(request: ApiRequest) -> Notification:
    """Send a message to the caller's own URLs, and answer once each has been tried."""
    person = request.rights.person
    if not urls_of(request.runs.services.config, person):
        key = f"`notify` under [people.{person}]" if person else "`urls` under [notify]"
        raise UsageError(f"there is nowhere to push to; add {key} in config.toml")
    draft = Notification(kind="test", title="A test", body="Messages from the box reach you.", person=person)
    message = request.daemon.scheduler.reporter.push(draft)
    for _ in range(10 * _TEST_SECONDS):
        message = _outbox(request).find(message.id) or message
        if all(each.attempts or each.state != "due" for each in message.deliveries):
            break
        await asyncio.sleep(0.1)
    return message
