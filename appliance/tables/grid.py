"""Rows of cells as they stand in a file, before anything is known about them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter

MAX_COLUMNS = 500
_QUOTED_CHARACTERS = 80

Row = Sequence[str]


class TableError(ValueError):
    """The file is no table, or the query cannot be answered. The message says why, for the model to read."""


@dataclass(frozen=True)
class Block:
    """Consecutive rows, by column."""

    cells: list[list[str]]
    overflow: dict[int, Row]
    """The rows that have more cells than the header, by their place."""

    @classmethod
    def of(cls, rows: Iterable[Row], width: int) -> "Block":
        filled = [row for row in rows if "".join(row).strip()]
        widths, overflow = set(map(len, filled)), {}
        if max(widths, default=0) > width:
            overflow = {at: row for at, row in enumerate(filled) if "".join(row[width:]).strip()}
        if min(widths, default=width) < width:
            filled = [[*row, *[""] * (width - len(row))] for row in filled]
        return cls([list(map(str.strip, map(itemgetter(at), filled))) for at in range(width)], overflow)

    def __add__(self, other: "Block") -> "Block":
        later = {len(self.cells[0]) + at: row for at, row in other.overflow.items()}
        return Block([one + more for one, more in zip(self.cells, other.cells, strict=True)], self.overflow | later)


def blocks_of(rows: Iterator[Row], width: int, size: int) -> Iterator[Block]:
    while batch := list(islice(rows, size)):
        yield Block.of(batch, width)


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
    wraps: bool = False
    """It was printed, so a long cell may go on in the next line."""
    quick_blocks: Callable[[int, int, int], Iterator[Block]] | None = None

    def blocks(self, first: int, width: int, size: int) -> Iterator[Block]:
        """From the row `first` on, about `size` rows at a time."""
        if self.quick_blocks:
            return self.quick_blocks(first, width, size)
        return blocks_of(islice(self.rows(), first, None), width, size)

    def quote(self, row: Row) -> str:
        return quote(self.separator.join(row).rstrip(self.separator))


def quote(text: str) -> str:
    """A file's text for a message: short, and on one line."""
    return f"`{' '.join(text[:_QUOTED_CHARACTERS].split())}`"
