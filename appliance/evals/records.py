"""Reading the owner's files of cases and of results, each within its limit."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from appliance.core.errors import TooLargeError, UsageError
from appliance.core.formats.text_encoding import SavedText
from appliance.core.value import JsonObject

MOST_MB = 16

Records = Iterable[tuple[int, JsonObject]]
"""Each with its number in the file."""


def read_within(file: Path, most_mb: int) -> bytes:
    try:
        with file.open("rb") as opened:
            content = opened.read((most_mb << 20) + 1)
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None
    if len(content) > most_mb << 20:
        raise TooLargeError(f"{file} is larger than the limit of {most_mb} MB")
    return content


def read_records(file: Path, from_table: Callable[[str], Records]) -> Records:
    """From JSON, JSON Lines or a table, with the fields' names in lower case."""
    if (saved := SavedText.decode(read_within(file, MOST_MB))) is None:
        raise UsageError(f"{file} is not text; save it as CSV or JSON Lines")
    try:
        records = _objects(saved.text, file) if saved.text.lstrip()[:1] in "{[" else from_table(saved.text)
        return [(number, {name.lower(): value for name, value in fields.items()}) for number, fields in records]
    except ValueError as error:
        raise UsageError(f"{file}: {error}") from None


def _objects(text: str, file: Path) -> Iterator[tuple[int, JsonObject]]:
    for line, written in [(1, text)] if text.lstrip().startswith("[") else enumerate(text.split("\n"), 1):
        try:
            read = json.loads(written.strip() or "[]")
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{file}, line {line}: it is not JSON: {error}") from None
        for at, fields in enumerate(read if isinstance(read, list) else [read]):
            yield line + at, fields if isinstance(fields, dict) else {}
