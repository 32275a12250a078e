"""`/v1/models`, `/v1/chat/completions` and `/v1/completions`."""

import json
import secrets
import time
from functools import partial

from fastapi import Response

from appliance.core.chat import Reply, TextDelta
from appliance.core.errors import ApplianceError
from appliance.core.formats.openai import wire_call, wire_usage
from appliance.core.value import JsonObject
from appliance.server.bodies import read_body, takes
from appliance.server.failures import error_body
from appliance.server.routing import ApiRequest, new_router
from appliance.server.wire.completion_request import CompletionRequest, TextCompletionRequest
from appliance.server.wire.exchange import Format, answer, read_chat_body, window_of, windows

router = new_router("/v1")

_FINISH = {"stop": "stop", "calls": "tool_calls", "length": "length"}
_WINDOW_NAMES = ("context", "context_length", "context_window", "max_model_len", "max_input_tokens")
"""Each client looks for the name that one maker gives it."""
_DONE = "data: [DONE]\n\n"


@router.get("/models")
async def list_models(request: ApiRequest) -> JsonObject:
    models = [_described(name, window) for name, window in windows(request).items()]
    return {"object": "list", "data": models, "has_more": False}


@router.get("/models/{name:path}")
async def show_model(request: ApiRequest, name: str) -> JsonObject:
    return _described(name, window_of(request, name))


@router.post("/chat/completions", openapi_extra=takes(CompletionRequest))
async def complete(request: ApiRequest) -> Response:
    body = await read_chat_body(request, CompletionRequest)
    writer = partial(_ChatCompletion, include_usage=body.stream_options.include_usage)
    return await answer(request, body, body.ours(), writer)


@router.post("/completions", openapi_extra=takes(TextCompletionRequest))
async def complete_text(request: ApiRequest) -> Response:
    body = await read_body(request, TextCompletionRequest)
    writer = partial(_TextCompletion, include_usage=body.stream_options.include_usage)
    return await answer(request, body, body.ours(), writer)


def _described(name: str, window: int | None) -> JsonObject:
    """With the fields of both OpenAI and Anthropic, which share this route."""
    openai = {"id": name, "object": "model", "created": 0, "owned_by": "appliance"}
    anthropic = {"type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z"}
    return openai | anthropic | dict.fromkeys(_WINDOW_NAMES, window)


class _Chunks(Format):
    """What the streams of the two kinds of completion share."""

    id_prefix: str
    chunk_object: str

    def __init__(self, model: str, include_usage: bool) -> None:
        self._head = {"id": f"{self.id_prefix}-{secrets.token_hex(12)}", "created": int(time.time()), "model": model}
        self._include_usage = include_usage

    def failure(self, error: ApplianceError) -> str:
        return f"data: {json.dumps(error_body(error))}\n\n{_DONE}"

    def _event(self, **fields: object) -> str:
        return f"data: {json.dumps(self._head | {'object': self.chunk_object} | fields)}\n\n"

    def _chunk(self, **choice: object) -> str:
        return self._event(choices=[{"index": 0, "finish_reason": None} | choice])

    def _last(self, reply: Reply) -> str:
        return self._event(choices=[], **_costs(reply)) + _DONE if self._include_usage else _DONE


class _ChatCompletion(_Chunks):
    id_prefix, chunk_object = "chatcmpl", "chat.completion.chunk"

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
        return self._chunk(delta={"role": "assistant", "content": ""})

    def text(self, delta: TextDelta) -> str:
        return self._chunk(delta={"reasoning_content" if delta.reasoning else "content": delta.text})

    def ending(self, reply: Reply) -> str:
        events = ""
        for index, call in enumerate(reply.message.calls):
            events += self._chunk(delta={"tool_calls": [{"index": index} | wire_call(call)]})
        return events + self._chunk(delta={}, **_ending(reply)) + self._last(reply)


class _TextCompletion(_Chunks):
    id_prefix, chunk_object = "cmpl", "text_completion"

    def whole(self, reply: Reply) -> JsonObject:
        choice = {"index": 0, "text": reply.message.content} | _ending(reply)
        return self._head | {"object": "text_completion", "choices": [choice]} | _costs(reply)

    def text(self, delta: TextDelta) -> str:
        return "" if delta.reasoning else self._chunk(text=delta.text)

    def ending(self, reply: Reply) -> str:
        return self._chunk(text="", **_ending(reply)) + self._last(reply)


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
