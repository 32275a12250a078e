"""The tables in a file."""

import codecs
import re
from functools import partial
from pathlib import Path

from appliance.core.formats.text_encoding import SavedText
from appliance.tables.delimited import delimited_grid
from appliance.tables.grid import Grid, TableError
from appliance.tables.printed import markdown_grids, spaced_grids

_BLOCK = 2**20
_MARKDOWN_RULE = re.compile(r"^[ :|-]*(?:-\s*:?\s*\||\|\s*:?-)[ :|-]*$", re.MULTILINE)
_WORKBOOK_MARKS = (b"PK\3\4", b"\xd0\xcf\x11\xe0")


def grids_of(path: Path, is_document: bool = False) -> list[Grid]:
    """With `is_document`, the file holds the text that the reader made of a Word file, a PDF or the like."""
    if is_document:
        text = path.read_text(encoding="utf-8")
        return markdown_grids(text) or spaced_grids(text)
    with path.open("rb") as file:
        is_workbook = file.read(4) in _WORKBOOK_MARKS
    # Banks send text that is named .xls, so the content decides.
    if is_workbook:
        from appliance.tables.workbooks import workbook_grids

        return workbook_grids(path)
    saved = SavedText.decode(_sample(path))
    if saved is None:
        raise TableError("It is not a table: it is neither text nor a workbook.")
    if path.stat().st_size <= _BLOCK and _MARKDOWN_RULE.search(saved.text) and (grids := markdown_grids(saved.text)):
        return grids
    return [delimited_grid(partial(path.open, encoding=saved.codec, errors="replace"))]


def _sample(path: Path) -> bytes:
    """The file, or of a long one the first whole lines that are not plain ASCII, since only those show its encoding."""
    with path.open("rb") as file:
        block = file.read(_BLOCK)
        if len(block) < _BLOCK:
            return block
        if block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in block:
            return block[:4096]
        block += file.readline(_BLOCK)
        while block.isascii() and (following := file.read(_BLOCK)):
            block = following + file.readline(_BLOCK)
        return block
