"""Documents, for the file tools. The stage's sandbox fetches the bytes, and the reader's makes text of them."""

import re
from dataclasses import dataclass

from appliance.core.chat import Image
from appliance.core.documents import Document, UnreadableError
from appliance.core.errors import SandboxError
from appliance.core.formats.text_encoding import SavedText
from appliance.core.tool import ToolContext, ToolError
from appliance.documents.kinds import SAVED_AS_TEXT, kind_by_name, kind_of
from appliance.documents.marks import STRIKE
from appliance.tools import file_access
from appliance.tools.builtin import telling

_SNIFFED_BYTES = 4096
_FROM_OCR = "[Read by OCR, so single characters may be wrong, and strikes and ticks are not seen.]"
_FROM_SPEECH = "[Transcribed from speech, so single words, names and figures may be wrong.]"
_NAMES = {
    **{kind: f"a {kind}" for kind in ("picture", "recording", "mail", "bank export")},
    **{kind: f"an {kind} file" for kind in ("Excel", "RTF")},
}


@dataclass(frozen=True)
class Shown:
    """A document as `read_file` gives it."""

    text: str
    notes: tuple[str, ...]
    """Lines to put after any page of the text."""
    images: tuple[Image, ...] = ()


def document_kind(path: str, start: bytes) -> str | None:
    """None for what the file tools show as it is: text, whatever its name, and a web page, which may be edited."""
    kind = kind_of(path, start)
    if kind is None or kind == "HTML" or not start:
        return None
    if kind_of("", start):  # Its content says so.
        return kind
    saved = SavedText.decode(start[:_SNIFFED_BYTES])
    if saved is None:
        return kind
    return kind if kind in SAVED_AS_TEXT and SAVED_AS_TEXT[kind].match(saved.text) else None


async def show(path: str, content: bytes, context: ToolContext) -> Shown:
    """`content` is what `file_access.load` gave, which may be only the start of the file."""
    kind, images, taken = kind_of(path, content), tuple[Image, ...](), None
    content = await _whole(path, content, context)
    try:
        if kind == "picture":
            (taken,) = await context.reader.times_taken([content])
        if context.vision and kind == "picture":
            images = (Image.of("image/jpeg", await context.reader.picture(content)),)
        document = await context.reader.read(path, content)
    except (UnreadableError, SandboxError) as error:
        if not (kind == "picture" and isinstance(error, UnreadableError) and error.cause == "no text"):
            raise ToolError(f"Cannot read {path}: {error}.") from None
        document = Document("")
    notes = notes_on(document)
    if kind == "picture":
        notes.append(f"[The photo was taken on {taken}.]" if taken else "[It does not record when it was taken.]")
    if kind == "picture" and not images:
        notes.append("[This is a picture, which you cannot see. You are given only the text that OCR finds in it.]")
    if kind in SAVED_AS_TEXT:
        notes.append("[This is what the file says. Its source differs, and a shell command shows that.]")
    return Shown(document.with_page_numbers() or "(it holds no text)", tuple(notes), images)


async def read_document(path: str, content: bytes, context: ToolContext) -> Document:
    with telling(f"Cannot read {path}", UnreadableError, SandboxError):
        return await context.reader.read(path, await _whole(path, content, context))


def notes_on(document: Document) -> list[str]:
    notes = [f"[Left out: {remark}.]" for remark in document.left_out]
    if document.text.count(STRIKE) > 1:
        notes.append(f"[Words between {STRIKE} are struck through in the document.]")
    if document.unfinished:
        notes.append("[Make the same call again to go on with the rest.]")
    return notes + [_FROM_OCR] * document.from_ocr + [_FROM_SPEECH] * document.from_speech


def refuse_text(path: str, before: bytes | None, text: str, in_part: bool = False) -> None:
    """Raise if to write this text would destroy a document, or make a file that its program cannot open."""
    kind = document_kind(path, before) if before else kind_by_name(path)
    if kind is None or kind == "HTML":
        return
    named = _NAMES.get(kind) or f"{'an' if kind[0] in 'oO' or kind == 'EPUB' else 'a'} {kind} file"
    if kind in SAVED_AS_TEXT:
        if not before or in_part or SAVED_AS_TEXT[kind].match(text.removeprefix("\ufeff")):
            return
        raise ToolError(f"{path} is {named}, and this text is not in that format. It is unchanged. Use another name.")
    if not before and re.match(r"%PDF-\d", text):
        return
    state = "It is unchanged" if before else "Nothing was written"
    advice = "Write to a .txt, .md or .csv file, or make the document with a program in the shell"
    raise ToolError(f"{path} is {named}, and cannot hold plain text. {state}. {advice}.")


async def _whole(path: str, start: bytes, context: ToolContext) -> bytes:
    if len(start) <= file_access.MAX_BYTES:
        return start
    most = context.reader.most_bytes
    script = '[ "$(stat -Lc %s -- "$1")" -le "$2" ] || exit 3; exec cat < "$1"'
    outcome = await file_access.fetch(["sh", "-c", script, "read", path, str(most)], most, context)
    if outcome.exit_code == 3:
        raise ToolError(f"Cannot read {path}: too large: it is over the limit of {most >> 20} MB (index.file_mb).")
    return file_access.content_of(outcome, path)
