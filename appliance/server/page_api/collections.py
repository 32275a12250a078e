"""Browsing a collection, and searching the documents together with their values."""

import asyncio
from typing import Annotated

from fastapi import Query

from appliance.core.knowledge import Passage, SearchRequest
from appliance.core.value import Value
from appliance.knowledge import shelves
from appliance.knowledge.fields.table import Row
from appliance.server.page_api import shelf
from appliance.server.page_api.marks import letters
from appliance.server.routing import ApiRequest, new_router

router = new_router("/v1")

Words = Annotated[str, Query(max_length=1000)]

_MOST_UNREAD = 500
_MOST_WORDS = 16


class Overview(Value):
    has_fields: bool
    unread: list[str]
    """The first of the files that hold no text, or are of a kind that is not read."""


class Matches(Value):
    results: list[Passage]
    total: int
    """Of documents. It is 0 if the results are only the nearest."""
    more: bool
    notice: str | None


@router.get("/index/{name}/overview")
async def overview(request: ApiRequest, name: str) -> Overview:
    request.rights.require("collections", name)
    return Overview(
        has_fields=bool(request.library.tables([name])), unread=await request.library.unread(name, _MOST_UNREAD)
    )


@router.get("/index/{name}/documents")
async def documents(
    request: ApiRequest,
    name: str,
    query: Words = "",
    only: Annotated[list[str] | None, Query(max_length=20)] = None,
    doubtful: bool = False,
    sort: str = "-day",
    limit: Annotated[int, Query(ge=1, le=100_000)] = 100,
) -> shelf.Shelf:
    """Each word of `query` must be in a document's path, values or text. `only` is a facet, as in `year=2026`.

    With `doubtful`, only documents with a value that is missing or in doubt.
    """
    request.rights.require("collections", name)
    collection, table, db = (
        request.library.collection(name),
        await request.library.table(name),
        request.library.database,
    )
    photos = await db.read(shelves.textless_photos, collection.id)
    words = {word: await db.read(shelves.files_with, collection.id, word) for word in query.split()[:_MOST_WORDS]}
    types = {field: str(wanted.type) for field, wanted in table.fields.items()}
    chosen = [each.partition("=")[::2] for each in only or ()]

    def passes(row: Row) -> bool:
        return (
            all(value in shelf.facets_of(row, types).get(facet, ()) for facet, value in chosen)
            and (not doubtful or shelf.is_doubtful(row))
            and all(
                row.file.id in files or letters(word) in letters(row.file.source) or shelf.shows(row, word)
                for word, files in words.items()
            )
        )

    def laid_out() -> shelf.Shelf:
        listed = {row.file.id for row in table.rows}
        every = [*table.rows, *(Row(file, {}) for file in photos if file.id not in listed)]
        rows = shelf.in_order(list(filter(passes, every)), types, sort)
        sums, notes = shelf.sums(rows, types)
        return shelf.Shelf(
            fields=types,
            facets=shelf.facets(every, types),
            documents=[shelf.document(row, types) for row in rows[:limit]],
            total=len(rows),
            sums=sums,
            notes=notes,
            problem=collection.problem,
        )

    return await asyncio.to_thread(laid_out)


@router.get("/matches")
async def matches(request: ApiRequest, query: Words, limit: Annotated[int, Query(ge=1, le=1000)] = 20) -> Matches:
    """As `/v1/search`, after the documents whose values show every word."""
    names = request.rights.collections(None, request.library.names)
    by_value: list[Passage] = []
    for name in request.library.tables(names):
        by_value += await asyncio.to_thread(_by_value, name, (await request.library.table(name)).rows, query)
    found = await request.library.search(SearchRequest(query=query, k=limit, collections=names, count=True))
    shown = {(each.collection, each.source) for each in by_value}
    by_text = [] if found.weak and by_value else found.results
    results = [*by_value, *(each for each in by_text if (each.collection, each.source) not in shown)]
    documents = len({(each.collection, each.source) for each in results})
    return Matches(
        results=results[:limit],
        total=len(shown) if found.weak else max(documents, found.matching or 0),
        more=len(results) > limit or len(by_text) == limit,
        notice=None if (found.weak or not found.results) and by_value else found.notice,
    )


def _by_value(collection: str, rows: list[Row], query: str) -> list[Passage]:
    words = query.split()[:_MOST_WORDS]
    return [
        Passage(collection=collection, source=row.file.source, text=_values(row))
        for row in rows
        if words and all(shelf.shows(row, word) for word in words)
    ]


def _values(row: Row) -> str:
    return " · ".join(f"{name}: {shelf.spelt(cell)}" for name, cell in row.values.items() if cell.value is not None)
