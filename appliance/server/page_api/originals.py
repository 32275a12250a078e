"""A collection's files as they look: pages, marked places, tables and the file itself. And adding a photo."""

import asyncio
import hashlib
from typing import Annotated, TypeVar

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field, ValidationError

from appliance.core.config.home import Home
from appliance.core.documents import UnreadableError
from appliance.core.errors import UsageError
from appliance.core.value import Value
from appliance.documents.cache import Cache
from appliance.documents.kinds import kind_by_name, kind_of
from appliance.knowledge.library import Library
from appliance.server.bodies import chunks
from appliance.server.guard import rights_of
from appliance.server.page_api.marks import Mark, Word, marks

V = TypeVar("V", bound=Value)
Page = Annotated[int, Query(ge=1, le=100_000)]
Quote = Annotated[str, Query(max_length=1000)]

_PICTURES = "appliance.documents.page_picture"
_PICTURED = ("PDF", "picture")
_THUMBNAIL_SIDE, _PAGE_SIDE = 360, 1600
_SECONDS = 60
_DOWNLOAD = {"X-Content-Type-Options": "nosniff", "Content-Disposition": "attachment"}


class PagePicture(Value):
    jpeg: str = Field(pattern=r"^[\w+/=]+$")
    """In base64."""
    width: int
    height: int
    pages: int


class _Words(Value):
    words: list[Word]


class Marks(Value):
    marks: list[Mark]


class SheetColumn(Value):
    title: str
    numeric: bool
    unit: str | None
    sum: float | None


class Sheet(Value):
    name: str
    columns: list[SheetColumn]
    rows: list[list[str]]
    """As they are written. Of a long table, only the first."""
    values: list[list[float | str | None]]
    """The same rows, as `query_table` reads them."""
    total: int
    notes: list[str]


class Sheets(Value):
    sheets: list[Sheet]


class Added(Value):
    source: str


def original_routes(home: Home, library: Library) -> APIRouter:
    router, cache = APIRouter(prefix="/v1/index/{name}"), Cache(home.document_cache)

    async def content_of(request: Request, name: str, path: str) -> bytes:
        rights_of(request).require("collections", name)
        return await library.collection(name).content(path)

    async def made(kind: type[V], module: str, arguments: list[str], content: bytes) -> V:
        """By a program in the reader's sandbox, or from the cache."""
        digest = await asyncio.to_thread(lambda: hashlib.sha256(content).hexdigest())
        key = hashlib.sha256(f"{module} {arguments} {digest}".encode()).hexdigest()
        if known := await asyncio.to_thread(cache.get, key):
            return kind.model_validate_json(known)
        outcome = await library.reader.run(module, arguments, content, _SECONDS)
        try:
            answer = kind.model_validate_json(outcome.stdout)
        except ValidationError:
            cause = outcome.last_error_line[:300]
            raise UnreadableError(
                "unreadable", f"it passed the limit on {outcome.limit}" if outcome.limit else cause
            ) from None
        await asyncio.to_thread(cache.put, key, outcome.stdout)
        return answer

    @router.get("/picture")
    async def picture(request: Request, name: str, path: str, page: Page = 1, small: bool = False) -> PagePicture:
        """One page of a PDF, a scan or a photo."""
        content = await content_of(request, name, path)
        side = _THUMBNAIL_SIDE if small else _PAGE_SIDE
        return await made(PagePicture, _PICTURES, ["picture", _pictured(path, content), str(page), str(side)], content)

    @router.get("/marks")
    async def marked(
        request: Request, name: str, path: str, page: Page = 1, quote: Quote = "", value: Quote = ""
    ) -> Marks:
        """Where the quote stands on that page or, with `value`, where that stands in the quote."""
        content = await content_of(request, name, path)
        found = await made(_Words, _PICTURES, ["words", _pictured(path, content), str(page), str(_PAGE_SIDE)], content)
        return Marks(marks=await asyncio.to_thread(marks, found.words, quote, value))

    @router.get("/sheets")
    async def sheets(request: Request, name: str, path: str) -> Sheets:
        return await made(Sheets, "appliance.tables.sheets_job", [], await content_of(request, name, path))

    @router.get("/file")
    async def file(request: Request, name: str, path: str, check: bool = False) -> Response:
        """With `check`, only whether it can be had."""
        content = await content_of(request, name, path)
        return Response(b"" if check else content, media_type="application/octet-stream", headers=_DOWNLOAD)

    @router.put("/file")
    async def add(request: Request, name: str, file_name: str, folder: str = "") -> Added:
        """The body is a photo or a PDF. It never replaces a file: a name that is taken gets a number."""
        collection, most = library.collection(name), library.reader.most_bytes
        refusal = f"the file is over the limit of {most >> 20} MB (index.file_mb)"
        content = b"".join([chunk async for chunk in chunks(request, most, refusal)])
        if kind_by_name(file_name) not in _PICTURED or kind_of("", content) not in _PICTURED:
            raise UsageError(f"{file_name[:80]!r} is neither a photo nor a PDF")
        return Added(source=await collection.add(folder, file_name, content))

    return router


def _pictured(path: str, content: bytes) -> str:
    if (kind := kind_of(path, content)) is None or kind not in _PICTURED:
        raise UsageError(f"{path[:200]!r} is neither a PDF nor a picture")
    return kind
