"""LibreOffice's texts, sheets and slides. They share one XML, which holds each cell as it is shown."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from appliance.core.documents import Document, UnreadableError
from appliance.documents.composer import Composer, table_row
from appliance.documents.formats import zipped
from appliance.documents.formats.sheets import add_sheet
from appliance.documents.marks import TICKED, UNTICKED, joined_strikes, raised, struck
from appliance.documents.reading import Reading

_MOST_REPEATS = 1024
"""Empty cells and rows are recorded as repeated to the end of the sheet."""
_UNSEEN = {"tracked-changes", "creator", "date", "note-citation", "binary-data"}
_MARKS = {"s": " ", "tab": "\t", "line-break": "\n"}


def read_open_document(content: bytes, reading: Reading) -> Document:
    composer = Composer()
    with zipped.open_archive(content) as archive:
        if any(b"encryption-data" in archive.read(name) for name in zipped.named(archive, "META-INF/manifest.xml")):
            raise UnreadableError("encrypted", "it needs a password")
        root = zipped.parse(archive, "content.xml")
        styles = [zipped.parse(archive, name) for name in zipped.named(archive, "styles.xml")]
        _mark(root, styles)
        for table in root.iterfind("body/spreadsheet/table"):
            add_sheet(composer, table.get("name", ""), _rows(table))
        if lacking := sum("formula" in cell.attrib and not len(cell) for cell in root.iter("table-cell")):
            composer.leave_out(f"the results of {lacking} formulas, which were saved without one")
        for number, slide in enumerate(root.iterfind("body/presentation/page"), 1):
            composer.page(number)
            _add_blocks(slide, composer)
        for body in root.iterfind("body/text"):
            _add_blocks(body, composer)
            for title in ("Header", "Footer"):
                margins = [_text(margin).strip() for each in styles for margin in each.iter(title.lower())]
                composer.section(title, "\n".join(dict.fromkeys(margins)))
        zipped.add_drawings(archive, composer, reading)
    return composer.document()


def _mark(root: Element, sheets: list[Element]) -> None:
    """Write into the text what its styles and its form's controls say."""
    styles = {style.get("name"): style for sheet in (*sheets, root) for style in sheet.iter("style")}
    controls = {control.get("id"): control for form in root.iter("form") for control in form.iter()}

    def setting(name: str | None, key: str) -> str | None:
        for _ in styles:  # Bounded, since styles may name each other.
            if (style := styles.get(name)) is None or name is None:
                break
            if value := next((each.get(key) for each in style.iter("text-properties")), None):
                return value
            name = style.get("parent-style-name")
        return None

    def mark(element: Element, is_struck: bool) -> None:
        name = element.get("style-name")
        if strike := setting(name, "text-line-through-style"):
            is_struck = strike != "none"
        if element.tag == "control" and (control := controls.get(element.get("control"))) is not None:
            element.text = _shown_control(control)
        if element.text and re.match(r"super|[1-9]", setting(name, "text-position") or ""):
            element.text = raised(element.text)
        element.text = struck(element.text or "") if is_struck else element.text
        for child in element:
            mark(child, is_struck)
            child.tail = struck(child.tail or "") if is_struck else child.tail

    mark(root, False)


def _shown_control(control: Element) -> str:
    if control.tag not in ("checkbox", "radio"):
        return control.get("current-value") or control.get("value", "")
    is_ticked = control.get("current-state") == "checked" or control.get("current-selected") == "true"
    return f"{TICKED if is_ticked else UNTICKED} {control.get('label', '')}"


def _add_blocks(element: Element, composer: Composer) -> None:
    for child in element:
        if child.tag == "h":
            composer.heading(int(child.get("outline-level", 1)), _text(child))
        elif child.tag == "p":
            composer.add(_text(child))
        elif child.tag == "table":
            composer.add("\n".join(map(table_row, _rows(child))))
        elif child.tag not in _UNSEEN:
            _add_blocks(child, composer)


def _rows(element: Element) -> Iterator[list[str]]:
    for child in element:
        if child.tag != "table-row":
            yield from _rows(child)
            continue
        cells: list[str] = []
        for cell in child:
            cells += [_text(cell).strip()] * _repeats(cell, "number-columns-repeated")
        if any(cells):
            yield from [cells] * _repeats(child, "number-rows-repeated")


def _repeats(element: Element, attribute: str) -> int:
    return min(int(element.get(attribute, 1)), _MOST_REPEATS)


def _text(element: Element) -> str:
    parts = [element.text or ""]
    for child in element:
        if child.tag in ("p", "h"):
            parts.append(f"\n{_text(child)}\n")
        elif child.tag not in _UNSEEN:
            parts.append(_MARKS.get(child.tag) or _text(child))
        parts.append(child.tail or "")
    return joined_strikes("".join(parts))
