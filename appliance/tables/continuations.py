"""Entries that take several lines, as when a bank prints the payee under the date and the amount."""

from collections.abc import Iterator, Sequence
from itertools import islice, pairwise, zip_longest

from appliance.tables.columns import Column, rows
from appliance.tables.dates import parse_date
from appliance.tables.grid import Block, Row, quote
from appliance.tables.labels import labelled


class Continuations:
    def __init__(self, columns: Sequence[Column], wraps: bool) -> None:
        self._wraps = wraps
        self._numbers = [at for at, column in enumerate(columns) if column.kind == "number"]
        self._dates = [at for at, column in enumerate(columns) if column.kind == "date"]
        self._count, self._example, self._dated = 0, "", 0

    def joined(self, block: Block) -> Block:
        cells = block.cells
        dates = self._dates or ([0] if not all(cells[0]) and _are_days(cells[0]) else [])
        if not (self._numbers and dates) or all(cells[dates[0]]):
            return block
        if not self._wraps and all(cells[0]) and len(set(cells[0])) > len(cells[0]) / 2:
            return block  # A list: each line names its own entry, which may lack its date and its amount.
        lines = [block.overflow.get(at, line) for at, line in enumerate(zip(*cells, strict=True))]
        has_date = [any(row) for row in zip(*(cells[at] for at in dates), strict=True)]
        has_amount = [any(row) for row in zip(*(cells[at] for at in self._numbers), strict=True)]
        amount_is_last = _amount_is_last(has_date, has_amount)
        last_dated = max((at for at, is_dated in enumerate(has_date) if is_dated), default=0)
        entries: list[Row] = []
        is_open = False  # Whether the last entry may take another line.
        for at, line in enumerate(lines):
            if is_open and not has_date[at] and (amount_is_last or not has_amount[at]):
                entries[-1] = [f"{one} {other}".strip() for one, other in zip_longest(entries[-1], line, fillvalue="")]
                self._count, self._example = self._count + 1, self._example or " ".join(filter(None, line))
                is_open = not has_amount[at]
            else:
                # Only among dated rows, or once that is seen to be the bank's way: below them it may be a total.
                is_among = entries and dates[0] == 0 and (at < last_dated or self._dated)
                if is_among and has_amount[at] and not has_date[at] and self._is_entry(line):
                    line = [entries[-1][0], *line[1:]]
                    self._dated += bool(line[0])
                entries.append(line)
                is_open = has_amount[at] != amount_is_last
        return Block.of(entries, len(cells))

    def _is_entry(self, line: Row) -> bool:
        """A total or a balance has no date either, but says what it is, or nothing."""
        words = [cell for at, cell in enumerate(line) if cell and at not in self._numbers]
        return bool(words) and not labelled(words)

    def notes(self) -> Iterator[str]:
        if self._dated:
            yield f"The date is printed once for each day, so the one above is given to {rows(self._dated)}"
        if self._count:
            yield f"Further lines of an entry are joined to it: {rows(self._count)}, such as {quote(self._example)}"


def _are_days(cells: Sequence[str]) -> bool:
    """A printed statement gives its year only at the top."""
    sample = list(islice(filter(None, cells), 20))
    spellings = ((cell, *(f"{cell.rstrip('.')}{mark}2000" for mark in " /.")) for cell in sample)
    return sum(any(map(parse_date, each)) for each in spellings) > len(sample) / 2


def _amount_is_last(has_date: Sequence[bool], has_amount: Sequence[bool]) -> bool:
    """Some banks put the amount on an entry's last line, and the date only on a day's first."""
    starts = [at for at, is_dated in enumerate(has_date) if is_dated]
    days = [has_amount[start:end] for start, end in pairwise([*starts, len(has_date)]) if end - start > 1]
    return sum(day[-1] and not day[0] for day in days) > sum(day[0] and not day[-1] for day in days)
