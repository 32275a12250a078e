"""`/v1/messages`, in Anthropic's format."""

import json
import secrets

from fastapi import Response

from appliance.core.chat import ChatRequest, Model, Reply, TextDelta, ToolCall, Usage
from appliance.core.errors import ApplianceError, ContextError
from appliance.core.model_errors import CountedContextError
from appliance.core.value import JsonObject
from appliance.server.bodies import takes
from appliance.server.failures import anthropic_error
from appliance.server.routing import ApiRequest, new_router
from appliance.server.wire.agents import PREFIX
from appliance.server.wire.exchange import Format, answer, named_event, read_chat_body
from appliance.server.wire.ignored import ignored_header
from appliance.server.wire.message_request import CountRequest, MessageRequest

router = new_router("/v1/messages")

_STOP = {"stop": "end_turn", "calls": "tool_use", "length": "max_tokens"}


@router.post("", openapi_extra=takes(MessageRequest))
async def create(request: ApiRequest) -> Response:
    body = await read_chat_body(request, MessageRequest)
    ours = body.ours()
    try:
        return await answer(request, body, ours, _Message)
    except ContextError as refusal:
        if body.model and body.model.startswith(PREFIX):
            raise
        raise await _in_anthropics_words(refusal, request.daemon.models.get(body.model), ours) from None


@router.post("/count_tokens", openapi_extra=takes(CountRequest))
async def count(request: ApiRequest, response: Response) -> JsonObject:
    body = await read_chat_body(request, CountRequest)
    response.headers.update(ignored_header(request, body))
    return {"input_tokens": await request.daemon.models.get(body.model).count(body.ours())}


async def _in_anthropics_words(refusal: ContextError, model: Model, request: ChatRequest) -> ContextError:
    """Claude Code compacts its conversation on these words alone, and exits on any others."""
    if isinstance(refusal, CountedContextError):
        tokens, window = refusal.tokens, refusal.window
    else:
        tokens, window = await model.count(request), (await model.info()).context
    # The prompt was refused, so the true limit is below its length, whatever the config says.
    most = min(window, tokens - 1)
    return ContextError(f"prompt is too long: {tokens} tokens > {most} maximum; shorten it, or raise `context`")


class _Message(Format):
    def __init__(self, model: str) -> None:
        self._head = {"id": f"msg_{secrets.token_hex(12)}", "type": "message", "role": "assistant", "model": model}
        self._index = -1
        self._open: str | None = None

    def whole(self, reply: Reply) -> JsonObject:
        said = reply.message
        blocks = [_block(True, said.reasoning)] if said.reasoning else []
        blocks += [_block(False, said.content)] if said.content else []
        return self._head | {"content": [*blocks, *map(_use, said.calls)], "usage": _usage(reply.usage)} | _stop(reply)

    def opening(self) -> str:
        empty: JsonObject = {"content": [], "stop_reason": None, "stop_sequence": None, "usage": _usage(Usage())}
        return named_event("message_start", message=self._head | empty)

    def text(self, delta: TextDelta) -> str:
        kind = (block := _block(delta.reasoning, ""))["type"]
        return (self._begin(block) if kind != self._open else "") + self._delta(kind, **{kind: delta.text})

    def ending(self, reply: Reply) -> str:
        events = ""
        for call in reply.message.calls:
            events += self._begin(_use(call) | {"input": {}})
            events += self._delta("input_json", partial_json=json.dumps(call.arguments, ensure_ascii=False))
        events += self._close() + named_event("message_delta", delta=_stop(reply), usage=_usage(reply.usage))
        return events + named_event("message_stop")

    def failure(self, error: ApplianceError) -> str:
        return named_event("error", **anthropic_error(error, error.http_status))

    def _begin(self, block: JsonObject) -> str:
        closing = self._close()
        self._index, self._open = self._index + 1, block["type"]
        return closing + named_event("content_block_start", index=self._index, content_block=block)

    def _delta(self, kind: str, **fields: str) -> str:
        return named_event("content_block_delta", index=self._index, delta={"type": f"{kind}_delta"} | fields)

    def _close(self) -> str:
        return named_event("content_block_stop", index=self._index) if self._open else ""


def _block(reasoning: bool, text: str) -> JsonObject:
    return {"type": "thinking", "thinking": text, "signature": ""} if reasoning else {"type": "text", "text": text}


def _use(call: ToolCall) -> JsonObject:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}


def _stop(reply: Reply) -> JsonObject:
    sequence = reply.stopped_by if reply.finish == "stop" else None
    return {"stop_reason": "stop_sequence" if sequence else _STOP[reply.finish], "stop_sequence": sequence}


def _usage(usage: Usage) -> JsonObject:
    """Here the cached tokens are counted beside the others, and not among them."""
    return {
        "input_tokens": usage.prompt_tokens - usage.cached_tokens,
        "cache_read_input_tokens": usage.cached_tokens,
        "cache_creation_input_tokens": 0,
        "output_tokens": usage.completion_tokens,
    }
