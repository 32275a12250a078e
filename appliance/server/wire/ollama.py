"""`/api/*`, for the apps that were made for Ollama."""

import hashlib
import json
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

from fastapi import Response
from fastapi.responses import JSONResponse

from appliance.core.chat import Message, Reply, TextDelta
from appliance.core.errors import ApplianceError
from appliance.core.value import JsonObject
from appliance.server.bodies import read_body, takes
from appliance.server.failures import ollama_error
from appliance.server.routing import ApiRequest, new_router
from appliance.server.wire.agents import PREFIX
from appliance.server.wire.embeddings import embed
from appliance.server.wire.exchange import Format, answer, read_chat_body, window_of, windows
from appliance.server.wire.ignored import ignored_header
from appliance.server.wire.ollama_request import (
    OllamaChatRequest,
    OllamaEmbeddingsRequest,
    OllamaEmbedRequest,
    OllamaGenerateRequest,
    OllamaShowRequest,
)
from appliance.server.wire.parts import Body

router = new_router("/api")

_API_VERSION = "0.12.11"
"""Apps choose features by Ollama's version, so this is the release whose API is followed."""
_FAMILY = "appliance"
_DETAILS = {
    "parent_model": "",
    "format": "",
    "family": _FAMILY,
    "families": [_FAMILY],
    "parameter_size": "",
    "quantization_level": "",
}
_NANOSECONDS = 10**9


def _nothing_asked(request: ApiRequest, body: Body, shape: Callable[[Message], JsonObject]) -> Response:
    """Apps send such a request to load a model. Here a model loads when it is first used."""
    name = body.model or request.daemon.models.default or ""
    window_of(request, name)
    done = {"model": name, "created_at": _time(time.time()), "done": True, "done_reason": "load"}
    return JSONResponse(done | shape(Message(role="assistant")), headers=ignored_header(request, body))


@router.get("/version")
async def version() -> JsonObject:
    return {"version": _API_VERSION}


@router.get("/tags")
async def tags(request: ApiRequest) -> JsonObject:
    started = {"modified_at": _time(request.daemon.started)}
    return {"models": [_described(name, window) | started for name, window in windows(request).items()]}


@router.get("/ps")
async def loaded(request: ApiRequest) -> JsonObject:
    known = windows(request)
    names = [model.name for model in request.daemon.models.statuses() if model.loaded and model.name in known]
    return {"models": [_described(name, known[name]) | {"size_vram": 0} for name in names]}


@router.post("/show", openapi_extra=takes(OllamaShowRequest))
async def show(request: ApiRequest) -> JsonObject:
    body = await read_body(request, OllamaShowRequest)
    name = body.model or body.name
    window = window_of(request, name)
    # Every model takes these, if need be by a prompt or by OCR, so nothing has to be loaded to tell.
    capabilities = ["completion", "vision", "thinking"]
    if not name.startswith(PREFIX):
        capabilities.append("tools")
    return {
        "modelfile": "",
        "template": "",
        "parameters": f"num_ctx {window}" if window else "",
        "details": _DETAILS,
        "model_info": {"general.architecture": _FAMILY, f"{_FAMILY}.context_length": window},
        "capabilities": capabilities,
        "modified_at": _time(request.daemon.started),
    }


@router.post("/chat", openapi_extra=takes(OllamaChatRequest))
async def chat(request: ApiRequest) -> Response:
    body = await read_chat_body(request, OllamaChatRequest)
    if not body.messages:
        return _nothing_asked(request, body, _as_message)
    return await answer(request, body, body.ours(), partial(_Lines, _as_message))


@router.post("/generate", openapi_extra=takes(OllamaGenerateRequest))
async def generate(request: ApiRequest) -> Response:
    body = await read_chat_body(request, OllamaGenerateRequest)
    if not (body.prompt or body.suffix or body.images):
        return _nothing_asked(request, body, _as_response)
    return await answer(request, body, body.ours(), partial(_Lines, _as_response))


