"""`/v1/people`."""

import asyncio

from fastapi import APIRouter

from appliance.changes import fs
from appliance.core.config.home import Home
from appliance.core.config.people import PersonName
from appliance.core.value import JsonObject
from appliance.inference.models import ModelSet
from appliance.knowledge.library import Library
from appliance.runs.departures import delete_data
from appliance.runs.service import Runs
from appliance.store.scrubbing import scrub
from appliance.tasks.scheduler import Scheduler


def people_routes(runs: Runs, library: Library, scheduler: Scheduler, models: ModelSet) -> APIRouter:
    router = APIRouter(prefix="/v1/people")

    @router.delete("/{name}/data")
    async def delete(name: PersonName) -> JsonObject:
        """For good. What their runs applied to a workspace stays there."""
        deleted = await delete_data(runs, name)
        await scheduler.delete_all_of(name)
        await library.forget_deleted_runs(runs.log)
        library.reader.drop_kept_folders()
        await models.unload()  # A model holds prompts in memory, and would write them to its cache later.
        await asyncio.to_thread(_remove_traces, runs.services.home)
        return {"person": name, "runs": deleted}

    return router


def _remove_traces(home: Home) -> None:
    """The caches go by content and do not know whose it is, so they are emptied whole."""
    for cache in (home.document_cache, home.prompt_cache):
        for entry in list(cache.glob("*")):
            fs.remove(entry)
    for database in (home.database, home.index):
        scrub(database)
