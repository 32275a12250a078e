"""`/v1/search`, `/v1/index` and `/v1/documents`."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from fastapi import Query
from pydantic import Field

from appliance.core.config.knowledge import CollectionConfig
from appliance.core.errors import NotFoundError, UsageError
from appliance.core.knowledge import (
    CorrectionRequest,
    FieldValue,
    Found,
    IndexStatus,
    QueryRequest,
    QueryResult,
    SearchRequest,
)
from appliance.core.value import Value
from appliance.fields.asking import paper_fields
from appliance.inference.catalog import config_file
from appliance.server.bodies import read_body, takes
from appliance.server.routing import ApiRequest, new_router

router = new_router("/v1")


class NewCollection(CollectionConfig):
    name: str
    papers: bool = False
    """Add the usual fields of bills and letters."""


class SyncRequest(Value):
    collections: tuple[str, ...] | None = Field(None, max_length=1000)


def _given(request: ApiRequest, asked: Sequence[str] | None) -> tuple[str, ...] | None:
    return request.rights.collections(asked, request.library.names)


@router.post("/search", openapi_extra=takes(SearchRequest))
async def search(request: ApiRequest) -> Found:
    body = await read_body(request, SearchRequest)
    if body.runs:
        return await request.library.search_runs(request.runs.log, body, request.may_see)
    return await request.library.search(body.model_copy(update={"collections": _given(request, body.collections)}))


@router.get("/documents/{collection}")
async def document(request: ApiRequest, collection: str, path: str) -> dict[str, str]:
    """The text of an indexed file, as it is now."""
    request.rights.require("collections", collection)
    if (text := await request.library.text_now(collection, path)) is None:
        raise NotFoundError(f"{path[:200]!r} is not in the collection {collection[:80]!r}, or cannot be read")
    return {"collection": collection, "source": path, "text": text}


@router.get("/index")
async def status(
    request: ApiRequest,
    collection: Annotated[list[str] | None, Query()] = None,
    wait: Annotated[float, Query(ge=0, le=60)] = 0,
) -> IndexStatus:
    names = _given(request, collection)
    await request.library.settled(names, wait)
    return await request.library.status(names)


@router.post("/index/sync", openapi_extra=takes(SyncRequest))
async def sync(request: ApiRequest) -> IndexStatus:
    names = _given(request, (await read_body(request, SyncRequest)).collections)
    request.library.rescan(names)
    return await request.library.status(names)


@router.post("/index/query", openapi_extra=takes(QueryRequest))
async def query(request: ApiRequest) -> QueryResult:
    return await request.library.query((await read_body(request, QueryRequest)).sql, _given(request, None))


@router.get("/index/{name}/fields")
async def fields(request: ApiRequest, name: str, source: str | None = None) -> dict[str, list[FieldValue]]:
    request.rights.require("collections", name)
    return {"values": await request.library.values(name, source)}


@router.post("/index/{name}/fields", openapi_extra=takes(CorrectionRequest))
async def correct(request: ApiRequest, name: str) -> dict[str, list[FieldValue]]:
    return {"values": await request.library.correct(name, await read_body(request, CorrectionRequest))}


@router.post("/index", openapi_extra=takes(NewCollection))
async def add(request: ApiRequest) -> IndexStatus:
    body, library = await read_body(request, NewCollection), request.library
    if not Path(body.path).is_absolute():
        raise UsageError(f"give the folder's full path on the box, not {body.path}")
    wanted = CollectionConfig(**body.model_dump(exclude={"name", "papers"}))
    if body.papers:
        own = library.collection(body.name).wanted.fields if body.name in library.names else {}
        wanted = wanted.model_copy(update={"fields": paper_fields() | own | wanted.fields})
    await library.check(wanted)
    await asyncio.to_thread(config_file.add_collection, request.home, body.name, wanted)
    await library.add(body.name, (await asyncio.to_thread(config_file.load, request.home)).collections[body.name])
    return await library.status([body.name])


@router.delete("/index/{name}")
async def remove(request: ApiRequest, name: str) -> IndexStatus:
    await request.library.status([name])
    await asyncio.to_thread(config_file.remove_collection, request.home, name)
    await request.library.remove(name)
    return await request.library.status()
