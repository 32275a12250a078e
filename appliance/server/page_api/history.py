"""`/v1/history` and `/v1/usage`."""

import asyncio
import math
import time
from typing import Annotated

from fastapi import APIRouter, Query, Request

from appliance.core.knowledge import SearchRequest
from appliance.core.run import RunSummary, Status
from appliance.core.value import Value
from appliance.knowledge.library import Library
from appliance.runs.service import Runs
from appliance.server.runs import may_see
from appliance.store.activity import DayOfUse, daily_use, recent_runs


class History(Value):
    runs: list[RunSummary]
    more: bool = False
    """Ask again with the last run's `updated` as `before`."""


def history_routes(runs: Runs, library: Library) -> APIRouter:
    router, database = APIRouter(prefix="/v1"), runs.services.home.database

    @router.get("/history")
    async def history(
        request: Request,
        query: Annotated[str, Query(max_length=1000)] = "",
        status: Status | None = None,
        scheduled: bool | None = None,
        workspace: str | None = None,
        before: Annotated[float | None, Query(ge=0, le=1e12)] = None,
        limit: Annotated[int, Query(ge=1, le=1000)] = 200,
    ) -> History:
        """Runs by their latest activity. A `query` is sought in what was asked and answered, and in changed paths."""
        seen, words = may_see(request), query.casefold().split()

        def passes(run: RunSummary) -> bool:
            kind = scheduled in (None, run.scheduled is not None)
            return seen(run) and kind and status in (None, run.status) and workspace in (None, run.workspace_name)

        found: set[str] = set()
        if words:
            hits = await library.search_runs(runs.log, SearchRequest(query=query, k=1000), passes)
            found = {hit.source for hit in hits.results}

        def wanted(run: RunSummary) -> bool:
            return passes(run) and (run.id in found or all(word in run.task.casefold() for word in words))

        page = await asyncio.to_thread(recent_runs, database, wanted, limit + 1, 0, before or math.inf)
        return History(runs=page[:limit], more=len(page) > limit)

    @router.get("/usage")
    async def usage(
        request: Request,
        days: Annotated[int, Query(ge=1, le=90)] = 14,
        utc_offset: Annotated[int, Query(ge=-86_400, le=86_400)] = 0,
    ) -> dict[str, list[DayOfUse]]:
        """What the key's runs used on each day. `utc_offset` is in seconds."""
        since = time.time() - days * 86_400
        return {"days": await asyncio.to_thread(daily_use, database, may_see(request), since, utc_offset)}

    return router
