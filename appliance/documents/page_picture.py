"""A program in the sandbox: one page of a PDF or a picture, as a JPEG or as its words with their places.

Its arguments are the job, the file's kind, the page and the longest side. Its input is the file, and its output JSON.
"""

import base64
import io
import json
import os
import re
import sys
from collections.abc import Iterator
from typing import Any

import pypdfium2 as pdfium
from PIL import Image

from appliance.core.documents import UnreadableError
from appliance.documents.formats.pdf.words import Letters
from appliance.documents.formats.pictures import upright
from appliance.documents.reading import is_icon

Word = tuple[str, float, float, float, float]
"""With its left, top, right and bottom, as shares of the page."""

_FEWEST_TYPED_WORDS = 20
"""With fewer, the page may be a scan under a stamp."""


def _page(content: bytes, kind: str, number: int, side: int) -> tuple[Image.Image, int, Any]:
    """Its picture, the number of pages, and PDFium's bitmap of it if it is a PDF's."""
    if kind != "PDF":
        picture = upright(content, number, side**2)
        picture.thumbnail((side, 3 * side))
        with Image.open(io.BytesIO(content)) as whole:
            return picture, getattr(whole, "n_frames", 1) if whole.format == "TIFF" else 1, None
    pdf = pdfium.PdfDocument(content)
    pdf.init_forms()
    page = pdf[number - 1]
    bitmap = page.render(scale=min(side / page.get_width(), 3 * side / page.get_height()))
    return bitmap.to_pil().convert("RGB"), len(pdf), (page, bitmap)


def _typed_words(page: Any, bitmap: Any) -> Iterator[Word]:
    letters, places = page.get_textpage(), bitmap.get_posconv(page)
    for word in re.finditer(r"\S+", Letters(letters).text):
        boxes = [letters.get_charbox(at, loose=True) for at in (word.start(), word.end() - 1)]
        xs, ys = zip(*(places.to_bitmap(*corner) for box in boxes for corner in (box[:2], box[2:])), strict=True)
        yield word[0], min(xs) / bitmap.width, min(ys) / bitmap.height, max(xs) / bitmap.width, max(ys) / bitmap.height


def _scanned_words(picture: Image.Image) -> Iterator[Word]:
    """OCR places whole lines, so a word gets the share of its line that its letters have, and a little more."""
    from appliance.documents.ocr import lines

    for text, (top_left, top_right, bottom_right, bottom_left) in lines(picture):
        for word in re.finditer(r"\S+", text):
            shares = (max(0, word.start() - 0.7) / len(text), min(len(text), word.end() + 0.7) / len(text))
            edges = ((top_left, top_right), (bottom_left, bottom_right))
            xs, ys = zip(*((a + share * (b - a)) / picture.size for a, b in edges for share in shares), strict=True)
            yield word[0], float(min(xs)), float(min(ys)), float(max(xs)), float(max(ys))


def _answer(job: str, kind: str, number: str, side: str) -> dict[str, Any]:
    picture, pages, drawn = _page(sys.stdin.buffer.read(), kind, int(number), int(side))
    if job == "words":
        words = list(_typed_words(*drawn)) if drawn else []
        may_be_scanned = len(words) < _FEWEST_TYPED_WORDS and not is_icon(picture)
        return {"words": [*words, *_scanned_words(picture)] if may_be_scanned else words}
    saved = io.BytesIO()
    picture.save(saved, "JPEG", quality=80, comment=b"")
    jpeg = base64.b64encode(saved.getvalue()).decode()
    return {"jpeg": jpeg, "width": picture.width, "height": picture.height, "pages": pages}


def main() -> None:
    with os.fdopen(os.dup(1), "w") as output:
        os.dup2(2, 1)  # Whatever a library prints must not land in the answer.
        try:
            json.dump(_answer(*sys.argv[1:]), output)
        except (UnreadableError, pdfium.PdfiumError) as error:
            sys.exit(str(error))


if __name__ == "__main__":
    main()
