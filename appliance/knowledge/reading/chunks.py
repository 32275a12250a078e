"""Cutting a document into chunks: never across a heading or a page, and never past the embedder's window."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from semantic_text_splitter import TextSplitter
from tokenizers import Tokenizer

from appliance.core.documents import Document

MOST_TOKENS = 256
_CHARACTERS_A_TOKEN = 4
_HEADING_SHARE = 0.25
_MOST_AT_ONCE = 100_000


class Chunk(NamedTuple):
    heading: str | None
    page: int | None
    line: int | None
    text: str
    lead: str
    """What is put before the text to embed it and to index it: its heading, unless it opens with that."""


class Chunker:
    def __init__(self, tokenizer: str | None, window: int) -> None:
        """`window` is the room for text, without the embedder's own markers and prefix."""
        self._tokenizer = Tokenizer.from_file(tokenizer) if tokenizer else None
        if self._tokenizer:
            self._tokenizer.no_truncation()
            self._tokenizer.no_padding()
        self._window = min(window, MOST_TOKENS)

    def chunks(self, document: Document) -> Iterator[Chunk]:
        text, line, counted = document.text, 1, 0
        for start, end, trail in _sections(document):
            heading = self._clipped(" > ".join(trail))
            at = bisect_right(document.pages, start, key=lambda page: page[0])
            pieces = list(self._split(text[start:end], self._window - self._size(heading)))
            # A heading that was cut from its long first paragraph says nothing that the next chunk's heading does not.
            bare = len(pieces) > 1 and all(part.strip("#=- ") in heading for part in pieces[0][1].split("\n"))
            for offset, piece in pieces[bare:]:
                line, counted = line + text.count("\n", counted, start + offset), start + offset
                opens = bool(trail) and trail[-1] in piece[: len(trail[-1]) + 20]
                lead = self._clipped(" > ".join(trail[:-1])) if opens else heading
                page = document.pages[at - 1][1] if at else None
                yield Chunk(heading or None, page, line if document.has_lines else None, piece, lead)

    def _split(self, text: str, room: int) -> Iterator[tuple[int, str]]:
        splitter, start = TextSplitter.from_callback(self._size, room), 0
        while start < len(text):
            end = start + _MOST_AT_ONCE
            if end < len(text):
                end = max(text.rfind("\n", start, end), start) + 1
                end = end if end > start + _MOST_AT_ONCE // 2 else start + _MOST_AT_ONCE
            for offset, piece in splitter.chunk_indices(text[start:end]):
                yield start + offset, piece
            start = end

    def _size(self, text: str) -> int:
        # A tokenizer may count a long run of odd characters as one unknown token.
        floor = -(-len(text) // (3 * _CHARACTERS_A_TOKEN if self._tokenizer else _CHARACTERS_A_TOKEN))
        if self._tokenizer is None or floor > self._window:
            return floor
        return max(floor, len(self._tokenizer.encode(text, add_special_tokens=False)))

    def _clipped(self, heading: str) -> str:
        heading = " ".join(heading[:1000].split())
        while self._size(heading) > self._window * _HEADING_SHARE:
            heading = heading[: len(heading) * 7 // 8]
        return heading


def _sections(document: Document) -> Iterator[tuple[int, int, list[str]]]:
    """Stretches with one page and one trail of headings. A heading with nothing under it joins the next stretch."""
    headings = {offset: (level, title) for offset, level, title in document.headings}
    pages = {offset for offset, _ in document.pages}
    cuts = sorted({0, len(document.text), *headings, *pages})
    trail: dict[int, str] = {}
    start = 0
    for cut, end in pairwise(cuts):
        if cut in headings:
            level, title = headings[cut]
            trail = {above: text for above, text in trail.items() if above < level} | {level: title}
            bare = document.text[cut:end].strip("#=- \n") == title.strip()
            if bare and end in headings and end not in pages:
                continue
        yield start, end, list(trail.values())
        start = end
