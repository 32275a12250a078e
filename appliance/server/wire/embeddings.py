"""`/v1/embeddings`, in OpenAI's wire format."""

import base64
from array import array
from typing import Annotated, Literal

from fastapi import APIRouter, Request
from pydantic import Field

from appliance.core.errors import ContextError, ModelError, UsageError
from appliance.core.value import JsonObject, Value
from appliance.knowledge.embedding.embedder import Embedder
from appliance.server.bodies import read_body, takes
from appliance.server.guard import caller

_Text = Annotated[str, Field(min_length=1)]


class EmbeddingRequest(Value):
    input: _Text | Annotated[list[_Text], Field(min_length=1, max_length=2048)]
    model: str | None = None
    encoding_format: Literal["float", "base64"] | None = None
    dimensions: int | None = None
    input_type: Literal["query", "passage"] = "passage"
    truncate: bool = False
    user: str | None = None


def embedding_routes(embedder: Embedder) -> APIRouter:
    router = APIRouter(prefix="/v1")

    @router.post("/embeddings", openapi_extra=takes(EmbeddingRequest))
    async def embeddings(request: Request) -> JsonObject:
        caller(request).require("chat", "embedding")
        body, encoder = await read_body(request, EmbeddingRequest), embedder.encoder
        if encoder is None:
            raise ModelError(embedder.shortfall)
        prefix = encoder.query_prefix if body.input_type == "query" else encoder.passage_prefix
        texts = [body.input] if isinstance(body.input, str) else body.input
        vectors, tokens = await embedder.embed([prefix + text for text in texts])
        if not body.truncate and (most := max(tokens)) > encoder.window:
            raise ContextError(
                f"input {tokens.index(most)} has at least {most} tokens, and {encoder.name} takes {encoder.window}; "
                "split it, or send `truncate: true`"
            )
        if body.dimensions not in (None, size := len(array("f", vectors[0]))):
            raise UsageError(f"`dimensions`: {encoder.name} gives {size}, and no other number")
        packed = body.encoding_format == "base64"
        shown = [base64.b64encode(vector).decode() if packed else array("f", vector).tolist() for vector in vectors]
        spent = sum(min(count, encoder.window) for count in tokens)
        return {
            "object": "list",
            "model": encoder.name,
            "data": [{"object": "embedding", "index": at, "embedding": vector} for at, vector in enumerate(shown)],
            "usage": {"prompt_tokens": spent, "total_tokens": spent},
        }

    return router
