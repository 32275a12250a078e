"""A collection's files as they look: pages, marked places, tables and the file itself. And adding a photo."""

import asyncio
import hashlib
from typing import Annotated

from fastapi import Query, Response
from pydantic import Field, ValidationError

from appliance.core.documents import UnreadableError
from appliance.core.errors import UsageError
from appliance.core.value import Value
from appliance.documents.cache import Cache
from appliance.documents.kinds import PRINTED, kind_by_name, kind_of
from appliance.server.bodies import V, read_bytes
from appliance.server.daemon import Daemon
from appliance.server.health import VERSION
from appliance.server.page_api.marks import Mark, Word, marks
from appliance.server.routing import ApiRequest, new_router
from appliance.server.runs import DOWNLOAD

router = new_router("/v1/index/{name}")

Page = Annotated[int, Query(ge=1, le=100_000)]
Quote = Annotated[str, Query(max_length=1000)]

_PICTURES = "appliance.documents.page_picture"
_SHEETS = "appliance.tables.sheets_job"
_SCANNED = "This was read from a scan, so a figure may be misread."
_THUMBNAIL_SIDE, _PAGE_SIDE = 360, 1600
_SECONDS = 60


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


def _cache(daemon: Daemon) -> Cache:
    return Cache(daemon.runs.services.home.document_cache)


async def _content_of(request: ApiRequest, name: str, path: str) -> bytes:
    request.rights.require("collections", name)
    return await request.library.collection(name).content(path)


async def _made(request: ApiRequest, kind: type[V], content: bytes, module: str, *arguments: object) -> V:
    """By a program in the reader's sandbox, or from the cache."""
    cache, given = request.daemon.keeps(_cache), list(map(str, arguments))
    digest = await asyncio.to_thread(lambda: hashlib.sha256(content).hexdigest())
    key = hashlib.sha256(f"{VERSION} {module} {given} {digest}".encode()).hexdigest()
    if known := await asyncio.to_thread(cache.get, key):
        return kind.model_validate_json(known)
    outcome = await request.library.reader.run(module, given, content, _SECONDS)
    try:
        answer = kind.model_validate_json(outcome.stdout)
    except ValidationError:
        cause = f"it passed the limit on {outcome.limit}" if outcome.limit else outcome.last_error_line[:300]
        raise UnreadableError("unreadable", cause) from None
    await asyncio.to_thread(cache.put, key, outcome.stdout)
    return answer


@router.get("/picture")
async def picture(request: ApiRequest, name: str, path: str, page: Page = 1, small: bool = False) -> PagePicture:
    """One page of a PDF, a scan or a photo."""
    content = await _content_of(request, name, path)
    side = _THUMBNAIL_SIDE if small else _PAGE_SIDE
    return await _made(request, PagePicture, content, _PICTURES, "picture", _pictured(path, content), page, side)


@router.get("/marks")
async def marked(
    request: ApiRequest, name: str, path: str, page: Page = 1, quote: Quote = "", value: Quote = ""
) -> Marks:
    """Where the quote stands on that page or, with `value`, where that stands in the quote."""
    content = await _content_of(request, name, path)
    found = await _made(request, _Words, content, _PICTURES, "words", _pictured(path, content), page, _PAGE_SIDE)
    return Marks(marks=await asyncio.to_thread(marks, found.words, quote, value))


@router.get("/sheets")
async def sheets(request: ApiRequest, name: str, path: str, in_text: bool = False) -> Sheets:
    """A spreadsheet's tables or, with `in_text`, those in a document such as a PDF."""
    content = await _content_of(request, name, path)
    if not in_text:
        return await _made(request, Sheets, content, _SHEETS, "table")
    document = await request.library.reader.read(path, content)
    source = "pages" if kind_of(path, content) in PRINTED else "document"
    notes = [f"Left out: {remark}." for remark in document.left_out] + [_SCANNED] * document.from_ocr
    return await _made(request, Sheets, document.with_page_numbers().encode(errors="replace"), _SHEETS, source, *notes)


@router.get("/file")
async def file(request: ApiRequest, name: str, path: str, check: bool = False) -> Response:
    """With `check`, only whether it can be had."""
    content = await _content_of(request, name, path)
    return Response(b"" if check else content, media_type="application/octet-stream", headers=DOWNLOAD)


@router.put("/file")
async def add(request: ApiRequest, name: str, file_name: str, folder: str = "") -> Added:
    """The body is a photo or a PDF. It never replaces a file: a name that is taken gets a number."""
    collection, most = request.library.collection(name), request.library.reader.most_bytes
    refusal = f"the file is over the limit of {most >> 20} MB (index.file_mb)"
    content = await read_bytes(request, most, refusal)
    if kind_by_name(file_name) not in PRINTED or kind_of("", content) not in PRINTED:
        raise UsageError(f"{file_name[:80]!r} is neither a photo nor a PDF")
    return Added(source=await collection.add(folder, file_name, content))


def _pictured(path: str, content: bytes) -> str:
    if (kind := kind_of(path, content)) is None or kind not in PRINTED:
        raise UsageError(f"{path[:200]!r} is neither a PDF nor a picture")
    return kind
