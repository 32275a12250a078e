"""`/v1/live`: one stream of all that changes in a key's runs, and in the conversation that the page has open.

A message says how things now stand, and is read from the log. So a page that comes back after a cut needs only to say
how far it had got, and a slow one misses nothing.
"""

import asyncio
import json
from collections.abc import AsyncGenerator
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Annotated, Any

from fastapi import Query, Response

from appliance.agent.journal import Draft
from appliance.core import events as e
from appliance.core.errors import AuthError, NotFoundError, UsageError
from appliance.core.run import Run, RunSummary
from appliance.core.value import JsonObject, Value
from appliance.runs.service import Runs
from appliance.server.page_api.labels import Labels, Roster
from appliance.server.routing import ApiRequest, new_router
from appliance.server.streams import EventStream
from appliance.store.activity import recent_runs

router = new_router()

_FIRST_RUNS = 60
_EVENTS_AT_ONCE = 500
_HEARTBEAT_SECONDS = 2
_PAUSE_SECONDS = 0.04
"""Between messages, so that a fast model's tokens go several at a time."""
_COMMIT_SECONDS = 60
"""An event is stamped before it is committed, so one may appear after another that has a later stamp."""

_SETTINGS = {"mode", "ask", "model", "agent", "workspace", "workspace_name", "scratch", "memory"}
_LEFT_OUT: dict[type, dict[str, Any]] = {
    e.Consulted: {"messages": True},
    e.Replied: {"message": {"verbatim": True, "calls": {"__all__": {"arguments"}}}},
    e.ToolFinished: dict.fromkeys(("seen", "retrieved", "images", "lines_known"), True),
}


class Written(Value):
    """The reply that is being written."""

    adds: bool
    """It follows what was sent before, and does not replace it."""
    text: str
    reasoning: str


class News(Value):
    after: int
    behind: bool
    """More events follow at once."""
    events: list[e.Event]
    """Without the fields that only the model needs."""
    run: Run | None
    draft: Written


class LiveMessages(Value):
    """For OpenAPI: the data of each kind of message."""

    runs: list[RunSummary]
    roster: Roster
    conversation: News
    missing: JsonObject


def shown(event: e.Event) -> JsonObject | None:
    """An event without what only the model needs, which is most of its size."""
    match event:
        case e.Briefed() | e.Charged() | e.Called():
            return None
        case e.Asked():
            fields = dict.fromkeys(("type", "seq", "at", "task", "files", "replaces"), True)
            return event.model_dump(mode="json", include={**fields, "settings": _SETTINGS})
        case e.FilesSettled():
            return event.model_dump(mode="json", exclude={"staged", "applied"})
    return event.model_dump(mode="json", exclude=_LEFT_OUT.get(type(event)))


class _Conversation:
    """What one page has been sent of one run."""

    def __init__(self, runs: Runs, run_id: str, after: int) -> None:
        self._runs, self._id, self._after = runs, run_id, after
        self._draft: Draft | None = None
        self.behind = False

    async def news(self) -> JsonObject | None:
        events = self._runs.log.events(self._id, self._after, _EVENTS_AT_ONCE)
        draft, sent = replace(self._runs.draft(self._id)), self._draft
        self.behind = len(events) == _EVENTS_AT_ONCE
        if not events and draft == sent:
            return None
        self._after, self._draft = events[-1].seq if events else self._after, draft
        grown = sent and draft.text.startswith(sent.text) and draft.reasoning.startswith(sent.reasoning)
        known = sent if sent and grown else Draft()
        return {
            "after": self._after,
            "behind": self.behind,
            "events": [*filter(None, map(shown, events))],
            "run": (await self._runs.view(self._id)).model_dump(mode="json") if events or sent is None else None,
            "draft": {
                "adds": bool(grown),
                "text": draft.text[len(known.text) :],
                "reasoning": draft.reasoning[len(known.reasoning) :],
            },
        }


@router.get("/v1/live", responses={200: {"model": LiveMessages}})
async def live(
    request: ApiRequest,
    since: Annotated[float | None, Query(ge=0, le=1e12)] = None,
    edition: str | None = None,
    run: str | None = None,
    after: Annotated[int, Query(ge=0, lt=2**63)] = 0,
    follow: bool = False,
) -> Response:
    """`runs` messages hold summaries: at first the latest, or those updated `since`, and then each that changes.

    `conversation` messages hold the events of `run` that follow `after`, and the reply that is being written.
    A `roster` message comes whenever the one of this `edition` is out of date.
    Without `follow`, the stream ends once it has said how things stand.
    """
    return EventStream(_messages(request, since, edition, run, after, follow))


async def _messages(
    request: ApiRequest, since: float | None, edition: str | None, run_id: str | None, after: int, follow: bool
) -> AsyncGenerator[str, None]:
    runs, labels = request.runs, request.daemon.keeps(Labels)
    with suppress(AuthError, NotFoundError), ExitStack() as subscriptions:
        subscriber = subscriptions.enter_context(runs.subscribers.subscribed(None))
        conversation = None
        if run_id is not None:
            try:
                run_id = request.find(run_id).id
            except UsageError:
                yield _message("missing", {})
            else:
                subscriptions.enter_context(runs.subscribers.subscribed(run_id, subscriber))
                conversation = _Conversation(runs, run_id, after)
        yield _summaries(await _opening(request, since))
        while not runs.subscribers.dismissed:
            request.check_key()
            subscriber.woken.clear()
            subscriber.deltas.clear()
            changed, subscriber.changed = subscriber.changed, set()
            if edition != labels.edition:
                roster = await labels.roster(request.may_see, with_ids=edition is not None)
                edition = roster.edition
                yield _message("roster", roster.model_dump(mode="json"))
                if conversation and run_id and not _visible(request, {run_id}):
                    conversation = None
                    yield _message("missing", {})
            if summaries := [run for run in _visible(request, changed) if run.parent is None]:
                yield _summaries(summaries)
            if conversation and run_id and (news := await conversation.news()):
                request.find(run_id)
                yield _message("conversation", news)
                if conversation.behind:
                    await asyncio.sleep(0)
                    continue
            if not follow:
                return
            await asyncio.sleep(_PAUSE_SECONDS)
            try:
                await asyncio.wait_for(subscriber.woken.wait(), _HEARTBEAT_SECONDS)
            except TimeoutError:
                yield ": waiting\n\n"


async def _opening(request: ApiRequest, since: float | None) -> list[RunSummary]:
    wanted, log = request.may_see, request.runs.log
    limit, earliest = (_FIRST_RUNS, 0.0) if since is None else (None, since - _COMMIT_SECONDS)
    latest = await asyncio.to_thread(recent_runs, request.home.database, wanted, limit, earliest)
    if since is not None:
        return latest
    stopped = [*log.runs("failed", None, wanted), *log.runs("cancelled", None, wanted)]
    unfinished = [*log.runs("waiting", None, wanted), *log.runs("running", None, wanted)]
    return [*latest, *unfinished, *(run for run in stopped if run.unsettled)]


def _visible(request: ApiRequest, ids: set[str]) -> list[RunSummary]:
    found = []
    for run_id in ids:
        with suppress(UsageError):
            found.append(request.find(run_id))
    return found


def _summaries(summaries: list[RunSummary]) -> str:
    return _message("runs", [summary.model_dump(mode="json") for summary in summaries])


def _message(kind: str, data: object) -> str:
    return f"event: {kind}\ndata: {json.dumps(data)}\n\n"
