"""`/v1/people`."""

from fastapi import APIRouter

from appliance.core.config.people import PersonName
from appliance.core.value import JsonObject
from appliance.knowledge.library import Library
from appliance.runs.departures import delete_data
from appliance.runs.service import Runs
from appliance.tasks.scheduler import Scheduler


def people_routes(runs: Runs, library: Library, scheduler: Scheduler) -> APIRouter:
    router = APIRouter(prefix="/v1/people")

    @router.delete("/{name}/data")
    async def delete(name: PersonName) -> JsonObject:
        """For good. What their runs applied to a workspace stays there."""
        deleted = await delete_data(runs, name)
        await scheduler.delete_all_of(name)
        await library.forget_deleted_runs(runs.log)
        return {"person": name, "runs": deleted}

    return router
