"""A PDF's text, by PDFium, with its filled forms, notes and attachments. Scanned pages go through OCR."""

import ctypes
import math
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from appliance.core.documents import Document, UnreadableError
from appliance.documents.composer import Composer
from appliance.documents.reading import Reading, ScannedPages, check_pages

if TYPE_CHECKING:
    from PIL.Image import Image

_RENDERED_DPI = 250
_RENDERED_PIXELS = 12_000_000
_PICTURE_SHARE = 0.05
"""Of a page. Less than this is a logo."""
_STAMP_CHARACTERS = 200
"""A scanner's stamp or a page number lies over a scan. More than this is the text of an earlier OCR."""
_LABEL_REACH = 250
_HYPHENS = (0x02, 0xFFFE)
_TICKED = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)


def read_pdf(content: bytes, reading: Reading) -> Document:
    composer, scanned = Composer(), ScannedPages(reading)
    with closing(_open(content)) as pdf:
        check_pages(len(pdf))
        if pdf.get_formtype() == raw.FORMTYPE_XFA_FULL:
            composer.leave_out("its form is of the XFA kind, which only Adobe's programs show")
        else:
            pdf.init_forms()
        for number in range(1, len(pdf) + 1):
            composer.page(number)
            with closing(pdf[number - 1]) as page, closing(page.get_textpage()) as letters:
                composer.add(_page_text(page, letters, partial(scanned.read, number)))
                composer.add("\n".join(_annotations(pdf, page, letters)))
        for index in range(pdf.count_attachments()):
            attached = pdf.get_attachment(index)
            name = attached.get_name()
            reading.attach(composer, f"Attachment {name}", name, bytes(attached.get_data()))
        scanned.account(composer, one_page=len(pdf) == 1)
    return composer.document()


def _open(content: bytes) -> Any:
    try:
        return pdfium.PdfDocument(content)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise UnreadableError("encrypted", "it needs a password") from None
        raise


def _page_text(page: Any, letters: Any, scan: Callable[[Callable[[], "Image"]], str]) -> str:
    text = _text_layer(letters)
    if not text.strip() or _is_garbled(text):
        return scan(partial(_rendered, page)) if raw.FPDFPage_CountObjects(page) else ""
    if not _has_unread_picture(page, letters):
        return text
    # OCR sees the page's own text too, which is better taken as it is.
    known = _letters_only(text)
    lines = [line for line in scan(partial(_rendered, page)).split("\n") if _letters_only(line) not in known]
    return "\n".join([text, *lines])


def _text_layer(letters: Any) -> str:
    """With two spaces across a wide gap, as between the cells of a table."""
    handle = letters.raw
    codes = [raw.FPDFText_GetUnicode(handle, index) for index in range(letters.count_chars())]
    parts = []
    before, after = raw.FS_RECTF(), raw.FS_RECTF()
    for index, code in enumerate(codes):
        if code == ord(" ") and 0 < index < len(codes) - 1:
            raw.FPDFText_GetLooseCharBox(handle, index - 1, before)
            raw.FPDFText_GetLooseCharBox(handle, index + 1, after)
            parts.append("  " if after.left - before.right > 1.2 * (before.top - before.bottom) > 0 else " ")
        else:
            parts.append("-\n" if code in _HYPHENS else chr(min(code, 0x10FFFF)))
    text = "".join(parts).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return re.sub(r" *\r\n?", "\n", text)


def _is_garbled(text: str) -> bool:
    """A font that does not say which letters it draws gives control codes and private characters."""
    marks = "".join(text.split())
    return sum(mark == "\ufffd" or unicodedata.category(mark)[0] == "C" for mark in marks) > len(marks) / 4


def _letters_only(text: str) -> str:
    return re.sub(r"\W", "", unicodedata.normalize("NFKC", text).casefold())


def _has_unread_picture(page: Any, letters: Any) -> bool:
    area = 0.0
    for part in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_FORM], max_depth=1):
        is_group = part.type == raw.FPDF_PAGEOBJ_FORM
        if not is_group or any(True for _ in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE], form=part.raw)):
            left, bottom, right, top = part.get_bounds()
            covered = (right - left) * (top - bottom) / (page.get_width() * page.get_height())
            if len(letters.get_text_bounded(left, bottom, right, top).strip()) < _STAMP_CHARACTERS * covered:
                area += covered
    return area >= _PICTURE_SHARE


def _rendered(page: Any) -> "Image":
    scale = min(_RENDERED_DPI / 72, math.sqrt(_RENDERED_PIXELS / (page.get_width() * page.get_height())))
    # A receipt may have been put on a page that is far smaller than its picture.
    scale = max(scale, 1500 / max(page.get_size()))
    picture: Image = page.render(scale=scale, may_draw_forms=False).to_pil()
    return picture


def _annotations(pdf: Any, page: Any, letters: Any) -> Iterator[str]:
    """What was filled in or written onto the page, which is not part of its text."""
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        try:
            subtype = raw.FPDFAnnot_GetSubtype(annotation)
            if raw.FPDFAnnot_GetFlags(annotation) & raw.FPDF_ANNOT_FLAG_HIDDEN:
                continue
            if subtype == raw.FPDF_ANNOT_WIDGET:
                yield from _field(pdf.formenv, annotation, letters)
            elif subtype not in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP):
                note = _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
                yield from [f"Note: {note}"] if note else []
        finally:
            raw.FPDFPage_CloseAnnot(annotation)


def _field(form: Any, annotation: Any, letters: Any) -> Iterator[str]:
    """Its printed label says most, since its own name is often like `Text7`."""
    is_box = bool(form) and raw.FPDFAnnot_GetFormFieldType(form, annotation) in _TICKED
    if form:
        value = _string(raw.FPDFAnnot_GetFormFieldValue, form, annotation)
        name = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, annotation)
        name = name or _string(raw.FPDFAnnot_GetFormFieldName, form, annotation)
    else:
        value, name = (_string(raw.FPDFAnnot_GetStringValue, annotation, key) for key in (b"V", b"T"))
    if is_box:
        ticked = raw.FPDFAnnot_IsChecked(form, annotation)
        value = f"ticked ({value})" if ticked else "not ticked"
    if not value:
        return
    box = raw.FS_RECTF()
    raw.FPDFAnnot_GetRect(annotation, box)
    bottom, top = sorted((box.bottom, box.top))
    before = letters.get_text_bounded(box.left - _LABEL_REACH, bottom, box.left, top)
    after = letters.get_text_bounded(box.right, bottom, box.right + _LABEL_REACH / 2, top) if is_box else ""
    label = " ".join((after or before).split()).strip(" :._")
    yield f"{label} ({name}): {value}" if label and label.casefold() != name.casefold() else f"{name}: {value}"


def _string(getter: Any, *arguments: object) -> str:
    size = getter(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(size)
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return buffer.raw[:-2].decode("utf-16-le", errors="replace").strip()
