"""One request's way to a model or an agent and back, whatever its format."""

import json
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import TypeVar

from fastapi import Response
from fastapi.responses import JSONResponse

from appliance.core.chat import ChatRequest, Piece, Reply, TextDelta, whole_reply
from appliance.core.errors import ApplianceError, NotFoundError
from appliance.core.value import JsonObject
from appliance.server.bodies import read_body
from appliance.server.routing import ApiRequest
from appliance.server.streams import EventStream, while_connected
from appliance.server.wire.agents import PREFIX, AgentModels, is_side_task
from appliance.server.wire.ignored import ignored_header
from appliance.server.wire.images import MOST_BODY_BYTES_WITH_IMAGES
from appliance.server.wire.parts import Body

_SERVER_SENT_EVENTS = "text/event-stream"
_RECHECK_KEY_SECONDS = 0.5
_HEARTBEAT_SECONDS = 10

B = TypeVar("B", bound=Body)


class Format(ABC):
    """Writes one reply: whole, or as a stream."""

    stream_type = _SERVER_SENT_EVENTS

    @abstractmethod
    def whole(self, reply: Reply) -> JsonObject: ...

    def opening(self) -> str:
        return ""

    @abstractmethod
    def text(self, delta: TextDelta) -> str: ...

    @abstractmethod
    def ending(self, reply: Reply) -> str: ...

    @abstractmethod
    def failure(self, error: ApplianceError) -> str: ...


def named_event(kind: str, **fields: object) -> str:
    return f"event: {kind}\ndata: {json.dumps({'type': kind} | fields)}\n\n"


async def read_chat_body(request: ApiRequest, kind: type[B]) -> B:
    return await read_body(request, kind, MOST_BODY_BYTES_WITH_IMAGES)


def windows(request: ApiRequest) -> dict[str, int | None]:
    """The models and agents that the key may use, each with its window."""
    key, models = request.key, request.daemon.models
    known = {model.name: model.context for model in models.statuses()}
    agents = request.daemon.keeps(AgentModels).models(key) if "run" in key.scopes else {}
    of_agents = {PREFIX + name: known.get(model or models.default or "") for name, model in agents.items()}
    return known | of_agents if "chat" in key.scopes else of_agents


def window_of(request: ApiRequest, name: str) -> int | None:
    if name not in (known := windows(request)):
        raise NotFoundError(f"there is no model {name[:80]!r}; choose from {', '.join(known)}")
    return known[name]


async def answer(request: ApiRequest, body: Body, ours: ChatRequest, writer: Callable[[str], Format]) -> Response:
    key, model, models, passed_over = request.key, body.model, request.daemon.models, []
    ours = ours.model_copy(update={"person": key.person})
    if model and model.startswith(PREFIX):
        key.require("run", "talking to an agent")
        agent, agents = model.removeprefix(PREFIX), request.daemon.keeps(AgentModels)
        if is_side_task(request.headers, ours):
            pieces = models.get(agents.model_of(agent, key)).generate(ours)
        else:
            pieces = agents.generate(agent, ours, key, live=body.stream)
            passed_over = agents.passed_over(ours)
    else:
        key.require("chat", "chatting")
        pieces = models.get(model).generate(ours)
    written = writer(model or models.default or "")
    headers = ignored_header(request, body, passed_over)
    if not body.stream:
        return JSONResponse(written.whole(await while_connected(request, whole_reply(pieces))), headers=headers)
    # Refusals come before the first piece, so they still get their own status.
    await while_connected(request, anext(pieces))
    heartbeat = _HEARTBEAT_SECONDS if written.stream_type == _SERVER_SENT_EVENTS else None
    return EventStream(_stream(request, pieces, written), heartbeat, written.stream_type, headers)


async def _stream(
    request: ApiRequest, pieces: AsyncGenerator[Piece, None], written: Format
) -> AsyncGenerator[str, None]:
    checked = time.monotonic()
    async with aclosing(pieces):
        yield written.opening()
        try:
            async for piece in pieces:
                if time.monotonic() - checked > _RECHECK_KEY_SECONDS:
                    request.check_key()
                    checked = time.monotonic()
                if isinstance(piece, TextDelta):
                    yield written.text(piece)
                elif isinstance(piece, Reply):
                    yield written.ending(piece)
        except ApplianceError as error:
            yield written.failure(error)
