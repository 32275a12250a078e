"""`/v1/models` and `/v1/chat/completions`."""

import json
import secrets
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from appliance.core.chat import ModelStatus, Piece, Reply, TextDelta
from appliance.core.errors import ApplianceError, ModelError
from appliance.core.openai import wire_call, wire_usage
from appliance.core.value import JsonObject
from appliance.inference.models import ModelSet
from appliance.server.chat_request import CompletionRequest
from appliance.server.guard import caller, error_body, read_body
from appliance.server.streams import EventStream, while_connected

_FINISH = {"stop": "stop", "calls": "tool_calls", "length": "length"}
_RECHECK_KEY_SECONDS = 0.5


def chat_routes(models: ModelSet) -> APIRouter:
    router = APIRouter(prefix="/v1")

    @router.get("/models")
    async def list_models(request: Request) -> JsonObject:
        caller(request).require("chat", "listing models")
        return {"object": "list", "data": [_described(model) for model in models.statuses()]}

    @router.get("/models/{name:path}")
    async def show_model(request: Request, name: str) -> JsonObject:
        caller(request).require("chat", "listing models")
        return _described(models.get(name).status())

    @router.post("/chat/completions")
    async def complete(request: Request) -> Response:
        caller(request).require("chat", "chatting")
        body = await read_body(request, CompletionRequest)
        pieces = models.get(body.model).generate(body.ours())
        head = {
            "id": f"chatcmpl-{secrets.token_hex(12)}",
            "created": int(time.time()),
            "model": body.model or models.default,
        }
        if not body.stream:
            return JSONResponse(_whole(head, await while_connected(request, _reply(pieces))))
        # Refusals come before the first piece, so they still get their own status.
        await while_connected(request, anext(pieces))
        return EventStream(_chunks(request, head, pieces, body.stream_options.include_usage))

    return router


def _described(model: ModelStatus) -> JsonObject:
    return {"id": model.name, "object": "model", "created": 0, "owned_by": "appliance", "context": model.context}


async def _reply(pieces: AsyncGenerator[Piece, None]) -> Reply:
    async with aclosing(pieces):
        async for piece in pieces:
            if isinstance(piece, Reply):
                return piece
    raise ModelError("the model ended without a reply")


def _costs(reply: Reply) -> JsonObject:
    return {"usage": wire_usage(reply.usage)} | ({"timings": reply.effort.model_dump()} if reply.effort else {})


def _ending(reply: Reply) -> JsonObject:
    """OpenAI's format has no word for a call that had to be dropped, so that gets a field of its own."""
    return {"finish_reason": _FINISH[reply.finish]} | ({"malformed": reply.malformed} if reply.malformed else {})


def _whole(head: JsonObject, reply: Reply) -> JsonObject:
    said = reply.message
    message: JsonObject = {"role": "assistant", "content": said.content or (None if said.calls else "")}
    if said.calls:
        message["tool_calls"] = [wire_call(call) for call in said.calls]
    if said.reasoning:
        message["reasoning_content"] = said.reasoning
    choice = {"index": 0, "message": message, "logprobs": None} | _ending(reply)
    return head | {"object": "chat.completion", "choices": [choice]} | _costs(reply)


async def _chunks(
    request: Request, head: JsonObject, pieces: AsyncGenerator[Piece, None], include_usage: bool
) -> AsyncGenerator[str, None]:
    def event(**fields: object) -> str:
        return f"data: {json.dumps(head | {'object': 'chat.completion.chunk'} | fields)}\n\n"

    def chunk(delta: JsonObject, **ending: object) -> str:
        return event(choices=[{"index": 0, "delta": delta, "finish_reason": None} | ending])

    checked = time.monotonic()
    async with aclosing(pieces):
        yield chunk({"role": "assistant", "content": ""})
        try:
            async for piece in pieces:
                if time.monotonic() - checked > _RECHECK_KEY_SECONDS:
                    caller(request)
                    checked = time.monotonic()
                if isinstance(piece, TextDelta):
                    yield chunk({"reasoning_content" if piece.reasoning else "content": piece.text})
                elif isinstance(piece, Reply):
                    for index, call in enumerate(piece.message.calls):
                        yield chunk({"tool_calls": [{"index": index} | wire_call(call)]})
                    yield chunk({}, **_ending(piece))
                    if include_usage:
                        yield event(choices=[], **_costs(piece))
        except ApplianceError as error:
            yield f"data: {json.dumps(error_body(error))}\n\n"
    yield "data: [DONE]\n\n"
