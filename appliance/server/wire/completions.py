"""`/v1/models` and `/v1/chat/completions`."""

import json
import secrets
import time
from functools import partial

from fastapi import APIRouter, Request, Response

from appliance.core.chat import Reply, TextDelta
from appliance.core.errors import ApplianceError, NotFoundError
from appliance.core.formats.openai import wire_call, wire_usage
from appliance.core.value import JsonObject
from appliance.server.bodies import read_body, takes
from appliance.server.failures import error_body
from appliance.server.guard import caller
from appliance.server.wire.completion_request import CompletionRequest
from appliance.server.wire.exchange import Exchange

_FINISH = {"stop": "stop", "calls": "tool_calls", "length": "length"}
_DONE = "data: [DONE]\n\n"


def completion_routes(exchange: Exchange) -> APIRouter:
    router = APIRouter(prefix="/v1")

    def listed(request: Request) -> dict[str, JsonObject]:
        key = caller(request)
        windows = dict.fromkeys(exchange.agents.names() if "run" in key.scopes else ())
        if "chat" in key.scopes or not windows:
            key.require("chat", "listing models")
            windows = {model.name: model.context for model in exchange.models.statuses()} | windows
        return {name: _described(name, context) for name, context in windows.items()}

    @router.get("/models")
    async def list_models(request: Request) -> JsonObject:
        return {"object": "list", "data": list(listed(request).values()), "has_more": False}

    @router.get("/models/{name:path}")
    async def show_model(request: Request, name: str) -> JsonObject:
        if name not in (models := listed(request)):
            raise NotFoundError(f"there is no model {name[:80]!r}; choose from {', '.join(models)}")
        return models[name]

    @router.post("/chat/completions", openapi_extra=takes(CompletionRequest))
    async def complete(request: Request) -> Response:
        body = await read_body(request, CompletionRequest)
        writer = partial(_Completion, include_usage=body.stream_options.include_usage)
        return await exchange.answer(request, body.model, body.ours(), body.stream, writer)

    return router


def _described(name: str, context: int | None) -> JsonObject:
    """With the fields of both OpenAI and Anthropic, which share this route."""
    anthropic = {"type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z"}
    return {"id": name, "object": "model", "created": 0, "owned_by": "appliance", "context": context} | anthropic


class _Completion:
    def __init__(self, model: str, include_usage: bool) -> None:
        self._head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time()), "model": model}
        self._include_usage = include_usage

    def whole(self, reply: Reply) -> JsonObject:
        said = reply.message
        message: JsonObject = {"role": "assistant", "content": said.content or (None if said.calls else "")}
        if said.calls:
            message["tool_calls"] = [wire_call(call) for call in said.calls]
        if said.reasoning:
            message["reasoning_content"] = said.reasoning
        choice = {"index": 0, "message": message} | _ending(reply)
        return self._head | {"object": "chat.completion", "choices": [choice]} | _costs(reply)

    def opening(self) -> str:
        return self._chunk({"role": "assistant", "content": ""})

    def text(self, delta: TextDelta) -> str:
        return self._chunk({"reasoning_content" if delta.reasoning else "content": delta.text})

    def ending(self, reply: Reply) -> str:
        calls = [{"index": index} | wire_call(call) for index, call in enumerate(reply.message.calls)]
        usage = self._event(choices=[], **_costs(reply)) if self._include_usage else ""
        return "".join(
            [*(self._chunk({"tool_calls": [call]}) for call in calls), self._chunk({}, **_ending(reply)), usage, _DONE]
        )

    def failure(self, error: ApplianceError) -> str:
        return f"data: {json.dumps(error_body(error))}\n\n{_DONE}"

    def _event(self, **fields: object) -> str:
        return f"data: {json.dumps(self._head | {'object': 'chat.completion.chunk'} | fields)}\n\n"

    def _chunk(self, delta: JsonObject, **ending: object) -> str:
        return self._event(choices=[{"index": 0, "delta": delta, "finish_reason": None} | ending])


def _costs(reply: Reply) -> JsonObject:
    own = {
        "timings": reply.effort and reply.effort.model_dump(),
        "routed": [choice.model_dump(include={"route", "model", "reason"}) for choice in reply.routed],
    }
    return {"usage": wire_usage(reply.usage)} | {name: value for name, value in own.items() if value}


def _ending(reply: Reply) -> JsonObject:
    """OpenAI's format has no word for a call that had to be dropped, so that gets a field of its own."""
    logprobs = None if reply.logprobs is None else {"content": [token.model_dump() for token in reply.logprobs]}
    own = {"malformed": reply.malformed, "stop_reason": reply.stopped_by}
    return {"finish_reason": _FINISH[reply.finish], "logprobs": logprobs} | {k: v for k, v in own.items() if v}
