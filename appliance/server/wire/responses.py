"""`/v1/responses`."""

import itertools
import secrets
import time
from functools import partial

from fastapi import APIRouter, Request, Response

from appliance.core.chat import Reply, TextDelta, ToolCall
from appliance.core.errors import ApplianceError
from appliance.core.formats.openai import wire_call
from appliance.core.value import JsonObject
from appliance.server.bodies import read_body, takes
from appliance.server.wire.exchange import Exchange, named_event
from appliance.server.wire.response_request import ResponseRequest

_ECHOED = {"tools", "tool_choice", "parallel_tool_calls", "temperature", "top_p", "max_output_tokens"}


def response_routes(exchange: Exchange) -> APIRouter:
    router = APIRouter(prefix="/v1")

    @router.post("/responses", openapi_extra=takes(ResponseRequest))
    async def respond(request: Request) -> Response:
        body = await read_body(request, ResponseRequest)
        return await exchange.answer(request, body.model, body.ours(), body.stream, partial(_Response, body))

    return router


class _Response:
    def __init__(self, body: ResponseRequest, model: str) -> None:
        self._head = body.model_dump(include=_ECHOED) | {
            "id": f"resp_{secrets.token_hex(12)}",
            "object": "response",
            "created_at": int(time.time()),
            "model": model,
            "instructions": body.instructions or None,
            "store": False,
            "error": None,
            "incomplete_details": None,
        }
        self._numbers = itertools.count()
        self._done: list[JsonObject] = []
        self._open: JsonObject | None = None
        self._texts: list[str] = []

    def whole(self, reply: Reply) -> JsonObject:
        said = reply.message
        output = [_item(True, said.reasoning)] if said.reasoning else []
        output += [_item(False, said.content, reply)] if said.content or not said.calls else []
        return self._finished(reply, [*output, *map(_call, said.calls)])

    def opening(self) -> str:
        begun = self._head | {"status": "in_progress", "output": []}
        return self._event("created", response=begun) + self._event("in_progress", response=begun)

    def text(self, delta: TextDelta) -> str:
        events = ""
        if self._open is None or (self._open["type"] == "reasoning") != delta.reasoning:
            events += self._close()
            item = self._open = _item(delta.reasoning, "")
            events += self._added(item | {"content": []})
            events += self._within("content_part.added", part=item["content"][0])
        self._texts.append(delta.text)
        return events + self._within(f"{self._open['content'][0]['type']}.delta", delta=delta.text, logprobs=[])

    def ending(self, reply: Reply) -> str:
        events = self._close(reply)
        for call in map(_call, reply.message.calls):
            place = {"item_id": call["id"], "output_index": len(self._done)}
            events += self._added(call | {"arguments": ""})
            events += self._event("function_call_arguments.delta", **place, delta=call["arguments"])
            events += self._event(
                "function_call_arguments.done", **place, name=call["name"], arguments=call["arguments"]
            )
            events += self._completed(call)
        response = self._finished(reply, self._done)
        return events + self._event(response["status"], response=response)

    def failure(self, error: ApplianceError) -> str:
        problem = {"code": "server_error", "message": str(error)}
        return self._event("failed", response=self._head | {"status": "failed", "output": self._done, "error": problem})

    def _finished(self, reply: Reply, output: list[JsonObject]) -> JsonObject:
        usage, cut = reply.usage, reply.finish == "length"
        return self._head | {
            "status": "incomplete" if cut else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
            "output": output,
            "usage": {
                "input_tokens": usage.prompt_tokens,
                "input_tokens_details": {"cached_tokens": usage.cached_tokens},
                "output_tokens": usage.completion_tokens,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": usage.prompt_tokens + usage.completion_tokens,
            },
        }

    def _close(self, reply: Reply | None = None) -> str:
        if self._open is None:
            return ""
        item = _item(self._open["type"] == "reasoning", "".join(self._texts), reply) | {"id": self._open["id"]}
        part = item["content"][0]
        events = self._within(f"{part['type']}.done", text=part["text"], logprobs=part.get("logprobs", []))
        events += self._within("content_part.done", part=part)
        self._open, self._texts = None, []
        return events + self._completed(item)

    def _added(self, item: JsonObject) -> str:
        return self._event("output_item.added", output_index=len(self._done), item=item | {"status": "in_progress"})

    def _completed(self, item: JsonObject) -> str:
        self._done.append(item)
        return self._event("output_item.done", output_index=len(self._done) - 1, item=item)

    def _within(self, kind: str, **fields: object) -> str:
        assert self._open
        return self._event(kind, item_id=self._open["id"], output_index=len(self._done), content_index=0, **fields)

    def _event(self, kind: str, **fields: object) -> str:
        return named_event(f"response.{kind}", sequence_number=next(self._numbers), **fields)


def _item(reasoning: bool, text: str, reply: Reply | None = None) -> JsonObject:
    name = secrets.token_hex(12)
    if reasoning:
        content = [{"type": "reasoning_text", "text": text}]
        return {"id": f"rs_{name}", "type": "reasoning", "status": "completed", "summary": [], "content": content}
    logprobs = [token.model_dump() for token in (reply and reply.logprobs) or ()]
    part = {"type": "output_text", "text": text, "annotations": [], "logprobs": logprobs}
    return {"id": f"msg_{name}", "type": "message", "status": "completed", "role": "assistant", "content": [part]}


def _call(call: ToolCall) -> JsonObject:
    named = {"id": f"fc_{secrets.token_hex(12)}", "type": "function_call", "status": "completed", "call_id": call.id}
    return named | dict(wire_call(call)["function"])
