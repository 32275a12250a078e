"""`/v1/embeddings` in OpenAI's format, and `/v1/rerank` in the one that Cohere, Jina and llama-server share."""

import base64
import math
from array import array
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from fastapi import Response
from pydantic import BeforeValidator, Field

from appliance.core.errors import ContextError, ModelError, UsageError
from appliance.core.value import JsonObject
from appliance.knowledge.embedding.embedder import Embedder
from appliance.server.bodies import read_body, takes
from appliance.server.routing import ApiRequest, new_router
from appliance.server.wire.ignored import ignored_header
from appliance.server.wire.parts import Options, Texts

router = new_router("/v1")

_MOST_TEXTS = 2048
_MOST_CHARACTERS = 50_000
"""Of a text that is embedded in pieces. Apps count on OpenAI's 8,192 tokens, which are fewer."""
_CHARACTERS_PER_TOKEN = 4
_MOST_DOCUMENTS = 1000
_RERANKED_TOGETHER = 16
"""Searches share the worker, and wait for the batch in hand."""
_RERANKED_CHARACTERS = 32_000
"""More than any reranker's window takes."""


class EmbeddingOptions(Options):
    without_effect: ClassVar = ("user", "keep_alive")

    input: Annotated[Texts, Field(min_length=1, max_length=_MOST_TEXTS)]
    model: str | None = None
    dimensions: int | None = None
    input_type: Literal["query", "passage"] = "passage"
    truncate: bool | None = None


class EmbeddingRequest(EmbeddingOptions):
    encoding_format: Literal["float", "base64"] = "float"


def _text_of(document: Any) -> Any:
    return document.get("text") if isinstance(document, dict) else document


class RerankRequest(Options):
    query: str = Field(min_length=1)
    documents: list[Annotated[str, BeforeValidator(_text_of)]] = Field(max_length=_MOST_DOCUMENTS)
    model: str | None = None
    top_n: int | None = Field(None, ge=1)
    top_k: int | None = Field(None, ge=1)
    return_documents: bool = False


@dataclass(frozen=True)
class Embedded:
    model: str
    vectors: list[bytes]
    """Each as float32."""
    tokens: int

    def as_numbers(self) -> list[list[float]]:
        return [array("f", vector).tolist() for vector in self.vectors]


async def embed(embedder: Embedder, body: EmbeddingOptions) -> Embedded:
    if "" in body.input:
        raise UsageError(f"input {body.input.index('')} is empty")
    if (encoder := embedder.encoder) is None:
        raise ModelError(embedder.shortfall)
    prefix = encoder.query_prefix if body.input_type == "query" else encoder.passage_prefix
    vectors, tokens = await embedder.embed([prefix + text for text in body.input])
    for index, count in enumerate(tokens):
        if count <= encoder.window or body.truncate:
            tokens[index] = min(count, encoder.window)
        elif body.truncate is None and len(body.input[index]) <= _MOST_CHARACTERS:
            vectors[index], tokens[index] = await _in_pieces(embedder, prefix, body.input[index], encoder.window)
        else:
            raise ContextError(
                f"input {index} has at least {count} tokens, and {encoder.name} takes {encoder.window}; "
                "split it, or send `truncate: true`"
            )
    if body.dimensions not in (None, size := len(array("f", vectors[0]))):
        raise UsageError(f"`dimensions`: {encoder.name} gives {size}, and no other number")
    return Embedded(encoder.name, vectors, sum(tokens))


async def _in_pieces(embedder: Embedder, prefix: str, text: str, window: int) -> tuple[bytes, int]:
    """The mean of its pieces' vectors, and their tokens."""
    count = max(2, math.ceil(len(text) / (window * _CHARACTERS_PER_TOKEN)))
    while True:
        size = math.ceil(len(text) / count)
        vectors, tokens = await embedder.embed([prefix + text[at : at + size] for at in range(0, len(text), size)])
        # Few scripts take over four tokens for a character, so in smaller pieces only the prefix would be too long.
        if max(tokens) <= window or size <= window // 8:
            break
        count *= 2
    summed = [sum(column) for column in zip(*(array("f", vector) for vector in vectors), strict=True)]
    length = math.hypot(*summed) or 1
    return array("f", (value / length for value in summed)).tobytes(), sum(tokens)


@router.post("/embeddings", openapi_extra=takes(EmbeddingRequest))
async def embeddings(request: ApiRequest, response: Response) -> JsonObject:
    body = await read_body(request, EmbeddingRequest)
    response.headers.update(ignored_header(request, body))
    found = await embed(request.library.embedder, body)
    packed = body.encoding_format == "base64"
    shown = [base64.b64encode(vector).decode() for vector in found.vectors] if packed else found.as_numbers()
    return {
        "object": "list",
        "model": found.model,
        "data": [{"object": "embedding", "index": at, "embedding": vector} for at, vector in enumerate(shown)],
        "usage": {"prompt_tokens": found.tokens, "total_tokens": found.tokens},
    }


@router.post("/rerank", openapi_extra=takes(RerankRequest))
async def rerank(request: ApiRequest, response: Response) -> JsonObject:
    body = await read_body(request, RerankRequest)
    response.headers.update(ignored_header(request, body))
    scores = await _scores(request.library.embedder, body.query, body.documents)
    results: list[JsonObject] = []
    for index in sorted(range(len(scores)), key=lambda index: -scores[index])[: body.top_n or body.top_k]:
        results.append({"index": index, "relevance_score": scores[index]})
        if body.return_documents:
            results[-1]["document"] = {"text": body.documents[index]}
    # Clients made for Voyage read the same list as `data`.
    return {"object": "list", "model": body.model, "results": results, "data": results}


async def _scores(embedder: Embedder, query: str, documents: list[str]) -> list[float]:
    if not embedder.reranks:
        raise ModelError("the box has no reranker; set `embedding.reranker`, and fetch it with `appliance models pull`")
    scores: list[float] = []
    for start in range(0, len(documents), _RERANKED_TOGETHER):
        texts = [text[:_RERANKED_CHARACTERS] for text in documents[start : start + _RERANKED_TOGETHER]]
        scores += await embedder.ask("rerank", query=query, texts=texts)
    return scores
