"""A template such as `Bills/{sender}/{date} {name}`, filled in from a row. Pure."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from posixpath import basename, splitext

from appliance.core.account import JOINERS
from appliance.core.tool import ToolError
from appliance.tables.dates import parse_date

_HOLE = re.compile(r"\{([^{}:]*)(?::([^{}]*))?\}")
_OF_THE_FILE = ("name", "stem", "ext")
_UNSAFE = re.compile(r'[/\\:*?"<>|]')
_MOST_BYTES = 100
"""Of one value, so that a name has room for several."""


class LackingError(Exception):
    """The row has no usable value in the column that this names."""


class Template:
    def __init__(self, text: str, columns: Mapping[str, list[str]]) -> None:
        """One that ends with a slash is a folder, in which each file keeps its name."""
        self._columns = {_key(name): cells for name, cells in columns.items()}
        text = f"{text}{{stem}}{{ext}}" if text.endswith("/") else text
        self._text = text if "name" in self._columns else re.sub(r"\{name\}(?=\.?\{ext\})", "{stem}", text)
        holes = [_key(found[1]) for found in _HOLE.finditer(self._text)]
        known = [*columns, *(name for name in _OF_THE_FILE if name not in self._columns)]
        if re.search("[{}]", _HOLE.sub("", text)) or not {*holes} <= {*map(_key, known)}:
            raise ToolError(f"`destination` can use only: {', '.join(f'{{{name}}}' for name in known)}.")
        own = "|".join(name for name in _OF_THE_FILE if name not in self._columns)
        if not re.search(rf"\{{({own})\}}[^/]*$|\}}[^/]*\.\w+$", text, re.IGNORECASE):
            raise ToolError("End `destination` with / to keep each file's name, or with a new name and {ext}.")
        self._orders = {name: _date_orders(self._columns.get(name, ())) for name in holes}

    def doubts(self, row: int) -> list[str]:
        """About the values that it takes from this row."""
        return [cells[row] for name in self._orders if (cells := self._columns.get(f"{name}_doubt")) and cells[row]]

    def destination(self, path: str, row: int) -> str:
        """Raises `LackingError`."""
        stem, ext = splitext(basename(path))
        own = {"name": basename(path), "stem": stem, "ext": ext}

        def filled(found: re.Match[str]) -> str:
            name, form = _key(found[2]), found[3]
            if name == "ext" and name not in self._columns and self._text[: found.start()][-1:] in ("", "/"):
                if not ext:
                    raise LackingError(name)
                return ext[1:]  # With its dot, a folder of this name would be hidden.
            if name not in self._columns:
                return own[name] if name == "ext" else found[1] + own[name]
            cell = self._columns[name][row]
            orders = self._orders[name]
            value = _date(cell, form or "%Y-%m-%d", orders) if form or orders is not None else _safe(cell)
            if not value:
                raise LackingError(name)
            return found[1] + value

        # `{ext}` brings its own dot, so `{stem}.{ext}` and `{stem}{ext}` are the same.
        return re.sub(r"(\.?)" + _HOLE.pattern, filled, self._text)


def _key(name: str) -> str:
    """The reader of tables gives a column such as `To` the name `to_`, which SQL can use."""
    return name.strip().lower().rstrip("_")


def _date_orders(cells: Iterable[str]) -> set[str] | None:
    """Those in which all of a column can be read, such as day first. None if it holds anything but dates."""
    each = [set[str]() if cell.isdigit() else set(parse_date(cell)) for cell in {*cells} - {""}]
    return set.intersection(*each) if each and all(each) else None


def _date(cell: str, form: str, orders: set[str] | None) -> str:
    readings = {day for order, day in parse_date(cell).items() if not orders or order in orders}
    return format(datetime.fromisoformat(readings.pop()), form) if len(readings) == 1 else ""


def _safe(value: str) -> str:
    """One visible name, that every system can hold."""
    printable = "".join(letter if letter.isprintable() or letter in JOINERS else " " for letter in value)
    words = " ".join(_UNSAFE.sub(" ", printable).split()).strip(". ")
    return words.encode()[:_MOST_BYTES].decode(errors="ignore").rstrip(". ")
