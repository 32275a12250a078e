"""One request's way to a model or an agent and back, whatever its format."""

import json
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Protocol, TypeVar

from fastapi import Request, Response
from fastapi.responses import JSONResponse

from appliance.core.chat import ChatRequest, Piece, Reply, TextDelta, whole_reply
from appliance.core.errors import ApplianceError, NotFoundError
from appliance.core.keys import Key
from appliance.core.value import JsonObject
from appliance.inference.models import ModelSet
from appliance.server.bodies import read_body
from appliance.server.guard import caller
from appliance.server.streams import EventStream, while_connected
from appliance.server.wire.agents import PREFIX, AgentModels, is_side_task
from appliance.server.wire.ignored import IgnoredFields
from appliance.server.wire.images import MOST_BODY_BYTES_WITH_IMAGES
from appliance.server.wire.parts import Body

SERVER_SENT_EVENTS = "text/event-stream"
_RECHECK_KEY_SECONDS = 0.5
_HEARTBEAT_SECONDS = 10

B = TypeVar("B", bound=Body)


class Format(Protocol):
    """Writes one reply: whole, or as a stream."""

    @property
    def stream_type(self) -> str: ...

    def whole(self, reply: Reply) -> JsonObject: ...

    def opening(self) -> str: ...

    def text(self, delta: TextDelta) -> str: ...

    def ending(self, reply: Reply) -> str: ...

    def failure(self, error: ApplianceError) -> str: ...


def named_event(kind: str, **fields: object) -> str:
    return f"event: {kind}\ndata: {json.dumps({'type': kind} | fields)}\n\n"


async def read_chat_body(request: Request, kind: type[B]) -> B:
    return await read_body(request, kind, MOST_BODY_BYTES_WITH_IMAGES)


class Exchange:
    def __init__(self, models: ModelSet, agents: AgentModels) -> None:
        self.models, self.agents = models, agents
        self.ignored = IgnoredFields()

    def windows(self, key: Key) -> dict[str, int | None]:
        """The models and agents that the key may use, each with its window."""
        known = {model.name: model.context for model in self.models.statuses()}
        agents = {}
        if "run" in key.scopes:
            for name, model in self.agents.models(key).items():
                agents[PREFIX + name] = known.get(model or self.models.default or "")
        if agents and "chat" not in key.scopes:
            return agents
        key.require("chat", "listing models")
        return known | agents

    def window(self, key: Key, name: str) -> int | None:
        if name not in (windows := self.windows(key)):
            raise NotFoundError(f"there is no model {name[:80]!r}; choose from {', '.join(windows)}")
        return windows[name]

    async def answer(
        self, request: Request, body: Body, ours: ChatRequest, writer: Callable[[str], Format]
    ) -> Response:
        key, model = caller(request), body.model
        passed_over = []
        if model and model.startswith(PREFIX):
            key.require("run", "talking to an agent")
            agent = model.removeprefix(PREFIX)
            if is_side_task(request.headers, ours):
                pieces = self.models.get(self.agents.model_of(agent, key)).generate(ours)
            else:
                pieces = self.agents.generate(agent, ours, key, live=body.stream)
                passed_over = self.agents.passed_over(ours)
        else:
            key.require("chat", "chatting")
            pieces = self.models.get(model).generate(ours)
        written = writer(model or self.models.default or "")
        headers = self.ignored.headers(request, body, passed_over)
        if not body.stream:
            return JSONResponse(written.whole(await while_connected(request, whole_reply(pieces))), headers=headers)
        # Refusals come before the first piece, so they still get their own status.
        await while_connected(request, anext(pieces))
        heartbeat = _HEARTBEAT_SECONDS if written.stream_type == SERVER_SENT_EVENTS else None
        return EventStream(_stream(request, pieces, written), heartbeat, written.stream_type, headers)


async def _stream(request: Request, pieces: AsyncGenerator[Piece, None], written: Format) -> AsyncGenerator[str, None]:
    checked = time.monotonic()
    async with aclosing(pieces):
        yield written.opening()
        try:
            async for piece in pieces:
                if time.monotonic() - checked > _RECHECK_KEY_SECONDS:
                    caller(request)
                    checked = time.monotonic()
                if isinstance(piece, TextDelta):
                    yield written.text(piece)
                elif isinstance(piece, Reply):
                    yield written.ending(piece)
        except ApplianceError as error:
            yield written.failure(error)
