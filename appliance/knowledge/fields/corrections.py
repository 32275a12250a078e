"""The owner's corrections to fields. They lie in the config folder, so they outlive the index and are backed up."""

import threading
from datetime import date
from operator import not_
from pathlib import Path

import tomlkit
from pydantic import Field

from appliance.core.config.knowledge import FieldType
from appliance.core.errors import StorageError, UsageError
from appliance.core.formats.parsing import decode, parse_toml
from appliance.core.io.files import read_small, save
from appliance.core.value import Value
from appliance.tables.dates import date_readings
from appliance.tables.numbers import number_readings


class Correction(Value):
    collection: str
    source: str
    field: str
    value: str | int | float | date
    """Empty where the document has none."""
    unit: str = Field("", exclude_if=not_)
    """Its currency, if the owner gave one."""
    digest: str = ""
    """The start of the SHA-256 of the file that was corrected. Without it, the correction goes by the path."""

    def concerns(self, source: str, digest: str | None) -> bool:
        return (digest or "").startswith(self.digest) if self.digest else source == self.source


class _File(Value):
    corrections: tuple[Correction, ...] = ()


class Corrections:
    """Its methods block. The file is read at each use, so that an edit by hand counts at once."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self._writing = threading.Lock()

    def of(self, collection: str) -> list[Correction]:
        every = parse_toml(_File, self._content(), str(self.file)).corrections
        return [each for each in every if each.collection.casefold() == collection.casefold()]

    def put(self, correction: Correction, keep: bool) -> None:
        """In place of any earlier one for that field and file. Without `keep`, those are only dropped."""
        with self._writing:
            content = self._content()
            earlier = parse_toml(_File, content, str(self.file)).corrections
            document = tomlkit.parse(decode(content, str(self.file)).rstrip() + "\n" if content else "")
            entries = document.setdefault("corrections", tomlkit.aot())
            for at, each in reversed(list(enumerate(earlier))):
                same_file = each.source == correction.source or each.concerns(correction.source, correction.digest)
                if same_file and (each.collection, each.field) == (correction.collection, correction.field):
                    del entries[at]
            if keep:
                entries.append(correction.model_dump())
            edited = tomlkit.dumps(document).encode()
            parse_toml(_File, edited, str(self.file))
            try:
                save(self.file, edited)
            except OSError as error:
                raise StorageError(f"{self.file} cannot be written: {error.strerror}") from None

    def _content(self) -> bytes:
        try:
            return read_small(self.file)
        except FileNotFoundError:
            return b""
        except OSError as error:
            raise StorageError(f"{self.file} cannot be read: {error.strerror}") from None


def read_value(kind: FieldType, given: str | int | float | date) -> str | float | None:
    """A value as a person types it. One that could mean two things is refused."""
    text = " ".join(str(given).split())
    if not text or kind == "text":
        return text or None
    if kind == "number" and isinstance(given, int | float):
        return float(given)
    readings = {*map(float, number_readings(text))} if kind == "number" else {*map(str, date_readings(text))}
    if kind == "number" and text in map(str, readings):
        return float(text)  # 1.469 is how that very value is shown, and there is no other way to type it.
    if len(readings) != 1:
        problem = f"could be {' or '.join(sorted(map(str, readings)))}" if readings else f"is not a {kind}"
        raise UsageError(f"{text[:40]!r} {problem}; write it as {'1234.50' if kind == 'number' else '2027-03-31'}")
    return readings.pop()
