"""`/v1/history`, `/v1/usage` and `/v1/sent`."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Request

from appliance.core.errors import UsageError
from appliance.core.events import Asked
from appliance.core.run import RunRequest, RunSummary, Status
from appliance.core.value import Value
from appliance.knowledge import past_runs
from appliance.knowledge.library import Library
from appliance.runs.receipts import receipt_for, run_id_of
from appliance.runs.service import Runs
from appliance.server.guard import caller
from appliance.server.runs import may_see
from appliance.store.activity import DayOfUse, daily_use, recent_runs
from appliance.store.labels import labelled


class History(Value):
    runs: list[RunSummary]
    more: bool = False
    """Ask again with the last run's `updated` as `before` or, for a search, with a larger `limit`."""


class Sent(Value):
    run: str | None
    """The run that the message reached, if it did."""


def history_routes(runs: Runs, library: Library) -> APIRouter:
    router, database = APIRouter(prefix="/v1"), runs.services.home.database

    async def matching(words: list[str], passes: Callable[[RunSummary], bool]) -> list[RunSummary]:
        """Those whose given title matches come first."""
        named = await asyncio.to_thread(labelled, database)
        found = {each.run.id: each.run for each in named if _begin_words(words, each.title or "") and passes(each.run)}
        for run_id in await past_runs.matching(library.database, runs.log, " ".join(words), passes):
            with suppress(UsageError):
                found.setdefault(run_id, runs.log.find(run_id))
        return list(found.values())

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
        """Runs by their latest activity or, with a `query`, by how well they match it.

        Each word must begin a word of the title, or of what was asked, answered or changed.
        """
        seen, words = may_see(request), query.casefold().split()

        def passes(run: RunSummary) -> bool:
            kind = scheduled in (None, run.scheduled is not None)
            return seen(run) and kind and status in (None, run.status) and workspace in (None, run.workspace_name)

        if words:
            page = await matching(words, passes)
        else:
            page = await asyncio.to_thread(recent_runs, database, passes, limit + 1, 0, before or math.inf)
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

    @router.get("/sent")
    async def sent(request: Request, idempotency_key: str, run: str | None = None) -> Sent:
        """Whether this key's message with that `Idempotency-Key` arrived. `run` is the one that it continued."""
        receipt = receipt_for(caller(request), idempotency_key, RunRequest(task=""))
        assert receipt
        run = run or run_id_of(receipt)
        names = (event.receipt.name for event in runs.log.events(run) if isinstance(event, Asked) and event.receipt)
        return Sent(run=run if receipt.name in names else None)

    return router


def _begin_words(starts: list[str], text: str) -> bool:
    return all(any(word.startswith(start) for word in text.casefold().split()) for start in starts)
