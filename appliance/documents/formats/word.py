"""A Word file. Kreuzberg drops its headers, its comments and the words around a text box, so its XML is walked here."""

import re
import zipfile
from collections.abc import Iterator
from itertools import accumulate, islice
from xml.etree.ElementTree import Element

from appliance.core.documents import Document
from appliance.documents.composer import Composer, table_row
from appliance.documents.formats import zipped
from appliance.documents.marks import TICKED, UNTICKED, joined_strikes, numeral, raised, struck, symbols
from appliance.documents.reading import Reading
from appliance.tables.numbers import parse_number

_MARGINS = {"Header": "header", "Footer": "footer", "Notes": "(?:foot|end)notes", "Comments": "comments"}
_UNSEEN = {"del", "moveFrom", "Fallback", "pPr", "rPr", "instrText"}
"""Deleted text, a second copy of a drawing for older programs, formatting, and the codes of fields."""
_NUMERALS = {"lowerLetter": "a", "upperLetter": "A", "lowerRoman": "i", "upperRoman": "I"}
_MARKS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_OFF = ("0", "false", "off")


def read_word(content: bytes, reading: Reading) -> Document:
    composer = Composer()
    with zipped.open_archive(content) as archive:
        (main,) = zipped.named(archive, r"word/document\d*\.xml")
        sheets = [zipped.parse(archive, name) for name in zipped.named(archive, r"word/styles\d*\.xml")]
        styles = {style.get("styleId", ""): style for sheet in sheets for style in sheet.iter("style")}
        # A style's id is in the author's language, and its name always in English.
        levels = {id_: _level_named(_value(style, "name")) for id_, style in styles.items()}
        _add_body(_marked(zipped.parse(archive, main), styles), levels, _Numbering(archive), composer)
        for title, part in _MARGINS.items():
            names = zipped.named(archive, rf"word/{part}\d*\.xml")
            roots = [_marked(zipped.parse(archive, name), styles) for name in names]
            lines = [_block_text(block) for root in roots for block in _outermost(root, "p", "tbl")]
            composer.section(title, "\n".join(dict.fromkeys(filter(str.strip, lines))))
        zipped.add_drawings(archive, composer, reading)
    return composer.document()


def _marked(root: Element, styles: dict[str, Element]) -> Element:
    """Write into each run's text what its formatting says."""
    for paragraph in root.iter("p"):
        inherited = _formats(styles, _value(paragraph, "pPr/pStyle"))
        for run in _outermost(paragraph, "r"):
            formats = [*run.findall("rPr"), *_formats(styles, _value(run, "rPr/rStyle")), *inherited]
            font = next((fonts.get("ascii", "") for each in formats for fonts in each.iter("rFonts")), "")
            for child in run:
                if child.tag == "sym":
                    child.tag, child.text = "t", symbols(chr(int(child.get("char", "20"), 16)), child.get("font", ""))
                if child.tag == "t" and formats:
                    child.text = _formatted(symbols(child.text or "", font), formats)
    return root


def _formats(styles: dict[str, Element], name: str) -> list[Element]:
    """Of a style and those that it is based on."""
    chain: list[Element] = []
    while (style := styles.get(name)) is not None and style not in chain:
        chain.append(style)
        name = _value(style, "basedOn")
    return [formats for style in chain for formats in style.findall("rPr")]


def _formatted(text: str, formats: list[Element]) -> str:
    if _is_on(formats, "vanish"):
        return ""
    if next(filter(None, (_value(each, "vertAlign") for each in formats)), "") == "superscript":
        text = raised(text)
    return struck(text) if _is_on(formats, "strike") or _is_on(formats, "dstrike") else text


def _is_on(elements: list[Element], *tags: str) -> bool:
    """The first that is given decides."""
    given = (found for element in elements for tag in tags for found in element.findall(tag))
    return next((found.get("val") not in _OFF for found in given), False)


def _add_body(root: Element, levels: dict[str, int], numbering: "_Numbering", composer: Composer) -> None:
    # Word records where its pages broke when it last showed them. Other programs leave no such marks.
    has_pages, page = root.find(".//lastRenderedPageBreak") is not None, 1
    for block in _outermost(root, "p", "tbl"):
        if has_pages:
            composer.page(page)
            page += len(block.findall(".//lastRenderedPageBreak"))
        text = numbering.label(block) + _block_text(block)
        style = _value(block, "pPr/pStyle")
        if level := levels.get(style) or _level_named(style):
            composer.heading(level, text)
        else:
            composer.add(text)


