"""A Word file. Kreuzberg drops its headers, its comments and the words around a text box, so its XML is walked here."""

import re
import zipfile
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from appliance.core.documents import Document
from appliance.documents.composer import Composer, table_row
from appliance.documents.formats import zipped
from appliance.documents.reading import Reading

_MARGINS = {"Header": "header", "Footer": "footer", "Notes": "(?:foot|end)notes", "Comments": "comments"}
_UNSEEN = {"del", "moveFrom", "Fallback", "pPr", "rPr", "instrText"}
"""Deleted text, a second copy of a drawing for older programs, formatting, and the codes of fields."""
_MARKS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}


def read_word(content: bytes, reading: Reading) -> Document:
    composer = Composer()
    with zipped.open_archive(content) as archive:
        (main,) = zipped.named(archive, r"word/document\d*\.xml")
        _add_body(zipped.parse(archive, main), _heading_levels(archive), _Numbering(archive), composer)
        for title, part in _MARGINS.items():
            roots = [zipped.parse(archive, name) for name in zipped.named(archive, rf"word/{part}\d*\.xml")]
            lines = [_block_text(block) for root in roots for block in _outermost(root, "p", "tbl")]
            composer.section(title, "\n".join(dict.fromkeys(filter(str.strip, lines))))
        zipped.add_drawings(archive, composer, reading)
    return composer.document()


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
        return "".join(_runs(block))
    return "\n".join(table_row(_cells(row)) for row in _outermost(block, "tr"))


def _cells(row: Element) -> Iterator[str]:
    for cell in _outermost(row, "tc"):
        yield " ".join(map(_block_text, _outermost(cell, "p", "tbl")))
        for _ in range(1, min(int(_value(cell, "tcPr/gridSpan") or 1), 64)):
            yield ""


def _runs(element: Element) -> Iterator[str]:
    for child in element:
        if child.tag == "t":
            yield child.text or ""
        elif child.tag in _MARKS:
            yield _MARKS[child.tag]
        elif child.tag == "txbxContent":
            yield "\n" + "\n".join(map(_block_text, _outermost(child, "p", "tbl"))) + "\n"
        elif child.tag not in _UNSEEN:
            yield from _runs(child)


def _value(element: Element, path: str) -> str:
    found = element.find(path)
    return "" if found is None else found.get("val", "")


def _heading_levels(archive: zipfile.ZipFile) -> dict[str, int]:
    """By the id of each style. An id is in the author's language, and a name always in English."""
    roots = [zipped.parse(archive, name) for name in zipped.named(archive, r"word/styles\d*\.xml")]
    styles = [style for root in roots for style in root.iter("style")]
    return {style.get("styleId", ""): _level_named(_value(style, "name")) for style in styles}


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
            return "- "
        counts = self._counts.setdefault(name, [0] * len(levels))
        counts[depth:] = [counts[depth] + 1] + [0] * (len(levels) - depth - 1)
        label = _value(levels[depth], "lvlText")
        for at, level in enumerate(levels):
            number = int(_value(level, "start") or 1) + max(counts[at], 1) - 1
            label = label.replace(f"%{at + 1}", _numeral(number, _value(level, "numFmt")))
        return f"{label} "


def _numeral(number: int, style: str) -> str:
    if style in ("lowerLetter", "upperLetter") and 1 <= number <= 26:
        numeral = chr(ord("a") + number - 1)
    elif style in ("lowerRoman", "upperRoman") and 1 <= number < 40:
        numeral = "x" * (number // 10) + ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")[number % 10]
    else:
        return str(number)
    return numeral.upper() if style.startswith("upper") else numeral
