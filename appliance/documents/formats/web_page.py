"""A web page's source, with what Kreuzberg would drop put into words: strikes by style, and what forms hold.

Kreuzberg also garbles a table inside a table, which is how shops lay out mail, and loses cells with no end tag.
"""

import re
from dataclasses import dataclass, field
from html import escape
from html.parser import HTMLParser

from appliance.documents.marks import TICKED, UNTICKED, raised, struck

_STRIKING = frozenset(("s", "strike", "del"))
_EMPTY = frozenset(("area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "wbr"))
_STRESSING = ("b", "strong", "i", "em", "ins", "mark", "sup")
_DROPPED = frozenset(("form", "fieldset", "select", "textarea", "option", "meta", *_STRESSING, *_STRIKING))
"""Only their tags. Kreuzberg would leave out what is in them, or mark it in a way of its own."""
_UNSHOWN_INPUTS = ("hidden", "password", "submit", "button", "reset", "image")
_STRIKING_RULE = re.compile(r"(?:^|(?<=[{}]))([^{}]*+)\{[^{}]*line-through")
_DEEPEST = 500
_TABLE_DEPTHS = {"table": 0, "thead": 1, "tbody": 1, "tfoot": 1, "tr": 2, "td": 3, "th": 3}


def marked(source: str) -> str:
    rewriter = _Rewriter()
    rewriter.feed(source)
    rewriter.close()
    return "".join(rewriter.parts)


@dataclass
class _Table:
    open: list[str] = field(default_factory=list)
    places: list[int] = field(default_factory=list)
    """Of its own tags, among the parts."""
    is_layout: bool = False
    """It holds another table."""


class _Rewriter(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._open: list[tuple[str, bool, set[str]]] = [("", False, set())]
        """Each open element, with whether its text is struck through, and the simple selectors that fit it."""
        self._striking: dict[str, list[list[str]]] = {tag: [[]] for tag in _STRIKING}
        """By the last part of a selector, the parts before it."""
        self._is_chosen = False
        self._tables: list[_Table] = []

    def close(self) -> None:
        super().close()
        while self._tables:
            self._end_in_table("table")

    def _begin_in_table(self, tag: str) -> None:
        if tag == "table":
            for outer in self._tables[-1:]:
                outer.is_layout = True
            self._tables.append(_Table())
        self._end_from(_TABLE_DEPTHS[tag])
        self._tables[-1].open.append(tag)
        self._tables[-1].places.append(len(self.parts))

    def _end_in_table(self, tag: str) -> None:
        self._end_from(_TABLE_DEPTHS[tag])
        if tag == "table" and (table := self._tables.pop()).is_layout:
            for at in table.places:
                self.parts[at] = "</div>" if self.parts[at].startswith("</") else "<div>"

    def _end_from(self, depth: int) -> None:
        table = self._tables[-1]
        while table.open and _TABLE_DEPTHS[table.open[-1]] >= depth:
            table.places.append(len(self.parts))
            self.parts.append(f"</{table.open.pop()}>")

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: value or "" for name, value in attrs}
        if tag == "table" or (self._tables and tag in _TABLE_DEPTHS):
            self._begin_in_table(tag)
        if tag == "input":
            self.parts.append(escape(_shown_input(given)))
        elif tag not in _DROPPED:
            self.parts.append(self.get_starttag_text() or "")
        if tag == "option":
            self._is_chosen = "selected" in given
        if tag in ("p", "li", "td", "th", "tr", "option") and self._open[-1][0] == tag:  # Their end may be left out.
            self._open.pop()
        if tag not in _EMPTY and len(self._open) < _DEEPEST:
            names = {"", f"#{given.get('id')}", *(f".{name}" for name in given.get("class", "").split())}
            names = {tag + name for name in names} | names
            strikes = any(map(self._lies_in, (outer for name in names for outer in self._striking.get(name, ()))))
            self._open.append((tag, self._open[-1][1] or strikes or "line-through" in given.get("style", ""), names))

    def _lies_in(self, outer: list[str]) -> bool:
        ancestors = (names for _, _, names in self._open)
        return all(any(part in names for names in ancestors) for part in outer)

    def handle_endtag(self, tag: str) -> None:
        if self._tables and tag in _TABLE_DEPTHS:
            self._end_in_table(tag)
        elif tag not in _DROPPED and tag not in _EMPTY:
            self.parts.append(f"</{tag}>")
        if at := next((at for at in reversed(range(len(self._open))) if self._open[at][0] == tag), 0):
            del self._open[at:]

    def handle_data(self, data: str) -> None:
        tag, is_struck, _ = self._open[-1]
        if tag == "style":
            for selectors in _STRIKING_RULE.findall(data):
                for *outer, last in filter(None, map(str.split, selectors.replace(">", " ").split(","))):
                    self._striking.setdefault(last, []).append(outer)
        elif tag != "script" and (tag != "option" or self._is_chosen):
            data = raised(data) if tag == "sup" else data
            self.parts.append(escape(struck(data) if is_struck else data, quote=False))


def _shown_input(given: dict[str, str]) -> str:
    kind = given.get("type", "").lower()
    if kind in ("checkbox", "radio"):
        return f" {TICKED if 'checked' in given else UNTICKED} "
    return "" if kind in _UNSHOWN_INPUTS else f" {given.get('value', '')} "
