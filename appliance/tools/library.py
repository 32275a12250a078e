"""The tools that reach the indexed documents: search them, open one, and query their fields."""

import re
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

from pydantic import Field

from appliance.core.config.knowledge import FieldConfig
from appliance.core.documents import Document
from appliance.core.formats.parsing import validate
from appliance.core.knowledge import Documents, FieldValue, Passage, QueryResult, SearchRequest, numbered
from appliance.core.numbering import MOST_SOURCES, Numbering
from appliance.core.tool import Result, Tool, ToolContext, ToolError
from appliance.core.value import Value
from appliance.tables.header import sql_name
from appliance.tables.query import spell
from appliance.tools.builtin import telling, tool
from appliance.tools.documents import notes_on
from appliance.tools.each.table import spelt_answer

_PASSAGES = 5


class _Search(Value):
    """Search the owner's documents. In your answer, cite a passage as [1], after its exact words in quotes."""

    query: str = Field(max_length=10_000)
    collection: str = ""
    path: str = Field("", description="Only this folder")
    since: str = Field("", description="YYYY-MM-DD")
    until: str = ""
    page: int = Field(1, description="Of the results")


class _Read(Value):
    """Read the document of a passage. `source` is its path or the passage's number."""

    source: str = Field(max_length=10_000)
    part: int = Field(0, description="Of a long one")


class _Query(Value):
    """Run SQLite SQL over all documents, a row for each, as for a sum or a count. Dates are YYYY-MM-DD. Tables:"""

    sql: str = Field(min_length=1, max_length=10_000)


def library_tools(documents: Documents, collections: Sequence[str] | None) -> list[Tool]:
    """`collections` are those that the run may use, or None for all."""
    open_to_it = [name for name in documents.names if collections is None or name in collections]
    tables = documents.tables(open_to_it)
    tools = [_search_tool(documents, collections, tables)]
    if open_to_it:
        tools.append(_read_tool(documents, open_to_it))
    if tables:
        tools.append(_query_tool(documents, tables))
    return tools


def _search_tool(documents: Documents, collections: Sequence[str] | None, with_fields: Container[str]) -> Tool:
    shown_for: dict[_Search, list[Passage]] = {}

    @tool(
        _Search, reads_only=True, argument_aliases={"after": "since", "before": "until", "from": "since", "to": "until"}
    )
    async def search_docs(call: _Search, context: ToolContext) -> Result:
        allowed = documents.names if collections is None else collections
        if call.collection and call.collection not in allowed:
            raise ToolError(f"There is no such collection. Leave it out, or use one of: {', '.join(allowed)}.")
        wanted = {name: value for name in ("path", "since", "until") if (value := getattr(call, name))}
        wanted |= {"collections": [call.collection] if call.collection else collections, "query": call.query}
        with telling():
            paging = {"count": True, "k": _PASSAGES + 1, "offset": _PASSAGES * (max(call.page, 1) - 1)}
            found = await documents.search(validate(SearchRequest, wanted | paging, "the search"))
        shown: dict[int, Passage] = {}
        for passage in found.results[:_PASSAGES]:
            if shown and len(numbered({**shown, 0: passage})) > context.page:
                break
            shown[context.numbers.of(passage)] = passage
        # Words cannot find "the mail since yesterday", so a model must not take their matches for all of it.
        unmatched = found.passing > (found.matching or 0) and re.search(r"[^\W_]", call.query)
        remarks = [f'{found.passing} documents have this path or date: the query "" lists them.'] if unmatched else []
        if not shown:
            why = f" ({found.notice})" if found.notice else ""
            return Result(" ".join([f"Nothing was found{why}.", *remarks, "Try other words, or say so."]), retrieved={})
        if found.weak:
            remarks.append("Nothing matches well. These are only the nearest.")
        seen = shown_for.setdefault(call.model_copy(update={"page": 1}), [])
        seen += shown.values()
        caveats: tuple[str, ...] = ()
        if len({(each.collection, each.source) for each in seen}) < (found.matching or 0):
            caveats = (f"The search has shown only {found.coverage(seen)}, so a total from it may be incomplete",)
            over_all = "query_docs" if any(each.collection in with_fields for each in seen) else "ask_each"
            remarks.append(f"{caveats[0]}. To cover them all, call {over_all}.")
        if len(found.results) > _PASSAGES:
            remarks.append(f"There are more: ask for page {max(call.page, 1) + 1}.")
        remark = f"({' '.join(remarks)})" if remarks else ""
        return Result(numbered(shown), retrieved=shown, remark=remark, caveats=caveats)

    return search_docs