def _outermost(element: Element, *tags: str) -> Iterator[Element]:
    """Also those inside content controls and tracked insertions."""
    for child in element:
        if child.tag in tags:
            yield child
        elif child.tag not in _UNSEEN:
            yield from _outermost(child, *tags)


def _block_text(block: Element) -> str:
    if block.tag == "p":
        return joined_strikes("".join(_runs(block)))
    rows = (row for row in _outermost(block, "tr") if row.find("trPr/del") is None)
    return "\n".join(map(table_row, islice(accumulate(rows, _cells, initial=list[str]()), 1, None)))


def _cells(above: list[str], row: Element) -> list[str]:
    """A cell that is merged downwards holds for each of its rows, unless it is a figure, which would count twice."""
    cells = [""] * min(int(_value(row, "trPr/gridBefore") or 0), 64)
    for cell in _outermost(row, "tc"):
        goes_on = cell.find("tcPr/vMerge") is not None and _value(cell, "tcPr/vMerge") != "restart"
        label = "".join(above[len(cells) :][:1]) if goes_on else ""
        is_carried = label and not parse_number(label)
        cells.append(label if is_carried else " ".join(map(_block_text, _outermost(cell, "p", "tbl"))))
        cells += [""] * (min(int(_value(cell, "tcPr/gridSpan") or 1), 64) - 1)
    return cells


def _runs(element: Element) -> Iterator[str]:
    for child in element:
        if child.tag == "t":
            yield child.text or ""
        elif child.tag in _MARKS:
            yield _MARKS[child.tag]
        elif child.tag == "checkBox":
            yield TICKED if _is_on([child], "checked", "default") else UNTICKED
        elif child.tag == "ddList":
            choices = [entry.get("val", "") for entry in child.iter("listEntry")]
            yield from choices[int(_value(child, "result") or _value(child, "default") or 0) :][:1]
        elif child.tag == "txbxContent":
            yield "\n" + "\n".join(map(_block_text, _outermost(child, "p", "tbl"))) + "\n"
        elif child.tag not in _UNSEEN:
            yield from _runs(child)


def _value(element: Element, path: str) -> str:
    found = element.find(path)
    return "" if found is None else found.get("val", "")


def _level_named(name: str) -> int:
    found = re.fullmatch(r"heading ?(\d)|title", name, re.IGNORECASE)
    return int(found[1] or 1) if found else 0


class _Numbering:
    """The numbers of clauses and lists, which Word works out as it shows them."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._lists: dict[str, list[Element]] = {}
        self._counts: dict[str, list[int]] = {}
        for name in zipped.named(archive, r"word/numbering\.xml"):
            root = zipped.parse(archive, name)
            kinds = {kind.get("abstractNumId"): kind.findall("lvl") for kind in root.iter("abstractNum")}
            for each in root.iter("num"):
                self._lists[each.get("numId", "")] = kinds.get(_value(each, "abstractNumId"), [])

    def label(self, paragraph: Element) -> str:
        name, depth = _value(paragraph, "pPr/numPr/numId"), int(_value(paragraph, "pPr/numPr/ilvl") or 0)
        levels = self._lists.get(name, [])
        if not 0 <= depth < len(levels):
            return ""
        if _value(levels[depth], "numFmt") == "bullet":
            font = next((fonts.get("ascii", "") for fonts in levels[depth].iter("rFonts")), "")
            bullet = symbols(_value(levels[depth], "lvlText"), font)
            return f"{bullet if bullet in (TICKED, UNTICKED) else '-'} "
        counts = self._counts.setdefault(name, [0] * len(levels))
        counts[depth:] = [counts[depth] + 1] + [0] * (len(levels) - depth - 1)
        label = _value(levels[depth], "lvlText")
        for at, level in enumerate(levels):
            number = int(_value(level, "start") or 1) + max(counts[at], 1) - 1
            label = label.replace(f"%{at + 1}", numeral(number, _NUMERALS.get(_value(level, "numFmt"), "1")))
        return f"{label} "
