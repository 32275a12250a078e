"""Rows of cells as they stand in a file, before anything is known about them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

MAX_COLUMNS = 500
_QUOTED_CHARACTERS = 80

Row = Sequence[str]


class TableError(ValueError):
    """The file is no table, or the query cannot be answered. The message says why, for the model to read."""


@dataclass(frozen=True)
class Grid:
    rows: Callable[[], Iterator[Row]]
    """Starts from the top at each call, so that a long file is never held whole."""
    separator: str = "|"
    name: str = ""
    """Of the sheet."""
    title: str = ""
    """Where a sheet has several tables, what stands above this one."""
    notes: Sequence[str] = ()
    """What every result from it must say."""
    all_entries: bool = False
    """Its format has no totals or notes among the entries, and signs each amount."""

    def quote(self, row: Row) -> str:
        return quote(self.separator.join(row).rstrip(self.separator))


def quote(text: str) -> str:
    """A file's text for a message: short, and on one line."""
    return f"`{' '.join(text[:_QUOTED_CHARACTERS].split())}`"
