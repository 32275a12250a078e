"""`/v1/responses`."""

import itertools
import secrets
import time
from collections.abc import Callable
from functools import partial

from fastapi import Response

from appliance.core.chat import Reply, TextDelta
from appliance.core.errors import ApplianceError, ContextError
from appliance.core.value import JsonObject
from appliance.server.bodies import takes
from appliance.server.daemon import Daemon
from appliance.server.routing import ApiRequest, new_router
from appliance.server.wire.exchange import Format, answer, named_event, read_chat_body
from appliance.server.wire.response_request import ResponseRequest
from appliance.server.wire.response_tools import FlatTools
from appliance.server.wire.stored_responses import StoredResponses

router = new_router("/v1")

_ECHOED = {
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "temperature",
    "top_p",
    "max_output_tokens",
    "previous_response_id",
    "store",
}


def _stored(_: Daemon) -> StoredResponses:
    return StoredResponses()


@router.post("/responses", openapi_extra=takes(ResponseRequest))
async def respond(request: ApiRequest) -> Response:
    key, stored, body = request.key, request.daemon.keeps(_stored), await read_chat_body(request, ResponseRequest)
    conversation, tools = stored.conversation(key, body), FlatTools(body.tools)
    writer = partial(_Response, body, tools, partial(stored.keep, key, conversation))
    return await answer(request, body, body.ours(conversation, tools), writer)


@router.get("/responses/{response_id}")
async def show_response(request: ApiRequest, response_id: str) -> JsonObject:
    return request.daemon.keeps(_stored).response(request.key, response_id)


@router.delete("/responses/{response_id}")
async def delete_response(request: ApiRequest, response_id: str) -> JsonObject:
    request.daemon.keeps(_stored).delete(request.key, response_id)
    return {"id": response_id, "object": "response", "deleted": True}


class _Response(Format):
    def __init__(self, body: ResponseRequest, tools: FlatTools, keep: Callable[[JsonObject], None], model: str) -> None:
        self._tools, self._keep = tools, keep
        self._head = body.model_dump(include=_ECHOED) | {
            "id": f"resp_{secrets.token_hex(12)}",
            "object": "response",
            "created_at": int(time.time()),
            "model": model,
            "instructions": body.instructions or None,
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
        return self._finished(reply, [*output, *map(self._tools.output_item, said.calls)])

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
        for call in reply.message.calls:
            events += self._call_events(self._tools.output_item(call))
        response = self._finished(reply, self._done)
        return events + self._event(response["status"], response=response)

    def failure(self, error: ApplianceError) -> str:
        problem = {"code": error.code if isinstance(error, ContextError) else "server_error", "message": str(error)}
        return self._event("failed", response=self._head | {"status": "failed", "output": self._done, "error": problem})

    def _finished(self, reply: Reply, output: list[JsonObject]) -> JsonObject:
        usage, cut = reply.usage, reply.finish == "length"
        response = self._head | {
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
        if response["store"]:
            self._keep(response)
        return response

    def _call_events(self, call: JsonObject) -> str:
        field = "input" if call["type"] == "custom_tool_call" else "arguments"
        kind, place = f"{call['type']}_{field}", {"item_id": call["id"], "output_index": len(self._done)}
        events = self._added(call | {field: ""})
        events += self._event(f"{kind}.delta", **place, delta=call[field])
        events += self._event(f"{kind}.done", **place, name=call["name"], **{field: call[field]})
        return events + self._completed(call)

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
