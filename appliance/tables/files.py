"""The tables in a file."""

import codecs
import re
from collections import Counter
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Literal

from appliance.core.formats.text_encoding import SavedText
from appliance.tables.bank_exports import BANK_EXPORT, bank_grid
from appliance.tables.delimited import delimited_grid
from appliance.tables.grid import Grid, Row, TableError
from appliance.tables.header import SAMPLE_ROWS, is_figure
from appliance.tables.printed import document_grids, markdown_grids

BLOCK = 2**20
_MARKDOWN_RULE = re.compile(r"^[ :|-]*(?:-\s*:?\s*\||\|\s*:?-)[ :|-]*$", re.MULTILINE)
_WORKBOOK_MARKS = (b"PK\3\4", b"\xd0\xcf\x11\xe0")
_MARKUP = re.compile(r"""\s*(?:(?P<XML><[?!]?[A-Za-z][^<>]*>\s*<)|(?P<JSON>\{\s*"|\[\s*[{\["]))""")

Source = Literal["table", "text", "document", "pages"]
"""A file that is named as a table, any other, the reader's text of a document, or that of a PDF or a scan."""


def grids_of(path: Path, source: Source = "table") -> list[Grid]:
    if source in ("document", "pages"):
        return document_grids(path.read_text(encoding="utf-8"), is_printed=source == "pages")
    with path.open("rb") as file:
        is_workbook = file.read(4) in _WORKBOOK_MARKS
    # Banks send text that is named .xls, so the content decides.
    if is_workbook:
        from appliance.tables.workbooks import workbook_grids

        return workbook_grids(path)
    saved = SavedText.decode(_sample(path))
    if saved is None:
        raise TableError("It is not a table: it is neither text nor a workbook.")
    if path.stat().st_size <= BLOCK and _MARKDOWN_RULE.search(saved.text) and (grids := markdown_grids(saved.text)):
        return grids
    if BANK_EXPORT.match(saved.text):
        return [bank_grid(path.read_text(encoding=saved.codec, errors="replace").removeprefix("\ufeff"))]
    if markup := _MARKUP.match(saved.text):
        raise TableError(f"It is not a table, but {markup.lastgroup}. Read it as text, or with a program.")
    grid = delimited_grid(partial(path.open, encoding=saved.codec, errors="replace"))
    if source == "text" and not _is_regular(list(islice(filter(any, grid.rows()), SAMPLE_ROWS)), grid.separator):
        raise TableError("It is not a table: its lines do not have the same columns. Read it as text.")
    return [grid]


def _is_regular(rows: list[Row], separator: str) -> bool:
    """Prose, logs and code have commas too."""
    width, count = max(Counter(map(len, rows)).items(), key=lambda pair: pair[1], default=(0, 0))
    has_figures = any(sum(is_figure(row[at]) for row in rows if len(row) == width) >= count / 2 for at in range(width))
    is_terse = all(len(cell.split()) <= 4 and not cell.endswith(".") for row in rows[:1] for cell in row)
    is_parted = width > 1 and count > 1 and (separator != "," or is_terse)
    return count >= 0.6 * len(rows) and (has_figures or is_parted)


def _sample(path: Path) -> bytes:
    """The file, or of a long one the first whole lines that are not plain ASCII, since only those show its encoding."""
    with path.open("rb") as file:
        block = file.read(BLOCK)
        if len(block) < BLOCK:
            return block
        if block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in block:
            return block[:4096]
        block += file.readline(BLOCK)
        while block.isascii() and (following := file.read(BLOCK)):
            block = following + file.readline(BLOCK)
        return block
