"""`/v1/search`, `/v1/index` and `/v1/documents`."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic import Field

from appliance.core.config.home import Home
from appliance.core.config.knowledge import CollectionConfig
from appliance.core.errors import NotFoundError, UsageError
from appliance.core.events import Log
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
from appliance.knowledge.library import Library
from appliance.server.bodies import read_body, takes
from appliance.server.guard import rights_of
from appliance.server.runs import may_see


class NewCollection(CollectionConfig):
    name: str
    papers: bool = False
    """Add the usual fields of bills and letters."""


class SyncRequest(Value):
    collections: tuple[str, ...] | None = Field(None, max_length=1000)


def knowledge_routes(home: Home, library: Library, log: Log) -> APIRouter:
    router = APIRouter(prefix="/v1")

    def given(request: Request, asked: Sequence[str] | None) -> tuple[str, ...] | None:
        return rights_of(request).collections(asked, library.names)

    @router.post("/search", openapi_extra=takes(SearchRequest))
    async def search(request: Request) -> Found:
        body = await read_body(request, SearchRequest)
        if body.runs:
            return await library.search_runs(log, body, may_see(request))
        return await library.search(body.model_copy(update={"collections": given(request, body.collections)}))

    @router.get("/documents/{collection}")
    async def document(request: Request, collection: str, path: str) -> dict[str, str]:
        """The text of an indexed file, as it is now."""
        rights_of(request).require("collections", collection)
        if (text := await library.text_now(collection, path)) is None:
            raise NotFoundError(f"{path[:200]!r} is not in the collection {collection[:80]!r}, or cannot be read")
        return {"collection": collection, "source": path, "text": text}

    @router.get("/index")
    async def status(
        request: Request,
        collection: Annotated[list[str] | None, Query()] = None,
        wait: Annotated[float, Query(ge=0, le=60)] = 0,
    ) -> IndexStatus:
        names = given(request, collection)
        await library.settled(names, wait)
        return await library.status(names)

    @router.post("/index/sync", openapi_extra=takes(SyncRequest))
    async def sync(request: Request) -> IndexStatus:
        names = given(request, (await read_body(request, SyncRequest)).collections)
        library.rescan(names)
        return await library.status(names)

    @router.post("/index/query", openapi_extra=takes(QueryRequest))
    async def query(request: Request) -> QueryResult:
        return await library.query((await read_body(request, QueryRequest)).sql, given(request, None))

    @router.get("/index/{name}/fields")
    async def fields(request: Request, name: str, source: str | None = None) -> dict[str, list[FieldValue]]:
        rights_of(request).require("collections", name)
        return {"values": await library.values(name, source)}

    @router.post("/index/{name}/fields", openapi_extra=takes(CorrectionRequest))
    async def correct(request: Request, name: str) -> dict[str, list[FieldValue]]:
        return {"values": await library.correct(name, await read_body(request, CorrectionRequest))}

    @router.post("/index", openapi_extra=takes(NewCollection))
    async def add(request: Request) -> IndexStatus:
        body = await read_body(request, NewCollection)
        if not Path(body.path).is_absolute():
            raise UsageError(f"give the folder's full path on the box, not {body.path}")
        wanted = CollectionConfig(**body.model_dump(exclude={"name", "papers"}))
        if body.papers:
            own = library.collection(body.name).wanted.fields if body.name in library.names else {}
            wanted = wanted.model_copy(update={"fields": paper_fields() | own | wanted.fields})
        await library.check(wanted)
        await asyncio.to_thread(config_file.add_collection, home, body.name, wanted)
        await library.add(body.name, (await asyncio.to_thread(config_file.load, home)).collections[body.name])
        return await library.status([body.name])

    @router.delete("/index/{name}")
    async def remove(request: Request, name: str) -> IndexStatus:
        await library.status([name])
        await asyncio.to_thread(config_file.remove_collection, home, name)
        await library.remove(name)
        return await library.status()

    return router
