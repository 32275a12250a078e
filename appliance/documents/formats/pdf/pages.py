"""A PDF's text, by PDFium, with its filled forms, notes and attachments. Scanned pages go through OCR."""

import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from appliance.core.documents import Document, UnreadableError
from appliance.documents.composer import Composer, page_list
from appliance.documents.formats.pdf import drawings
from appliance.documents.formats.pdf.annotations import Annotations, annotations_of
from appliance.documents.formats.pdf.font_maps import doubtful_words
from appliance.documents.formats.pdf.words import Frame, Letters, pieces
from appliance.documents.layout.pages import TYPED_GAP, Pages
from appliance.documents.reading import Reading, ScannedPages, check_pages

if TYPE_CHECKING:
    from PIL.Image import Image

_RENDERED_DPI = 250
_RENDERED_PIXELS = 12_000_000
_PICTURE_SHARE = 0.05
"""Of a page. Less than this is a logo."""
_STAMP_CHARACTERS = 200
"""A scanner's stamp or a page number lies over a scan. More than this is the text of an earlier OCR."""


def read_pdf(content: bytes, reading: Reading) -> Document:
    composer, scanned, layout, garbled = Composer(), ScannedPages(reading), Pages(), []
    with closing(_open(content)) as pdf:
        check_pages(len(pdf))
        if pdf.get_formtype() == raw.FORMTYPE_XFA_FULL:
            composer.leave_out("its form is of the XFA kind, which only Adobe's programs show")
        else:
            pdf.init_forms()
        for number in range(1, len(pdf) + 1):
            composer.page(number)
            with closing(pdf[number - 1]) as page, closing(page.get_textpage()) as text_page:
                added = annotations_of(pdf, page, text_page)
                text, is_garbled = _page_text(page, text_page, added, layout, partial(scanned.read, number))
                composer.add(text)
                composer.add("\n".join(added.lines))
                garbled += [number] if is_garbled else []
        if garbled:
            composer.leave_out(f"{page_list(garbled)}: the typed text, which a font spells wrongly, so OCR was used")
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


def _page_text(
    page: Any, text_page: Any, added: Annotations, layout: Pages, scan: Callable[[Callable[[], "Image"]], str]
) -> tuple[str, bool]:
    """Also whether its typed text was rubbish."""
    letters = Letters(text_page)
    directions = list(letters.by_direction())
    if not directions:
        return scan(partial(_rendered, page)) if raw.FPDFPage_CountObjects(page) else "", False
    doubtful = doubtful_words(letters, *directions[0])
    seen = scan(partial(_rendered, page)) if doubtful or _has_unread_picture(page, text_page) else ""
    if doubtful:
        legible = _letters_only(seen)
        if sum((_letters_only(word) or word) in legible for word in doubtful) < len(doubtful) / 2:
            return seen, True
    shapes = drawings.shapes_of(page)
    boxes = [*added.strokes, *(shape.box for shape in shapes)]

    def typed(frame: Frame, words: Sequence[tuple[int, int]]) -> str:
        placed = pieces(letters, frame, words, drawings.strokes(boxes, frame))
        fields = [(frame.box(box), is_ticked) for box, is_ticked in added.tick_boxes if frame is directions[0][0]]
        return layout.text(drawings.with_fields(drawings.with_tick_boxes(placed, shapes, frame), fields), TYPED_GAP)

    text = "\n\n".join(typed(*direction) for direction in directions)
    if not seen or doubtful:
        return text, False
    # OCR sees the page's own text too, which is better taken as it is.
    known = _letters_only(text)
    new = [
        [line for line in part.split("\n") if _letters_only(line) not in known]
        for part in seen.split("\n\n")
        if not (part.startswith("|") and _letters_only(part.partition("\n")[0]) in known)
    ]
    return "\n\n".join([text, *filter(None, map("\n".join, new))]), False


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
