"""`/v1/tasks` and `/v1/notifications`."""

import asyncio
from itertools import islice
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request

from appliance.core.errors import NotFoundError, UsageError
from appliance.core.notifications import Notification
from appliance.core.tasks import Dismissal, Proposal, ProposalChoice, TaskResult, TaskStatus
from appliance.core.value import Value
from appliance.runs.service import Runs
from appliance.runs.settling import settle
from appliance.server.bodies import read_body, takes
from appliance.server.guard import rights_of
from appliance.server.runs import visible
from appliance.tasks.proposals import staged_proposals, with_terms
from appliance.tasks.push.outbox import KEPT, urls_of
from appliance.tasks.results import result_of
from appliance.tasks.scheduler import Scheduler
from appliance.tasks.task_file import person_of, task_files

_TEST_SECONDS = 70


class RemovedTask(Value):
    removed: str
    note: str | None
    """What else is left."""


def task_routes(runs: Runs, scheduler: Scheduler) -> APIRouter:
    router, home, outbox = APIRouter(prefix="/v1"), runs.services.home, scheduler.reporter.outbox

    def names(request: Request) -> list[str]:
        person = rights_of(request).person
        return [name for name in task_files(home) if person is None or person_of(home, name) == person]

    def find(request: Request, name: str) -> str:
        if name not in names(request):
            raise NotFoundError(f"there is no task {name[:80]!r}; `appliance tasks list` shows them")
        return name

    async def statuses(request: Request, wanted: list[str]) -> list[TaskStatus]:
        person = rights_of(request).person
        troubles = {each.task: each.trouble for each in await asyncio.to_thread(outbox.undelivered, person)}
        found = [await scheduler.status(name, person) for name in wanted]
        return [each.model_copy(update={"undelivered": troubles.get(each.name)}) for each in found]

    @router.get("/tasks")
    async def listing(request: Request) -> dict[str, list[TaskStatus]]:
        return {"tasks": await statuses(request, names(request))}

    @router.get("/tasks/{name}")
    async def show(request: Request, name: str) -> TaskStatus:
        return (await statuses(request, [find(request, name)]))[0]

    @router.post("/tasks/{name}/run")
    async def run(request: Request, name: str) -> TaskResult:
        """Answers once its inputs are read and its run has begun. A paused task runs too."""
        return result_of(await scheduler.runner.start(find(request, name)))

    @router.post("/tasks/{name}/pause")
    async def pause(request: Request, name: str) -> TaskStatus:
        scheduler.set_paused(find(request, name), True)
        return await show(request, name)

    @router.post("/tasks/{name}/resume")
    async def resume(request: Request, name: str) -> TaskStatus:
        scheduler.set_paused(find(request, name), False)
        return await show(request, name)

    @router.post("/tasks/{name}/dismiss", openapi_extra=takes(Dismissal))
    async def dismiss(request: Request, name: str) -> TaskStatus:
        """The files stay where they are, and are no longer owed."""
        await scheduler.dismiss(find(request, name), (await read_body(request, Dismissal)).paths)
        return await show(request, name)

    @router.delete("/tasks/{name}")
    async def remove(request: Request, name: str) -> RemovedTask:
        return RemovedTask(removed=name, note=await scheduler.remove(find(request, name)))

    @router.get("/runs/{run_id}/proposals")
    async def proposals(request: Request, run_id: str) -> dict[str, list[Proposal]]:
        """The tasks that applying this run would add, change or remove."""
        stage = await runs.stage(visible(runs, request, run_id).id)
        return {"proposals": await asyncio.to_thread(staged_proposals, home, await stage.revisions())}

    async def proposed(run_id: str, name: str) -> tuple[Proposal, bytes]:
        revisions = await (await runs.stage(run_id)).revisions()
        for each in await asyncio.to_thread(staged_proposals, home, revisions):
            if each.name == name and (content := revisions[each.path]):
                return each, content
        raise NotFoundError(f"run {run_id} proposes no task {name[:80]!r}")

    @router.post("/runs/{run_id}/proposals/{name}", openapi_extra=takes(ProposalChoice))
    async def choose(request: Request, run_id: str, name: str) -> Proposal:
        """Whether the task is to apply its changes by itself. The run's snapshot grows."""
        run_id, choice = visible(runs, request, run_id).id, await read_body(request, ProposalChoice)
        async with runs.at_rest(run_id) as journal:
            proposal, stage = (await proposed(run_id, name))[0], await runs.stage(run_id)
            if proposal.applies_itself is None:
                raise UsageError(f"task {name} is a reminder, changes nothing or has outputs, so it has no such choice")
            fields = {"mode": "auto" if choice.applies_itself else "review"}
            await stage.revise(Path(proposal.path), lambda content: with_terms(home, content, fields))
            await settle(journal, stage, "staged")
        return (await proposed(run_id, name))[0]

    @router.post("/runs/{run_id}/proposals/{name}/try")
    async def try_once(request: Request, run_id: str, name: str) -> TaskResult:
        """Answers once a run of its own has begun, whose changes wait for a yes."""
        content = (await proposed(visible(runs, request, run_id).id, name))[1]
        return result_of(await scheduler.runner.try_once(name, content))

    @router.get("/notifications")
    async def notifications(
        request: Request, limit: Annotated[int, Query(ge=1, le=KEPT)] = 50
    ) -> dict[str, list[Notification]]:
        person = rights_of(request).person
        own = (message for message in outbox.messages() if person in (None, message.person))
        return {"notifications": await asyncio.to_thread(list, islice(own, limit))}

    @router.post("/notifications/test")
    async def test(request: Request) -> Notification:
        """Send a message to the caller's own URLs, and answer once each has been tried."""
        person = rights_of(request).person
        if not urls_of(runs.services.config, person):
            key = f"`notify` under [people.{person}]" if person else "`urls` under [notify]"
            raise UsageError(f"there is nowhere to push to; add {key} in config.toml")
        draft = Notification(kind="test", title="A test", body="Messages from the box reach you.", person=person)
        message = scheduler.reporter.push(draft)
        for _ in range(10 * _TEST_SECONDS):
            message = outbox.find(message.id) or message
            if all(each.attempts or each.state != "due" for each in message.deliveries):
                break
            await asyncio.sleep(0.1)
        return message

    return router
