"""What was filled in or written onto a page, which is not part of its text."""

import ctypes
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pypdfium2.raw as raw

from appliance.documents.formats.pdf.words import Box

_LABEL_REACH = 250
_TICKED = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
_OVER_TEXT = {
    raw.FPDF_ANNOT_HIGHLIGHT: "Highlighted",
    raw.FPDF_ANNOT_UNDERLINE: "Underlined",
    raw.FPDF_ANNOT_SQUIGGLY: "Underlined",
    raw.FPDF_ANNOT_CIRCLE: "Circled",
    raw.FPDF_ANNOT_SQUARE: "Boxed",
    raw.FPDF_ANNOT_INK: "Drawn on by hand",
    raw.FPDF_ANNOT_REDACT: "Marked to be removed",
}
_LABELS = {raw.FPDF_ANNOT_CARET: "Inserted", raw.FPDF_ANNOT_STAMP: "Stamp"}


@dataclass
class Annotations:
    lines: list[str] = field(default_factory=list)
    strokes: list[Box] = field(default_factory=list)
    """Lines that may run through words."""
    tick_boxes: list[tuple[Box, bool]] = field(default_factory=list)
    """Each with whether it is ticked. They are put into the page's text, where their place tells their label."""


def annotations_of(pdf: Any, page: Any, letters: Any) -> Annotations:
    found = Annotations()
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        try:
            subtype = raw.FPDFAnnot_GetSubtype(annotation)
            if raw.FPDFAnnot_GetFlags(annotation) & raw.FPDF_ANNOT_FLAG_HIDDEN:
                continue
            is_field, form = subtype == raw.FPDF_ANNOT_WIDGET, pdf.formenv
            if is_field and form and raw.FPDFAnnot_GetFormFieldType(form, annotation) in _TICKED:
                is_ticked = bool(raw.FPDFAnnot_IsChecked(form, annotation))
                found.tick_boxes += ((box, is_ticked) for box in _boxes(annotation))
                name, value = _name_and_value(form, annotation)
                choice = "" if value.lower() in ("yes", "on", "1") else f" ({value})"
                found.lines.append(f"{name}: ticked{choice}" if is_ticked else f"{name}: not ticked")
            elif is_field:
                found.lines += _filled_in(form, annotation, letters)
            elif subtype not in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP):
                found.lines += _remarks(subtype, annotation, letters)
            if subtype in (raw.FPDF_ANNOT_STRIKEOUT, raw.FPDF_ANNOT_LINE):
                found.strokes += (stroke for box in _boxes(annotation) for stroke in _centre_lines(box))
        finally:
            raw.FPDFPage_CloseAnnot(annotation)
    return found


def _remarks(subtype: int, annotation: Any, letters: Any) -> Iterator[str]:
    if subtype in _OVER_TEXT:
        covered = " ".join(word for box in _boxes(annotation) for word in letters.get_text_bounded(*box).split())
        if covered or subtype == raw.FPDF_ANNOT_INK:
            yield f"{_OVER_TEXT[subtype]}: {covered or '(beside the text)'}"
    note = _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
    if subtype == raw.FPDF_ANNOT_STAMP:
        note = note or _string(raw.FPDFAnnot_GetStringValue, annotation, b"Name") or "(a picture)"
    if note:
        yield f"{_LABELS.get(subtype, 'Note')}: {note}"


def _boxes(annotation: Any) -> Iterator[Box]:
    """One for each line of text that it marks."""
    count, corners, whole = raw.FPDFAnnot_CountAttachmentPoints(annotation), raw.FS_QUADPOINTSF(), raw.FS_RECTF()
    for index in range(count):
        raw.FPDFAnnot_GetAttachmentPoints(annotation, index, corners)
        xs, ys = (corners.x1, corners.x2, corners.x3, corners.x4), (corners.y1, corners.y2, corners.y3, corners.y4)
        yield min(xs), min(ys), max(xs), max(ys)
    if not count and raw.FPDFAnnot_GetRect(annotation, whole):
        yield whole.left, min(whole.bottom, whole.top), whole.right, max(whole.bottom, whole.top)


def _centre_lines(box: Box) -> tuple[Box, Box]:
    """Both, since the writing may run either way."""
    left, bottom, right, top = box
    x, y = (left + right) / 2, (bottom + top) / 2
    return (left, y, right, y), (x, bottom, x, top)


def _name_and_value(form: Any, field: Any) -> tuple[str, str]:
    if not form:
        return _string(raw.FPDFAnnot_GetStringValue, field, b"T"), _string(raw.FPDFAnnot_GetStringValue, field, b"V")
    name = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, field)
    name = name or _string(raw.FPDFAnnot_GetFormFieldName, form, field)
    return name, _string(raw.FPDFAnnot_GetFormFieldValue, form, field)


def _filled_in(form: Any, annotation: Any, letters: Any) -> Iterator[str]:
    """A field's printed label says most, since its own name is often like `Text7`."""
    name, value = _name_and_value(form, annotation)
    if not value:
        return
    box = raw.FS_RECTF()
    raw.FPDFAnnot_GetRect(annotation, box)
    bottom, top = sorted((box.bottom, box.top))
    before = letters.get_text_bounded(box.left - _LABEL_REACH, bottom, box.left, top)
    label = " ".join(before.split()).strip(" :._")
    yield f"{label} ({name}): {value}" if label and label.casefold() != name.casefold() else f"{name}: {value}"


def _string(getter: Any, *arguments: object) -> str:
    size = getter(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(size)
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return buffer.raw[:-2].decode("utf-16-le", errors="replace").strip()
