"""`/v1/people`."""

import asyncio

from appliance.changes import fs
from appliance.core.config.home import Home
from appliance.core.config.people import PersonName
from appliance.core.value import JsonObject
from appliance.runs.departures import delete_data
from appliance.server.routing import ApiRequest, new_router
from appliance.store.scrubbing import scrub

router = new_router("/v1/people")


@router.delete("/{name}/data")
async def delete(request: ApiRequest, name: PersonName) -> JsonObject:
    """For good. What their runs applied to a workspace stays there."""
    deleted = await delete_data(request.runs, name)
    await request.daemon.scheduler.delete_all_of(name)
    await request.library.forget_deleted_runs(request.runs.log)
    request.library.reader.drop_kept_folders()
    await request.daemon.models.unload()  # A model holds prompts in memory, and would write them to its cache later.
    await asyncio.to_thread(_remove_traces, request.home)
    return {"person": name, "runs": deleted}


def _remove_traces(home: Home) -> None:
    """The caches go by content and do not know whose it is, so they are emptied whole."""
    for cache in (home.document_cache, home.prompt_cache):
        for entry in list(cache.glob("*")):
            fs.remove(entry)
    for database in (home.database, home.index):
        scrub(database)
