"""A file's text, with where its headings and pages begin."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from markdown_it import MarkdownIt

from appliance.core.formats.text_encoding import SavedText
from appliance.documents.kinds import DOCUMENTS, MARKDOWN, PROSE, TABLES, extension

_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY( BLOCK)?-----\s*(\S+: .*\s+)*[A-Za-z0-9+/\\]{20}|^PuTTY-User-Key"
)
_FRONT_MATTER = re.compile(r"\A(---|\+\+\+)\n.*?\n\1\n", re.DOTALL)
_TITLE = re.compile(r"\A\s*(\S.{0,299})\n([=-]*\n)\s*\S")
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_CHARSET = re.compile(r"<meta[^<>]{0,200}charset[^<>]{0,100}>|<\?xml[^<>]{0,100}>", re.IGNORECASE)


class UnreadableError(Exception):
    """The message is the cause, as `index status` lists it."""


@dataclass(frozen=True)
class Document:
    text: str
    headings: list[tuple[int, int, str]] = field(default_factory=list)
    """Each with its offset, its level and its text."""
    pages: list[tuple[int, int]] = field(default_factory=list)
    """Each with its offset and its number."""
    has_lines: bool = False
    """The text is the file itself, so a line's number means something."""


def extract(content: bytes, name: str) -> Document | None:
    """None if a name without an extension turns out not to hold text."""
    kind = extension(name)
    if not content:
        return Document("")
    if kind in DOCUMENTS and DOCUMENTS[kind] != "text/html":
        document = _converted(content, kind)
    elif (saved := SavedText.decode(content)) is None:
        if not kind:
            return None
        raise UnreadableError("damaged: it does not hold text")
    elif kind in DOCUMENTS:
        document = _converted(_CHARSET.sub("", saved.text).encode(errors="replace"), kind)
    else:
        text = unicodedata.normalize("NFC", saved.text.encode(errors="replace").decode())
        document = Document(text, list(_headings(text, kind)), has_lines=True)
    if _PRIVATE_KEY.search(document.text):
        raise UnreadableError("secret: it holds a private key")
    return document


def _headings(text: str, kind: str) -> Iterator[tuple[int, int, str]]:
    if kind in MARKDOWN:
        starts = [0, *(found.end() for found in re.finditer("\n", text))]
        body = _FRONT_MATTER.sub(lambda found: "\n" * found[0].count("\n"), text)
        tokens = MarkdownIt().disable("inline").parse(body)
        for opening, inner in pairwise(tokens):
            if opening.type == "heading_open" and opening.map:
                yield starts[opening.map[0]], int(opening.tag[1]), inner.content
    elif kind in PROSE and (title := _TITLE.match(text)):
        yield 0, 1, title[1]
    elif kind in TABLES:
        # Rows mean little without the names of their columns. A title above those has fewer cells.
        lines = text[:10_000].split("\n")[:5]
        yield 0, 1, max(lines, key=lambda line: len(re.findall(r"[^,;\t|]*[^\W\d][^,;\t|]*", line)))


def _converted(content: bytes, kind: str) -> Document:
    import kreuzberg

    if content.startswith(_OLD_OFFICE):
        raise UnreadableError("encrypted: it needs a password, or is an older Office file under a new name")
    options = kreuzberg.ExtractionConfig(  # type: ignore[call-arg]
        use_cache=False,
        disable_ocr=True,
        include_document_structure=True,
        pages=kreuzberg.PageConfig(extract_pages=True),
    )
    try:
        result = kreuzberg.extract_bytes_sync(content, DOCUMENTS[kind], config=options)
    except Exception as error:
        if "password" in str(error).lower():
            raise UnreadableError("encrypted: it needs a password") from None
        raise UnreadableError(f"damaged: {str(error).removeprefix(f'{type(error).__name__}: ')}") from None
    if kind == ".pdf" and not result.content.strip():
        raise UnreadableError("no text: it seems to be a scan")
    text, pages = _paged(result.content, result.metadata.get("pages"))
    return Document(text, list(_located(text, result.document)), pages)


def _paged(content: str, structure: Any) -> tuple[str, list[tuple[int, int]]]:
    raw, text, pages = content.encode(), "", []
    bounds = [(page["byte_start"], page["page_number"]) for page in (structure or {}).get("boundaries") or ()]
    starts = [0, *(start for start, _ in bounds[1:]), len(raw)]
    for at, (start, end) in enumerate(pairwise(starts)):
        pages += [(len(text), bounds[at][1])] if bounds else []
        text += unicodedata.normalize("NFC", re.sub(r" ?\r\n?", "\n", raw[start:end].decode(errors="ignore")))
    return text, pages


def _located(text: str, tree: Any) -> Iterator[tuple[int, int, str]]:
    position = 0
    for node in (node["content"] for node in (tree or {}).get("nodes", ())):
        if node["node_type"] == "heading" and (title := unicodedata.normalize("NFC", node["text"]).strip()):
            found = re.compile(rf"^{re.escape(title)} *$", re.MULTILINE).search(text, position)
            if found:
                position = found.end()
                yield found.start(), node["level"], title
