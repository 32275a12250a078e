"""A file as a person sees it, and the one reader that makes that from its bytes."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

from appliance.core.errors import UsageError

if TYPE_CHECKING:  # The sandboxed process loads this module for every file, and must start quickly.
    from appliance.core.stage import Outcome

Cause = Literal[
    "no text", "encrypted", "damaged", "too large", "too slow", "unreadable", "secret", "unknown kind", "no model"
]
Scan = tuple[list[tuple[str, float, float, float, float, float, bool]], int]
"""What was made out in one picture or stretch of speech: each piece of text with its place, and how many were not."""


class UnreadableError(UsageError):
    """Nothing of a file could be read."""

    def __init__(self, cause: Cause, detail: str) -> None:
        super().__init__(f"{cause}: {detail}")
        self.cause, self.detail = cause, detail


@dataclass(frozen=True)
class Document:
    text: str
    """Tables are rows of cells between `|`. What is struck through stands between `~~`."""
    headings: list[tuple[int, int, str]] = field(default_factory=list)
    """Each with its offset, its level and its text."""
    pages: list[tuple[int, int]] = field(default_factory=list)
    """Each with its offset and its number."""
    has_lines: bool = False
    """The text is the file itself, so a line's number means something."""
    left_out: list[str] = field(default_factory=list)
    """What a person would see in the file, and the text lacks."""
    scans: list[Scan] = field(default_factory=list)
    unfinished: bool = False
    """Time ran out before every picture was read or all speech heard. Reading the file again goes on from there."""
    day: str | None = None
    """When a mail was sent or a photo taken, as YYYY-MM-DD."""
    from_ocr: bool = False
    from_speech: bool = False

    def with_page_numbers(self) -> str:
        """The text as tools show it."""
        if len(self.pages) < 2:
            return self.text
        ends = [*(offset for offset, _ in self.pages[1:]), len(self.text)]
        parts = [self.text[: self.pages[0][0]]]
        parts += [f"[Page {page}]\n{self.text[start:end]}" for (start, page), end in zip(self.pages, ends, strict=True)]
        return "".join(parts)


class Reader(Protocol):
    """Everything here runs in a sandbox that holds no file but the one that it is handed."""

    @property
    def most_bytes(self) -> int:
        """The largest file that is read."""

    async def read(self, name: str, content: bytes) -> Document:
        """The name tells the kind of file where its content does not. Raises `UnreadableError`."""

    async def read_all(
        self, files: Sequence[tuple[str, bytes]], seconds: float | None = None, background: bool = False
    ) -> list[Document | UnreadableError | None]:
        """None for a file that was not reached within `seconds`. What is cached takes no time."""

    async def picture(self, content: bytes) -> bytes:
        """Any photo as an upright JPEG of a size that a model can take. Raises `UnreadableError`."""

    async def times_taken(self, photos: Sequence[bytes]) -> list[str | None]:
        """When each was taken, as YYYY-MM-DD HH:MM, if it says. This needs no OCR. Raises `UnreadableError`."""

    def drop_kept_folders(self) -> None:
        """But for those that are in use."""

    def kept_folder(self, key: str) -> AbstractAsyncContextManager[Path]:
        """For `run`, and for one user at a time. It may still hold what the last use with this key left in it."""

    async def hears(self) -> bool:
        """Whether the box has a speech model."""

    async def run(
        self, module: str, arguments: Sequence[str], stdin: bytes, seconds: float, folder: Path | None = None
    ) -> "Outcome":
        """Run one of the appliance's own modules in such a sandbox. It starts in `folder`, and may write there."""
