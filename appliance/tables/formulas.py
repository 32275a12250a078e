"""What a workbook's cells hold besides plain values. A program that writes formulas seldom saves their results."""

import io
import re
import zipfile
from collections.abc import Iterator

_SHEET = re.compile(r"xl/worksheets/[^/]+\.xml")
_RESULT = re.compile(rb"(?:</(?:\w+:)?f>|<(?:\w+:)?f [^<>]*/>)\s*(?:<(?:\w+:)?v>([^<]*))?")
_EMPTY_TEXT = re.compile(rb't="str"[^<>]*><f(?:[^<>]*/>|[^<>]*>[^<]*</f>)(?:<v ?/>|<v></v>)</c>')
_ON_LOAD = re.compile(rb'fullCalcOnLoad="(?:1|true)"')
_ERROR = re.compile(rb'<c r="(\w+)"[^<>]*t="e"[^<>]*>(?:<f[^<>]*/>|<f[^<>]*>[^<]*</f>)?<v>([^<]*)')
_STRIKE = re.compile(rb'<strike(?: val="(?:1|true)")? ?/>')
_UNSAVED_IN_ODS = re.compile(rb"<table:table-cell (?![^<>]*office:value)[^<>]*table:formula=[^<>]*/>")
_MOST_UNPACKED_BYTES = 2**31


def calculated(content: bytes) -> tuple[bytes, str | None]:
    """The workbook with the results of its formulas, and what is still lacking."""
    sheets = list(_parts(content, _SHEET))
    results = [result for sheet in sheets for result in _RESULT.findall(sheet)]
    unsaved = results.count(b"") - sum(len(_EMPTY_TEXT.findall(sheet)) for sheet in sheets if b't="str"' in sheet)
    asks_for_it = any(_ON_LOAD.search(book) for book in _parts(content, "xl/workbook.xml"))
    if not results or not (unsaved or asks_for_it or set(results) == {b"0"}):
        return content, None
    import formualizer

    try:
        done = formualizer.recalculate_xlsx_bytes(content)
    except (OSError, ValueError, RuntimeError) as error:
        cause = " ".join(str(error).split())[-100:]
        return content, f"the results of its formulas, which were not calculated and may show as 0 or empty ({cause})"
    unknown = ", ".join(str(each["name"]) for each in done["summary"]["unknown_functions"])
    return done["bytes"], f"the results of formulas with {unknown}, which were not calculated" if unknown else None


def cell_remarks(content: bytes) -> Iterator[str]:
    """What the values alone do not show."""
    if errors := [found for sheet in _parts(content, _SHEET) if b't="e"' in sheet for found in _ERROR.findall(sheet)]:
        cell, error = (part.decode(errors="replace")[:20] for part in errors[0])
        yield f"Formulas that fail count as empty. The workbook has {len(errors)}, such as {error} in {cell}"
    if unsaved := sum(len(_UNSAVED_IN_ODS.findall(part)) for part in _parts(content, "content.xml")):
        yield f"Formulas that were never calculated count as empty. The workbook has {unsaved}"
    styles = _parts(content, r"xl/(?:styles|sharedStrings)\.xml|content\.xml")
    if any(_STRIKE.search(part) or b'text-line-through-style="solid"' in part for part in styles):
        yield "The workbook has text that is struck through, which counts here like any other. read_file marks it"


def _parts(content: bytes, names: str | re.Pattern[str]) -> Iterator[bytes]:
    """None of an older or damaged workbook, whose reader says what is wrong with it."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for member in archive.infolist():
                if re.fullmatch(names, member.filename) and member.file_size <= _MOST_UNPACKED_BYTES:
                    yield archive.read(member)
    except zipfile.BadZipFile:
        return
