"""`/v1/history`, `/v1/usage` and `/v1/sent`."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Annotated

from fastapi import Query

from appliance.core.errors import UsageError
from appliance.core.run import RunRequest, RunSummary, Status
from appliance.core.value import Value
from appliance.knowledge import keywords, past_runs
from appliance.runs.receipts import receipt_for, run_id_of
from appliance.server.routing import ApiRequest, new_router
from appliance.store.activity import DayOfUse, daily_use, recent_runs
from appliance.store.labels import labelled

router = new_router("/v1")


class History(Value):
    runs: list[RunSummary]
    more: bool = False
    """Ask again with the last run's `updated` as `before` or, for a search, with a larger `limit`."""


class Sent(Value):
    run: str | None
    """The run that the message reached, if it did."""


async def _matching(request: ApiRequest, words: list[str], passes: Callable[[RunSummary], bool]) -> list[RunSummary]:
    """Those with some of the words in their given title come first."""

    async def having(sought: Sequence[str]) -> list[str]:
        return await past_runs.matching(request.library.database, request.runs.log, " ".join(sought), passes)

    by_rest = defaultdict[tuple[str, ...], list[RunSummary]](list)
    for each in await asyncio.to_thread(labelled, request.home.database):
        rest = tuple(word for word in words if not _begins_words(word, each.title or ""))
        if len(rest) < len(words) and passes(each.run):
            by_rest[rest].append(each.run)
    found: dict[str, RunSummary] = {}
    for rest in sorted(by_rest, key=len):
        with_rest = set(await having(rest) if rest else ())
        found |= {run.id: run for run in by_rest[rest] if not rest or run.id in with_rest}
    for run_id in await having(words):
        with suppress(UsageError):
            found.setdefault(run_id, request.runs.log.find(run_id))
    return list(found.values())


@router.get("/history")
async def history(
    request: ApiRequest,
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
    seen, words = request.may_see, query.casefold().split()

    def passes(run: RunSummary) -> bool:
        kind = scheduled in (None, run.scheduled is not None)
        return seen(run) and kind and status in (None, run.status) and workspace in (None, run.workspace_name)

    if words:
        page = await _matching(request, words, passes)
    else:
        page = await asyncio.to_thread(recent_runs, request.home.database, passes, limit + 1, 0, before or math.inf)
    return History(runs=page[:limit], more=len(page) > limit)


@router.get("/usage")
async def usage(
    request: ApiRequest,
    days: Annotated[int, Query(ge=1, le=90)] = 14,
    utc_offset: Annotated[int, Query(ge=-86_400, le=86_400)] = 0,
) -> dict[str, list[DayOfUse]]:
    """What the key's runs used on each day. `utc_offset` is in seconds."""
    since = time.time() - days * 86_400
    return {"days": await asyncio.to_thread(daily_use, request.home.database, request.may_see, since, utc_offset)}


@router.get("/sent")
async def sent(request: ApiRequest, idempotency_key: str, run: str | None = None) -> Sent:
    """Whether this key's message with that `Idempotency-Key` arrived. `run` is the one that it continued."""
    receipt = receipt_for(request.key, idempotency_key, RunRequest(task=""))
    assert receipt
    run = run or run_id_of(receipt)
    return Sent(run=run if request.runs.log.receipt(run, receipt.name) else None)


def _begins_words(typed: str, title: str) -> bool:
    starts, words = keywords.words(typed.replace("-", " ")), keywords.words(title)
    return bool(starts) and all(any(word.startswith(start) for word in words) for start in starts)
