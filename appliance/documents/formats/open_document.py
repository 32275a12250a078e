"""LibreOffice's texts, sheets and slides. They share one XML, which holds each cell as it is shown."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from appliance.core.documents import Document, UnreadableError
from appliance.documents.composer import Composer, table_row
from appliance.documents.formats import zipped
from appliance.documents.formats.sheets import add_sheet
from appliance.documents.marks import TICKED, UNTICKED, joined_strikes, numeral, raised, struck, symbols
from appliance.documents.reading import Reading
from appliance.tables.numbers import parse_number

_MOST_REPEATS = 1024
"""Empty cells and rows are recorded as repeated to the end of the sheet."""
_UNSEEN = {"tracked-changes", "binary-data"}
_ASIDES = {"note": "Note", "annotation": "Comment"}
"""They stand in the middle of a sentence, and are no part of it."""
_MARKS = {"s": " ", "tab": "\t", "line-break": "\n"}


def read_open_document(content: bytes, reading: Reading) -> Document:
    composer = Composer()
    with zipped.open_archive(content) as archive:
        if any(b"encryption-data" in archive.read(name) for name in zipped.named(archive, "META-INF/manifest.xml")):
            raise UnreadableError("encrypted", "it needs a password")
        root = zipped.parse(archive, "content.xml")
        styles = [zipped.parse(archive, name) for name in zipped.named(archive, "styles.xml")]
        _number(root, styles)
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


def _number(root: Element, sheets: list[Element]) -> None:
    """Put the number or the box before each item of a list, as LibreOffice does when it shows them."""
    styles = {style.get("name"): style for sheet in (*sheets, root) for style in sheet.iter("list-style")}
    counted: dict[str | None, list[int]] = {}
    """How far each list has come, by its id and, for the latest, by its style."""

    def label(items: Element, levels: list[Element], counts: list[int], depth: int) -> None:
        for item in items:
            if item.tag == "list-item" and len(item) and item[0].tag in ("p", "h") and depth < len(levels):
                given = item.get("start-value")
                step = int(given) - int(levels[depth].get("start-value", 1)) if given else counts[depth]
                counts[depth:] = [step + 1] + [0] * (len(levels) - depth - 1)
                item[0].text = f"{_label(levels[: depth + 1], counts)} {item[0].text or ''}".lstrip()
            for inner in item.findall("list"):
                label(inner, levels, counts, depth + 1)

    for each in root.iter("list"):
        if (style := styles.get(name := each.get("style-name"))) is not None and name:
            earlier = each.get("continue-list") or (name if each.get("continue-numbering") == "true" else "")
            counts = counted.get(earlier, [])
            counts += [0] * (len(style) - len(counts))
            counted[name] = counted[each.get("id")] = counts
            label(each, list(style), counts, 0)
            for inner in each.iter("list"):  # They have their numbers now.
                inner.attrib.pop("style-name", None)


def _label(levels: list[Element], counts: list[int]) -> str:
    level = levels[-1]
    if "num-format" not in level.attrib:
        bullet = symbols(level.get("bullet-char", ""), _font(level.find("text-properties")))
        return bullet if bullet and bullet in f"{TICKED}{UNTICKED}☑✓✔✗✘" else "-"
    numerals = [
        numeral(int(each.get("start-value", 1)) + max(count, 1) - 1, form)
        for each, count in zip(levels, counts, strict=False)
        if (form := each.get("num-format"))
    ]
    shown = ".".join(numerals[-int(level.get("display-levels", 1)) :])
    return f"{level.get('num-prefix', '')}{shown}{level.get('num-suffix', '')}" if level.get("num-format") else ""


def _font(properties: Element | None) -> str:
    return "" if properties is None else properties.get("font-name") or properties.get("font-family", "")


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
        if "none" in (element.get("display"), setting(name, "display")):
            element.text, element[:] = "", []
        if element.tag == "fieldmark" and element.get("type", "").endswith("FORMCHECKBOX"):
            ticks = (each.get("value") for each in element if each.get("name") == "Checkbox_Checked")
            element.text = TICKED if "true" in ticks else UNTICKED
        if element.text and (font := setting(name, "font-name")):
            element.text = symbols(element.text, font)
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
    """A cell that is merged downwards holds for each of its rows, unless it is a figure, which would count twice."""
    merged: dict[int, list[str]] = {}
    for child in element:
        if child.tag != "table-row":
            yield from _rows(child)
            continue
        cells: list[str] = []
        for cell in child:
            above = merged.get(len(cells)) if cell.tag == "covered-table-cell" else None
            text = above.pop() if above else _text(cell).strip()
            if "number-rows-spanned" in cell.attrib and not parse_number(text):
                merged[len(cells)] = [text] * (_repeats(cell, "number-rows-spanned") - 1)
            cells += [text] * _repeats(cell, "number-columns-repeated")
        if any(cells):
            yield from [cells] * _repeats(child, "number-rows-repeated")


def _repeats(element: Element, attribute: str) -> int:
    return min(int(element.get(attribute, 1)), _MOST_REPEATS)


def _text(element: Element) -> str:
    parts = [element.text or ""]
    for child in element:
        if child.tag in ("p", "h"):
            parts.append(f"\n{_text(child)}\n")
        elif child.tag in _ASIDES:
            said = " ".join(map(_text, (each for each in child.iter() if each.tag in ("p", "h"))))
            parts.append(f"[{_ASIDES[child.tag]}: {said}]")
        elif child.tag not in _UNSEEN:
            parts.append(_MARKS.get(child.tag) or _text(child))
        parts.append(child.tail or "")
    return joined_strikes("".join(parts))
