"""A text file, with its headings. Nothing is parsed but Markdown's outline, so this needs no sandbox."""

import re
from collections.abc import Iterator
from itertools import pairwise

from appliance.core.documents import Document, UnreadableError
from appliance.core.formats.text_encoding import SavedText
from appliance.documents.composer import check_length, clean
from appliance.documents.kinds import MARKDOWN, PROSE, TABLES, extension

_FRONT_MATTER = re.compile(r"\A(---|\+\+\+)\n.*?\n\1\n", re.DOTALL)
_TITLE = re.compile(r"\A\s*(\S.{0,299})\n([=-]*\n)\s*\S")


def decode(content: bytes) -> str:
    if (saved := SavedText.decode(content)) is None:
        raise UnreadableError("damaged", "it does not hold text")
    return saved.text


def decode_folded(content: bytes) -> str:
    """Calendars and cards fold their lines after so many bytes, and some programs do so in the middle of a letter."""
    text = decode(re.sub(rb"(?<=[\x80-\xff])\r?\n[ \t](?=[\x80-\xbf])", b"", content)).strip()
    # A space at the end of a line belongs to its text only if the next line goes on with it.
    return re.sub(r"(?<![ \t])[ \t]++(?=\n\S)", "", text)


def read_text(content: bytes, name: str) -> Document:
    # A crash can leave a run of NUL bytes in a log. Text with two bytes for each character never has four in a row.
    text = clean(decode(re.sub(rb"\0{4,}", b"", content) if extension(name) == ".log" else content))
    check_length(len(text))
    return Document(text, list(_headings(text, extension(name))), has_lines=True)


def markdown_headings(text: str) -> Iterator[tuple[int, int, str]]:
    from markdown_it import MarkdownIt

    starts = [0, *(found.end() for found in re.finditer("\n", text))]
    body = _FRONT_MATTER.sub(lambda found: "\n" * found[0].count("\n"), text)
    for opening, inner in pairwise(MarkdownIt().disable("inline").parse(body)):
        if opening.type == "heading_open" and opening.map:
            yield starts[opening.map[0]], int(opening.tag[1]), inner.content


def _headings(text: str, suffix: str) -> Iterator[tuple[int, int, str]]:
    if suffix in MARKDOWN:
        yield from markdown_headings(text)
    elif suffix in PROSE and (title := _TITLE.match(text)):
        yield 0, 1, title[1]
    elif suffix in TABLES and text:
        # Rows mean little without the names of their columns. A title above those has fewer cells.
        lines = text[:10_000].split("\n")[:5]
        yield 0, 1, max(lines, key=lambda line: len(re.findall(r"[^,;\t|]*[^\W\d][^,;\t|]*", line)))
