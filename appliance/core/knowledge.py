"""What the appliance knows: the owner's documents, the facts in its memory, and its skills."""

from collections.abc import Mapping, Sequence
from datetime import date as Day
from operator import not_
from pathlib import Path
from typing import Literal, Protocol

from pydantic import Field

from appliance.core.documents import Reader
from appliance.core.value import Value

MOST_QUERY_CHARACTERS = 100_000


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


class SearchRequest(Value):
    query: str = Field(max_length=MOST_QUERY_CHARACTERS)
    k: int = Field(10, ge=1, le=1000)
    collections: tuple[str, ...] | None = Field(None, max_length=1000)
    method: Literal["fused", "keywords", "meaning"] = "fused"
    runs: bool = False
    """Search past runs instead of documents."""


class Found(Value):
    results: tuple[Passage, ...]
    notice: str | None = None
    """Why the results may be poorer than usual."""


class Failure(Value):
    source: str
    cause: str


class CollectionStatus(Value):
    name: str
    path: str
    state: Literal["current", "scanning", "reading", "embedding", "unavailable"]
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
    """Why embedding has stopped."""
    collections: tuple[CollectionStatus, ...]


class Documents(Protocol):
    @property
    def reader(self) -> Reader: ...

    @property
    def names(self) -> Sequence[str]:
        """Of the collections."""

    async def search(self, request: SearchRequest) -> Found: ...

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

    def recall(self, query: str, staged: Mapping[str, bytes]) -> list[Fact]:
        """The best matches, expired ones too. `staged` holds files, by path, that stand in for the folder's."""

    def file_of(self, name: str) -> Path: ...

    def revised(self, earlier: bytes | None, name: str, text: str, source: str | None, expires: str | None) -> bytes:
        """A fact's file with new text, and what it said before kept beneath."""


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
