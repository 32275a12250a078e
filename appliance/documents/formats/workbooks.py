"""Excel's workbooks, with each cell as its format shows it: 3.75% and 01067, not 0.0375 and 1067."""

import io
import re
import warnings
import zipfile
from datetime import datetime, time, timedelta
from decimal import ROUND_HALF_UP, Decimal
from functools import lru_cache
from typing import Any

import openpyxl
from openpyxl.cell.rich_text import CellRichText
from python_calamine import CalamineWorkbook

from appliance.core.documents import Document
from appliance.documents.composer import Composer
from appliance.documents.formats import zipped
from appliance.documents.formats.sheets import add_sheet
from appliance.documents.marks import STRIKE, joined_strikes, struck
from appliance.documents.reading import Reading
from appliance.tables.formulas import calculated
from appliance.tables.numbers import spell_duration

_NO_FORMATS = "the formats of its cells, so 3.75% reads 0.0375 and no strike shows; saved again as .xlsx they are kept"
_FORMAT_PARTS = re.compile(
    r'"(?P<quoted>[^"]*)"|\\(?P<escaped>.)|\[\$(?P<currency>[^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].|(.)'
)
_DIGITS = re.compile(r"[#?,]*0[0#?,]*(?:\.(?P<decimals>[0#?]*))?|[#?,]*\.(?P<only_decimals>0+)")


def read_excel(content: bytes, reading: Reading) -> Document:
    composer = Composer()
    with zipped.open_archive(content) as archive, warnings.catch_warnings(action="ignore"):
        content, lacking = calculated(content)
        try:
            book = openpyxl.load_workbook(
                io.BytesIO(content), read_only=True, data_only=True, keep_links=False, rich_text=True
            )
        except (OSError, KeyError, TypeError, ValueError, IndexError):
            # openpyxl refuses many files that other programs write, for a fault in their styles or their index.
            _add_values(content, composer)
            if "xl/styles.xml" in archive.namelist():
                composer.leave_out(_NO_FORMATS)
        else:
            _add_formatted(book, composer)
        composer.section("Comments", _comments(archive))
        if lacking:
            composer.leave_out(lacking)
        zipped.add_drawings(archive, composer, reading)
    return composer.document()


def read_old_excel(content: bytes, reading: Reading) -> Document:
    if content.lstrip(b"\xef\xbb\xbf \r\n\t").startswith(b"<"):  # As banks export it.
        from appliance.documents.formats.converted import read_html

        return read_html(content, reading)
    composer = Composer()
    _add_values(content, composer)
    composer.leave_out(_NO_FORMATS)
    return composer.document()


def _add_formatted(book: Any, composer: Composer) -> None:
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # Many programs record a wrong size.
        rows = ([_shown_cell(cell) for cell in row] for row in sheet.iter_rows())
        add_sheet(composer, sheet.title if sheet.sheet_state == "visible" else f"{sheet.title} (hidden)", rows)
    book.close()


def _shown_cell(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, CellRichText):
        value = joined_strikes("".join(struck(str(run)) if _is_struck(run) else str(run) for run in value))
    try:
        text = shown(value, cell.number_format or "")
        return struck(text.replace(STRIKE, "")) if _is_struck(cell) else text
    except IndexError:  # It names a style that the file lacks.
        return shown(value, "")


def _is_struck(part: Any) -> bool:
    return not isinstance(part, str) and bool(part.font.strike)


def _add_values(content: bytes, composer: Composer) -> None:
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    for name in book.sheet_names:
        rows = book.get_sheet_by_name(name).to_python()
        add_sheet(composer, name, ([shown(cell, "") for cell in row] for row in rows))


def _comments(archive: zipfile.ZipFile) -> str:
    lines = []
    for name in zipped.named(archive, r"xl/(comments/)?comments?\d*\.xml"):
        for comment in zipped.parse(archive, name).iter("comment"):
            lines.append(f"{comment.get('ref')}: {''.join(run.text or '' for run in comment.iter('t'))}")
    return "\n".join(lines)


def shown(value: object, number_format: str) -> str:
    """Dates are written the ISO way, whatever their format. Digits are never grouped, so that a search finds them."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime):
        return str(value.date()) if value.time() == time() else value.isoformat(" ", "seconds")
    if isinstance(value, timedelta):
        return spell_duration(value)
    if not isinstance(value, int | float):
        return str(value)
    plain = format(value, ".15g")
    if (layout := _layout(number_format)) is None or "e" in plain or "n" in plain:
        return plain
    before, whole, decimals, after, is_percentage = layout
    number = abs(Decimal(plain)) * (100 if is_percentage else 1)
    rounded = number.quantize(Decimal(1).scaleb(-decimals), ROUND_HALF_UP)
    digits = f"{rounded:0{whole + decimals + bool(decimals)}f}"
    return f"{'-' if value < 0 and rounded else ''}{before}{digits}{after}".strip()


@lru_cache(maxsize=1000)
def _layout(number_format: str) -> tuple[str, int, int, str, bool] | None:
    """The text before the number, its least digits, its decimals, the text after, and whether it is a percentage.

    None for General and for what is too intricate, such as fractions and powers of ten.
    """
    codes, literals = "", []
    for part in _FORMAT_PARTS.finditer(number_format):
        if part[4] == ";":
            break
        codes += part[4] or "\0"
        literals.append(part[4] or part["quoted"] or part["escaped"] or part["currency"] or "")
    runs = list(_DIGITS.finditer(codes))
    if len(runs) != 1 or re.search(r"[Ee/]|,(?![0#?])", codes):
        return None
    digits = runs[0]
    decimals = min(len(digits["decimals"] or digits["only_decimals"] or ""), 10)
    whole = digits[0].partition(".")[0].count("0")
    return "".join(literals[: digits.start()]), whole, decimals, "".join(literals[digits.end() :]), "%" in codes
