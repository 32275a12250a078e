"""Renaming and pinning conversations, and telling open pages of that and of deletions."""

import asyncio
import secrets
from collections.abc import Callable

from pydantic import Field

from appliance.core.run import RunSummary
from appliance.core.value import JsonObject, Value
from appliance.server.bodies import read_body, takes
from appliance.server.daemon import Daemon
from appliance.server.routing import ApiRequest, new_router
from appliance.store.activity import recent_runs
from appliance.store.labels import Labelled, labelled, set_label

router = new_router("/v1/runs")


class LabelRequest(Value):
    title: str | None = Field(None, max_length=200)
    """Empty for the usual one, which is the start of the first message."""
    pinned: bool | None = None
    """A pinned conversation is listed first, and is never deleted for its age."""


class Roster(Value):
    """What can change about runs without an event in their logs."""

    edition: str
    labelled: list[Labelled]
    ids: list[str] | None
    """Every run that there still is, for a page that may know of others."""


class Labels:
    def __init__(self, daemon: Daemon) -> None:
        self._runs, self._writer = daemon.runs, daemon.writer
        self._labelling = secrets.token_hex(4)

    @property
    def edition(self) -> str:
        """It changes with the roster."""
        return f"{self._labelling}-{self._runs.log.removals}"

    async def set(self, run_id: str, wanted: LabelRequest) -> None:
        title = wanted.title and " ".join(wanted.title.split())
        await self._writer.run(lambda db: set_label(db, run_id, title, wanted.pinned))
        self._labelling = secrets.token_hex(4)
        self._runs.subscribers.tell(run_id)

    async def roster(self, seen: Callable[[RunSummary], bool], with_ids: bool) -> Roster:
        edition, database = self.edition, self._runs.services.home.database
        own = [each for each in await asyncio.to_thread(labelled, database) if seen(each.run)]
        ids = [run.id for run in await asyncio.to_thread(recent_runs, database, seen)] if with_ids else None
        return Roster(edition=edition, labelled=own, ids=ids)


@router.post("/{run_id}/label", openapi_extra=takes(LabelRequest))
async def label(request: ApiRequest, run_id: str) -> JsonObject:
    """What is left out stays as it is."""
    key, run = request.key, request.find(run_id)
    if run.key != key.name:
        key.require("approve", "labelling another key's run")
    await request.daemon.keeps(Labels).set(run.id, await read_body(request, LabelRequest))
    return {"id": run.id}
