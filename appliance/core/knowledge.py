"""What the appliance knows: the owner's documents, the facts in its memory, and its skills."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import date as Day
from operator import not_
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Protocol

from pydantic import AfterValidator, Field

from appliance.core.chat import Image
from appliance.core.config.knowledge import FieldConfig
from appliance.core.documents import Document, Reader
from appliance.core.memory import Statement
from appliance.core.value import JsonObject, Value

MOST_QUERY_CHARACTERS = 100_000
MOST_COUNTED = 1000
DOCUMENT_TOOLS = ("search_docs", "read_doc", "query_docs")
EACH_TOOLS = ("ask_each", "query_table")
"""With these, a question covers every document of a collection that lacks the fields for it."""


class _Located(Value):
    source: str | None = None
    heading: str | None = None
    page: int | None = None
    line: int | None = None

    @property
    def place(self) -> str:
        parts = (self.source, self.page and f"page {self.page}", self.line and f"line {self.line}", self.heading)
        return ", ".join(part for part in parts if part)


class Passage(_Located):
    """A chunk of a document."""

    source: str
    """The file's path in its collection."""
    collection: str
    text: str
    score: float = 0


def numbered(passages: Mapping[int, Passage]) -> str:
    """As a model reads them. Each text is indented, so that none can pose as the heading of another."""
    return "\n\n".join(
        f"[{number}] {' '.join(passage.place.split())}\n" + "\n".join(f" {line}" for line in passage.text.splitlines())
        for number, passage in passages.items()
    )


class Source(_Located):
    """A citation in an answer, and what code found when it checked it."""

    number: int | None = None
    """None, as is `source`, if the answer cites something that was never retrieved."""
    collection: str | None = None
    quote: str | None = None
    checked: bool
    """The passage was retrieved, and the quote, or without one the passage, is in the file now."""
    problem: str | None = None


def _period(text: str) -> str:
    try:
        if re.fullmatch(r"\d{4}(-\d\d){0,2}", text) and Day.fromisoformat(f"{text}-01-01"[:10]):
            return text
    except ValueError:
        pass
    raise ValueError("write a year, a month or a day, as in 2025, 2025-03 or 2025-03-31")


Period = Annotated[str, AfterValidator(_period)]


class SearchRequest(Value):
    query: str = Field(max_length=MOST_QUERY_CHARACTERS)
    k: int = Field(10, ge=1, le=1000)
    collections: tuple[str, ...] | None = Field(None, max_length=1000)
    method: Literal["fused", "keywords", "meaning"] = "fused"
    runs: bool = False
    """Search past runs instead of documents."""
    path: str | None = Field(None, max_length=1000, exclude_if=not_)
    """Only this folder or file, or what this pattern matches."""
    since: Period | None = Field(None, exclude_if=not_)
    until: Period | None = Field(None, exclude_if=not_)
    offset: int = Field(0, ge=0, le=1000, exclude_if=not_)
    """How many of the best to pass over."""
    count: bool = Field(False, exclude_if=not_)
    """Also tell how many documents match."""

    @property
    def is_filtered(self) -> bool:
        return bool(self.path or self.since or self.until)


class Found(Value):
    results: tuple[Passage, ...]
    notice: str | None = None
    """Why the results may be poorer than usual."""
    matching: int | None = Field(None, exclude_if=lambda count: count is None)
    """How many documents hold a word of the query, and at least those of the results. It stops at `MOST_COUNTED`."""
    weak: bool = Field(False, exclude=True)
    """Nothing matches well, and the results are only the nearest."""
    passing: int = Field(0, exclude=True)
    """How many files have the path and date that were asked for, whatever their words."""

    def coverage(self, shown: Iterable[Passage]) -> str:
        count, more = len({(each.collection, each.source) for each in shown}), self.matching == MOST_COUNTED
        return f"{count} of the {self.matching}{' or more' * more} documents that match"


Lack = Literal["not read yet", "unreadable", "not found", "not in the text", "two readings", "none"]


class FieldValue(Value):
    """One field of one document, and where it stands there."""

    collection: str
    source: str
    field: str
    value: float | str | None = None
    lack: Lack | None = None
    """Why there is no value."""
    written: str | None = None
    """As the document spells it or, if it is not in the text, as the model did."""
    context: str | None = None
    """The line that holds it."""
    page: int | None = None
    line: int | None = None
    unit: str | None = None
    doubt: str | None = None
    corrected: bool = False
    outdated: str | None = Field(None, exclude_if=lambda value: value is None)
    """The owner's correction, if it is no longer used because the file has changed."""


class QueryRequest(Value):
    sql: str = Field(min_length=1, max_length=10_000)