@router.post("/embed", openapi_extra=takes(OllamaEmbedRequest))
async def embed_several(request: ApiRequest, response: Response) -> JsonObject:
    body = await read_body(request, OllamaEmbedRequest)
    response.headers.update(ignored_header(request, body))
    found = await embed(request.library.embedder, body)
    return {"model": found.model, "embeddings": found.as_numbers(), "prompt_eval_count": found.tokens}


@router.post("/embeddings", openapi_extra=takes(OllamaEmbeddingsRequest))
async def embed_one(request: ApiRequest, response: Response) -> JsonObject:
    body = await read_body(request, OllamaEmbeddingsRequest)
    response.headers.update(ignored_header(request, body))
    return {
        "embedding": (await embed(request.library.embedder, OllamaEmbedRequest(input=[body.prompt]))).as_numbers()[0]
    }


class _Lines(Format):
    """A reply as one object, or as a line of JSON for each piece."""

    stream_type = "application/x-ndjson"

    def __init__(self, shape: Callable[[Message], JsonObject], model: str) -> None:
        self._shape, self._model = shape, model
        self._began = time.monotonic()
        self._first_text: float | None = None

    def whole(self, reply: Reply) -> JsonObject:
        return self._object(reply.message) | self._done(reply)

    def text(self, delta: TextDelta) -> str:
        self._first_text = self._first_text or time.monotonic()
        if delta.reasoning:
            return _line(self._object(Message(role="assistant", reasoning=delta.text)))
        return _line(self._object(Message(role="assistant", content=delta.text)))

    def ending(self, reply: Reply) -> str:
        last = _line(self._object(Message(role="assistant")) | self._done(reply))
        if reply.message.calls:
            return _line(self._object(Message(role="assistant", calls=reply.message.calls))) + last
        return last

    def failure(self, error: ApplianceError) -> str:
        return _line(ollama_error(error))

    def _object(self, said: Message) -> JsonObject:
        return {"model": self._model, "created_at": _time(time.time()), "done": False} | self._shape(said)

    def _done(self, reply: Reply) -> JsonObject:
        total = time.monotonic() - self._began
        reading = self._first_text - self._began if self._first_text else 0
        writing = total - reading
        # Apps divide by the time spent writing, which the engine gives as 0 if a grammar dictated every token.
        if reply.effort and reply.effort.generation_seconds:
            reading, writing = reply.effort.prompt_seconds, reply.effort.generation_seconds
        done: JsonObject = {
            "done": True,
            "done_reason": "length" if reply.finish == "length" else "stop",
            "total_duration": round(total * _NANOSECONDS),
            "load_duration": 0,
            "prompt_eval_count": reply.usage.prompt_tokens,
            "prompt_eval_duration": round(reading * _NANOSECONDS),
            "eval_count": reply.usage.completion_tokens,
            "eval_duration": round(writing * _NANOSECONDS),
        }
        if reply.logprobs is not None:
            done["logprobs"] = [token.model_dump() for token in reply.logprobs]
        if reply.malformed:
            done["malformed"] = reply.malformed
        return done


def _as_message(said: Message) -> JsonObject:
    message: JsonObject = {"role": "assistant", "content": said.content}
    if said.reasoning:
        message["thinking"] = said.reasoning
    if said.calls:
        message["tool_calls"] = [
            {"id": call.id, "function": {"index": index, "name": call.name, "arguments": call.arguments}}
            for index, call in enumerate(said.calls)
        ]
    return {"message": message}


def _as_response(said: Message) -> JsonObject:
    return {"response": said.content, "thinking": said.reasoning} if said.reasoning else {"response": said.content}


def _described(name: str, window: int | None) -> JsonObject:
    """Apps tell models apart by their digests, so each gets that of its name."""
    digest = hashlib.sha256(name.encode()).hexdigest()
    return {"name": name, "model": name, "digest": digest, "size": 0, "details": _DETAILS, "context_length": window}


def _line(fields: JsonObject) -> str:
    return json.dumps(fields) + "\n"


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")
