"""From a file's bytes to its text, by the reader of its kind. This runs inside the sandbox."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pkgutil import resolve_name

from appliance.core.documents import Document, Scan, UnreadableError
from appliance.documents.kinds import KINDS, is_text, kind_of
from appliance.documents.plain_text import read_text
from appliance.documents.reading import Reading

_NO_SPEECH = UnreadableError("no model", "the speech model is not in this sandbox, so use read_file for a recording")


def extract(
    content: bytes,
    name: str,
    deadline: float = math.inf,
    scans: Sequence[Scan] = (),
    speech: str | UnreadableError = _NO_SPEECH,
) -> Document:
    """After the deadline no further picture or stretch of speech is begun.

    `scans` are those of an earlier reading that stopped so. `speech` is the model's folder, or why there is none.
    """
    reading = Reading(_extract, deadline, scans, speech)
    document = replace(_extract(content, name, reading), scans=reading.scans, unfinished=reading.unfinished)
    return replace(document, from_ocr=reading.from_ocr, from_speech=reading.from_speech)


def _extract(content: bytes, name: str, reading: Reading) -> Document:
    if not content:
        return Document("")
    kind = kind_of(name, content)
    if kind is None:
        if not is_text(name):
            raise UnreadableError("unknown kind", "files of this kind are not read")
        return read_text(content, name)
    _, reader = KINDS[kind]
    read: Callable[[bytes, Reading], Document] = resolve_name(f"{__package__}.formats.{reader}")
    try:
        return read(content, reading)
    except (UnreadableError, ImportError):
        raise
    except MemoryError:
        raise UnreadableError("too large", "reading it passed the limit on memory (index.memory_mb)") from None
    except RecursionError:
        raise UnreadableError("too large", "its parts are nested too deeply") from None
    except Exception as error:  # Each library has its own ways to fail on a bad file.
        said = " ".join(str(error).split())[:200] or type(error).__name__
        raise UnreadableError("damaged", f"it is not a valid {kind} file ({said})") from None
