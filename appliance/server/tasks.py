"""`/v1/tasks` and `/v1/notifications`."""

import asyncio
from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Query, Request

from appliance.core.errors import NotFoundError, StorageError, UsageError
from appliance.core.notifications import Notification
from appliance.core.tasks import Proposal, TaskDetail, TaskResult, TaskStatus
from appliance.core.value import JsonObject
from appliance.runs.service import Runs
from appliance.server.guard import rights_of
from appliance.server.runs import visible
from appliance.tasks.proposals import staged_proposals
from appliance.tasks.push.outbox import KEPT, urls_of
from appliance.tasks.scheduler import Scheduler
from appliance.tasks.task_file import person_of, task_files

_TEST_SECONDS = 70


def task_routes(runs: Runs, scheduler: Scheduler) -> APIRouter:
    router, home, outbox = APIRouter(prefix="/v1"), runs.services.home, scheduler.reporter.outbox

    def names(request: Request) -> list[str]:
        person = rights_of(request).person
        return [name for name in task_files(home) if person is None or person_of(home, name) == person]

    def find(request: Request, name: str) -> str:
        if name not in names(request):
            raise NotFoundError(f"there is no task {name[:80]!r}; `appliance tasks list` shows them")
        return name

    async def detailed(request: Request, wanted: list[str]) -> list[TaskDetail]:
        person = rights_of(request).person
        troubles = {each.task: each.trouble for each in await asyncio.to_thread(outbox.undelivered, person)}
        found = [await scheduler.status(name, person) for name in wanted]
        return [each.model_copy(update={"undelivered": troubles.get(each.name)}) for each in found]

    @router.get("/tasks")
    async def listing(request: Request, detail: bool = False) -> dict[str, list[TaskDetail | TaskStatus]]:
        """Without `detail`, only the fields and outcomes that the first release had."""
        return {"tasks": [each if detail else each.as_released() for each in await detailed(request, names(request))]}

    @router.get("/tasks/{name}")
    async def show(request: Request, name: str) -> TaskDetail:
        return (await detailed(request, [find(request, name)]))[0]

    @router.post("/tasks/{name}/run")
    async def run(request: Request, name: str) -> TaskResult:
        """Answers once its inputs are read and its run has begun. A paused task runs too."""
        return await scheduler.starter.start(find(request, name))

    @router.post("/tasks/{name}/pause")
    async def pause(request: Request, name: str) -> TaskDetail:
        scheduler.set_paused(find(request, name), True)
        return await show(request, name)

    @router.post("/tasks/{name}/resume")
    async def resume(request: Request, name: str) -> TaskDetail:
        scheduler.set_paused(find(request, name), False)
        return await show(request, name)

    @router.delete("/tasks/{name}")
    async def remove(request: Request, name: str) -> JsonObject:
        return {"removed": name, "note": await scheduler.remove(find(request, name))}

    @router.get("/runs/{run_id}/proposals")
    async def proposals(request: Request, run_id: str) -> dict[str, list[Proposal]]:
        """The tasks that applying this run would install."""
        stage = await runs.stage(visible(runs, request, run_id).id)
        return {"proposals": await asyncio.to_thread(staged_proposals, home, await stage.revisions())}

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
        if (message := scheduler.reporter.push(draft)) is None:
            raise StorageError("the message could not be saved; the daemon's log says why")
        for _ in range(10 * _TEST_SECONDS):
            message = outbox.find(message.id) or message
            if all(each.attempts or each.state != "due" for each in message.deliveries):
                break
            await asyncio.sleep(0.1)
        return message

    return router
