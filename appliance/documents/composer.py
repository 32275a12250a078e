"""Putting a document together piece by piece, so that its headings and pages keep their places."""

import unicodedata
from collections.abc import Iterable, Sequence
from itertools import groupby

from appliance.core.documents import Document, UnreadableError

MOST_CHARACTERS = 50_000_000
_MOST_REMARKS = 20


class Composer:
    def __init__(self) -> None:
        self._parts: list[str] = []
        self._length = 0
        self._headings: list[tuple[int, int, str]] = []
        self._pages: list[tuple[int, int]] = []
        self._left_out: dict[str, None] = {}

    @property
    def empty(self) -> bool:
        return not self._length

    def add(self, text: str) -> None:
        """A paragraph."""
        if text := clean(text).strip("\n").rstrip():
            self._append(text)

    def heading(self, level: int, title: str) -> None:
        if title := " ".join(clean(title).split()):
            self._headings.append((self._length, level, title))
            self._append(title)

    def section(self, title: str, text: str) -> None:
        if text.strip():
            self.heading(1, title)
            self.add(text)

    def page(self, number: int) -> None:
        if self._pages and self._pages[-1][1] == number:
            return
        if self._pages and self._pages[-1][0] == self._length:
            self._pages.pop()
        self._pages.append((self._length, number))

    def leave_out(self, remark: str) -> None:
        self._left_out[" ".join(clean(remark).split())[:300]] = None

    def include(self, inner: Document, title: str | None = None) -> None:
        """Another document. Under a title it is an attachment, whose headings go below that."""
        if title:
            self.heading(2, title)
        deeper = 2 if title else 0
        self._headings += [(self._length + offset, level + deeper, text) for offset, level, text in inner.headings]
        if inner.text:
            self._append(inner.text)
        for remark in inner.left_out:
            self.leave_out(f"{title}: {remark}" if title else remark)

    def document(self, day: str | None = None) -> Document:
        text, remarks = "".join(self._parts).removesuffix("\n\n"), list(self._left_out)
        if len(remarks) > _MOST_REMARKS:
            remarks[_MOST_REMARKS:] = [f"{len(remarks) - _MOST_REMARKS} more parts"]
        pages = [page for page in self._pages if page[0] < len(text)]
        return Document(text, self._headings, pages, left_out=remarks, day=day)

    def _append(self, text: str) -> None:
        self._parts.append(f"{text}\n\n")
        self._length += len(text) + 2
        check_length(self._length)


def check_length(characters: int) -> None:
    if characters > MOST_CHARACTERS:
        raise UnreadableError("too large", f"it holds over {MOST_CHARACTERS:,} characters")


def clean(text: str) -> str:
    text = text.encode(errors="replace").decode().replace("\r\n", "\n").replace("\r", "\n").replace("\0", "")
    return unicodedata.normalize("NFC", text)


def table_row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"


def page_list(numbers: Sequence[int]) -> str:
    """As in `pages 2 to 4, 9`."""
    neighbours = groupby(enumerate(numbers), key=lambda placed: placed[1] - placed[0])
    runs = [[number for _, number in run] for _, run in neighbours]
    spelt = ", ".join(f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return f"pages {spelt}" if len(numbers) > 1 else f"page {spelt}"
