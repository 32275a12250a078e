"""What a change does to a document or a workbook, as a person reads it. The one reader does the parsing."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import suppress

from pydantic import TypeAdapter, ValidationError

from appliance.changes.hunks import text_hunks
from appliance.changes.losses import percent_lost
from appliance.changes.names import quoted
from appliance.changes.patch import Versions, comment, commented
from appliance.core.documents import Document, Reader, UnreadableError
from appliance.documents.kinds import SAVED_AS_TEXT, extension, kind_by_name, kind_of

MOST_DOCUMENTS = 50
"""In one diff or review. The others count as binary files, unless they are asked for by name."""
_SECONDS = 60
_CELL_CHANGES = "appliance.documents.cell_changes"

Text = bytes | str
"""A document's paragraphs, or why it has none."""


def is_document(path: str, content: bytes | None = None) -> bool:
    """Of a kind that has text, and cannot be read as it is saved."""
    kind = kind_by_name(path) if content is None else kind_of(path, content)
    return kind == "RTF" or kind not in (None, "picture", "HTML", *SAVED_AS_TEXT)


async def percents_lost(reader: Reader, files: Sequence[Versions]) -> dict[str, int]:
    texts = zip(files, await _texts(reader, files), strict=True)
    return {
        f.path: percent_lost(old, new) for f, (old, new) in texts if isinstance(old, bytes) and isinstance(new, bytes)
    }


async def as_comments(reader: Reader, shown: Sequence[Versions]) -> bytes:
    """For the top of a patch, where `git apply` passes over them."""
    cells = await asyncio.gather(*(_cells(reader, file) for file in shown))
    prose = [file for file, lines in zip(shown, cells, strict=True) if lines is None]
    texts = dict(zip(prose, await _texts(reader, prose), strict=True))

    def comments() -> Iterator[bytes]:
        for file, lines in zip(shown, cells, strict=True):
            name = quoted(file.path)
            if lines is not None:
                yield comment(f"The cells of {name}:" if lines else f"The cells of {name} are the same.")
                yield from commented(f"{line}\n".encode(errors="replace") for line in lines)
            else:
                yield from _paragraphs(name, *texts[file])

    return await asyncio.to_thread(b"".join, comments())


def _paragraphs(name: str, old: Text, new: Text) -> Iterator[bytes]:
    for text, version in ((old, "old"), (new, "new")):
        if isinstance(text, str):
            yield comment(f"The {version} {name} cannot be read ({' '.join(text.split())}).")
    before, after = (text if isinstance(text, bytes) else b"" for text in (old, new))
    if before != after:
        yield comment(f"The text of {name}:")
        yield from commented(text_hunks(before, after))
    elif before:
        yield comment(f"The text of {name} is the same.")


async def _texts(reader: Reader, files: Sequence[Versions]) -> list[tuple[Text, Text]]:
    wanted = [(file.path, content) for file in files for content in (file.old, file.new) if content]
    results = iter(await reader.read_all(wanted, _SECONDS))
    return [(_text(next(results)) if f.old else b"", _text(next(results)) if f.new else b"") for f in files]


def _text(result: Document | UnreadableError | None) -> Text:
    if not isinstance(result, Document):
        return str(result or "time ran out; ask again")
    return "".join(f"{line}\n" for line in result.text.splitlines() if line.strip()).encode(errors="replace")


async def _cells(reader: Reader, file: Versions) -> list[str] | None:
    """None unless both versions can be read as workbooks."""
    if kind_by_name(file.path) not in ("Excel", "old Excel") and extension(file.path) != ".ods":
        return None
    outcome = await reader.run(_CELL_CHANGES, [str(len(file.old))], file.old + file.new, _SECONDS)
    with suppress(ValidationError):
        return [" ".join(line.splitlines()) for line in TypeAdapter(list[str]).validate_json(outcome.stdout)]
    return None
