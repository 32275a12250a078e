"""What the library's screen shows of a collection: the files without text, and its fields a page at a time."""

from itertools import groupby
from typing import Annotated

from fastapi import APIRouter, Query, Request

from appliance.core.knowledge import FieldValue
from appliance.core.value import Value
from appliance.knowledge.library import Library
from appliance.server.guard import rights_of

_MOST_UNREAD = 500


class Overview(Value):
    fields: dict[str, str]
    """The type of each."""
    unread: list[str]
    """The first of the files that hold no text, or are of a kind that is not read."""


class Table(Value):
    rows: list[list[FieldValue]]
    """For each document, its values."""
    total: int


def collection_routes(library: Library) -> APIRouter:
    router = APIRouter(prefix="/v1/index/{name}")

    @router.get("/overview")
    async def overview(request: Request, name: str) -> Overview:
        rights_of(request).require("collections", name)
        fields = {field: wanted.type for field, wanted in library.tables([name]).get(name, {}).items()}
        return Overview(fields=fields, unread=await library.unread(name, _MOST_UNREAD))

    @router.get("/table")
    async def table(
        request: Request,
        name: str,
        query: Annotated[str, Query(max_length=1000)] = "",
        doubtful: bool = False,
        limit: Annotated[int, Query(ge=1, le=10_000)] = 100,
    ) -> Table:
        """`query` is sought in paths and values. With `doubtful`, only documents with a value missing or in doubt."""
        rights_of(request).require("collections", name)
        rows = [list(values) for _, values in groupby(await library.values(name), lambda value: value.source)]
        rows = [row for row in rows if _matches(row, query) and (not doubtful or any(map(_is_doubtful, row)))]
        return Table(rows=rows[:limit], total=len(rows))

    return router


def _matches(row: list[FieldValue], query: str) -> bool:
    text = " ".join([row[0].source, *(str(each.value) for each in row if each.value is not None)]).casefold()
    return all(word in text for word in query.casefold().split())


def _is_doubtful(value: FieldValue) -> bool:
    return not value.corrected and (value.value is None or value.doubt is not None)