def _read_tool(documents: Documents, collections: Sequence[str]) -> Tool:
    @tool(_Read, reads_only=True, argument_aliases={"path": "source", "file": "source", "page": "part"})
    async def read_doc(call: _Read, context: ToolContext) -> Result:
        cited = re.fullmatch(r"\[?(\d{1,6})\]?", call.source.strip())
        hit = context.numbers.passage(int(cited[1])) if cited else None
        with telling():
            within = [name for name in collections if hit is None or name == hit.collection]
            collection, source, document = await documents.open(hit.source if hit else call.source, within)
        # A third of the room is for headings and indents.
        cuts = _cuts(document.text, max(200, 2 * context.page // 3))
        at_hit = document.text.find(hit.text) + len(hit.text) // 2 if hit else 0
        part = call.part if call.part > 0 else max(1, sum(cut <= at_hit for cut in cuts[:-1]))
        if part >= len(cuts):
            raise ToolError(f"{source} has only {len(cuts) - 1} parts.")
        passages = _passages(collection, source, document, cuts[part - 1], cuts[part])
        shown = {context.numbers.of(passage): passage for passage in passages}
        notes = notes_on(document)
        if len(cuts) > 2:
            notes.insert(0, f"[Part {part} of {len(cuts) - 1}. Give `part` for another.]")
        return Result(numbered(shown) or "(it holds no text)", retrieved=shown, remark="\n".join(notes))

    return read_doc


def _cuts(text: str, room: int) -> list[int]:
    """Where each part begins, and the end. A part ends with a line, or else a word, if it can."""
    cuts = [0]
    while (end := cuts[-1] + room) < len(text):
        breaks = (text.rfind(mark, cuts[-1] + room // 2, end) + 1 for mark in "\n ")
        cuts.append(next(filter(None, breaks), end))
    return [*cuts, len(text)]


def _passages(collection: str, source: str, document: Document, start: int, end: int) -> Iterator[Passage]:
    """One for each page, so that a citation keeps its place."""
    turns = [offset for offset, _ in document.pages if start < offset < end]
    for first, last in pairwise([start, *turns, end]):
        if text := document.text[first:last].rstrip():
            page = max((page for offset, page in document.pages if offset <= first), default=None)
            line = document.text.count("\n", 0, first) + 1 if document.has_lines else None
            yield Passage(collection=collection, source=source, page=page, line=line, text=text)


def _query_tool(documents: Documents, tables: Mapping[str, Mapping[str, FieldConfig]]) -> Tool:
    @tool(_Query, reads_only=True, argument_aliases={"query": "sql"})
    async def query_docs(call: _Query, context: ToolContext) -> Result:
        with telling():
            result = await documents.query(call.sql, list(tables))
        text = spelt_answer(result.rows)
        lines, retrieved = _sources(result, context.numbers, context.page - len(text))
        remark = "\n".join([*(f"[{note}]" for note in result.notes), *lines])
        return Result(text, retrieved=retrieved, remark=remark, caveats=result.notes)

    listed = " ".join(_described(name, fields) for name, fields in tables.items())
    spec = query_docs.spec.model_copy(update={"description": f"{query_docs.spec.description} {listed}"})
    return replace(query_docs, spec=spec)


def _described(name: str, fields: Mapping[str, FieldConfig]) -> str:
    columns = [
        f"{column} {'|'.join(field.options) or field.type}" + (f": {field.about}" if field.about else "")
        for column, field in fields.items()
    ]
    return f"{sql_name(name)}({'; '.join(['source text: its path', *columns])})"


def _sources(result: QueryResult, numbers: Numbering, room: int) -> tuple[list[str], dict[int, Passage]]:
    """A line for each document behind the result, as far as there is room, and the passages that hold its values."""
    lines, retrieved, unlisted = list[str](), dict[int, Passage](), 0
    for _, group in groupby(result.values, key=lambda value: (value.collection, value.source)):
        values = list(group)
        # A sum rests on its figure, and not on the date that let the row through.
        main = max(values, key=lambda value: (isinstance(value.value, float), value.context is not None))
        mark = "-"
        if main.context and len(retrieved) < MOST_SOURCES:
            place = main.model_dump(include={"collection", "source", "page", "line"})
            passage = Passage(**place, text=main.context)
            retrieved[number := numbers.of(passage)] = passage
            mark = f"[{number}]"
        line = f"{mark} {' '.join(main.source.split())}: {', '.join(map(_spelt, values))}"
        if (room := room - len(line) - 1) > 0:
            lines.append(line)
        else:
            unlisted += 1
    if unlisted:
        lines.append(f"({unlisted} more, which the result includes)")
    return ["From these documents:", *lines] if lines else [], retrieved


def _spelt(value: FieldValue) -> str:
    return f"{value.field} {spell(value.value)}" + (" (corrected by the owner)" if value.corrected else "")