class QueryResult(Value):
    rows: tuple[JsonObject, ...]
    notes: tuple[str, ...]
    """What is missing from the rows, or doubtful in them."""
    lacking: dict[str, dict[str, int]]
    """How many documents have no value, by collection and field."""
    values: tuple[FieldValue, ...]
    """Those that the result rests on, unless the query joins tables."""


class CorrectionRequest(Value):
    source: str = Field(max_length=10_000)
    field: str = Field(max_length=100)
    value: str | None = Field(max_length=1000)
    """Empty if the document has none. None goes back to the model's."""


class Failure(Value):
    source: str
    cause: str


class CollectionStatus(Value):
    name: str
    path: str
    state: Literal["current", "scanning", "reading", "embedding", "extracting", "unavailable"]
    problem: str | None = None
    watched: bool
    """False if changes are only found by rescanning."""
    files: int
    """Those that are indexed."""
    unread: int
    """Photos without text, and other kinds that are only counted."""
    chunks: int
    files_left: int
    chunks_left: int
    seconds_left: float | None = None
    failed: int
    failures: tuple[Failure, ...]
    left_out: tuple[Failure, ...] = Field((), exclude_if=not_)
    """Files that are indexed without some of what a person sees in them."""
    fields_left: int = Field(0, exclude_if=not_)
    """Files whose fields the model has still to fill."""

    @property
    def working(self) -> bool:
        return self.state not in ("current", "unavailable")


class IndexStatus(Value):
    embedder: str | None
    device: str | None = None
    embedded: int
    """Chunks that were embedded since the daemon started."""
    notice: str | None = None
    failure: str | None = None
    """Why embedding, or filling the fields, has stopped."""
    collections: tuple[CollectionStatus, ...]


class Listed(NamedTuple):
    collection: str
    source: str
    digest: str | None
    day: str | None
    failed: bool
    textless: bool
    """A photo in which there are no words."""


class Documents(Protocol):
    @property
    def reader(self) -> Reader: ...

    @property
    def names(self) -> Sequence[str]:
        """Of the collections."""

    async def search(self, request: SearchRequest) -> Found: ...

    def tables(self, collections: Sequence[str] | None) -> dict[str, Mapping[str, FieldConfig]]:
        """The fields of each of these collections that declares any."""

    async def query(self, sql: str, collections: Sequence[str] | None) -> QueryResult: ...

    async def listed(self, collections: Sequence[str]) -> list[Listed]:
        """Every document of these collections, also those that could not be read."""

    async def document(self, collection: str, source: str) -> tuple[Document, str]:
        """An indexed file as it is now, and the digest of its content."""

    async def pictures(self, collection: str, source: str) -> tuple[Image, ...]:
        """A photo as a model that sees takes it. Nothing for any other file."""

    async def open(self, source: str, collections: Sequence[str] | None) -> tuple[str, str, Document]:
        """An indexed file as it is now, after its collection and its path."""

    async def text_now(self, collection: str, source: str) -> str | None:
        """The file's text, read afresh. None if it is gone or cannot be read."""


class Fact(Value):
    name: str
    text: str
    date: Day
    source: str | None = None
    expires: Day | None = None
    """The last day on which it holds."""
    history: str = ""
    title: str | None = Field(None, exclude_if=not_)
    """The name as it was typed, where `name` has lost some of that."""
    preference: bool = Field(False, exclude_if=not_)
    """It says how the person wants things done, and runs follow it."""

    def expired(self, today: Day) -> bool:
        return self.expires is not None and self.expires < today


class Facts(Value):
    facts: tuple[Fact, ...]
    problems: tuple[str, ...]
    """A line for each file that cannot be read as a fact."""
    today: Day


class Memories(Protocol):
    def listing(self) -> list[str]:
        """The lines of INDEX.md: the owner's own, then one for each current fact, newest first."""

    def preferences(self) -> list[str]:
        """A line for each current one, newest first. `listing` leaves them out."""

    def has_facts(self) -> bool: ...

    def file_of(self, name: str) -> Path: ...

    def revised(self, earlier: bytes | None, statement: Statement) -> bytes:
        """A fact's file with new text, and what it said before kept beneath."""

    def changes_preference(self, path: str, content: bytes | None, only_from_a_fact: bool) -> bool:
        """Whether to put this at the path would make, alter or remove a preference."""


class Skill(Value):
    name: str
    description: str
    folder: Path
    instructions: str


class Finding(Value):
    kind: Literal["malformed", "expired", "old", "sourceless", "duplicate", "conflict"]
    facts: tuple[str, ...]
    detail: str
    proposal: str
