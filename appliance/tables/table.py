"""A grid read as named and typed columns, a batch of rows at a time."""

import io
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import compress, islice

from appliance.tables.balances import RunningBalance
from appliance.tables.column_kinds import choose_columns
from appliance.tables.columns import Value
from appliance.tables.continuations import Continuations
from appliance.tables.delimited import delimited_grid
from appliance.tables.entries import Batch, Entries
from appliance.tables.grid import Block, Grid, Row
from appliance.tables.header import SAMPLE_ROWS, column_names, find_header
from appliance.tables.labels import labelled

BATCH_CELLS = 60_000
_SAMPLE_CELLS = 1000
"""Of each column, to decide what it holds."""


class Table:
    def __init__(self, grid: Grid) -> None:
        """Raises `TableError`, as does reading."""
        self.grid = grid
        self.header = find_header(grid, list(islice(grid.rows(), SAMPLE_ROWS)))
        self._width = len(self.header.cells)
        samples = self._samples()
        self.columns = choose_columns(column_names(self.header.cells), samples, self._all_cells, grid.separator)
        self.entries = Entries(grid, self.header, self.columns)
        self.balance = RunningBalance(grid, self.columns)
        self.continued = Continuations(self.columns, grid.wraps)
        self.size = 0
        """The number of entries read so far."""

    @property
    def shown(self) -> list[int]:
        """The places of the columns that have a name or a value."""
        return [at for at, column in enumerate(self.columns) if self.header.cells[at] or column.empty < self.size]

    def batches(self) -> Iterator[tuple[list[Sequence[str]], dict[str, Sequence[Value]]]]:
        """The entries by column: as written, and as values by name. To be read once."""
        for block, is_last in self._blocks():
            block = self.continued.joined(block)
            cells: list[Sequence[str]] = list(block.cells)
            values = [column.read(written) for column, written in zip(self.columns, cells, strict=True)]
            batch = Batch(cells, values, block.overflow, is_last)
            if left_out := not self.grid.all_entries and self.entries.left_out(batch):
                kept = [at not in left_out for at in range(len(cells[0]))]
                cells = [list(compress(column, kept)) for column in cells]
                values = [list(compress(column, kept)) for column in values]
            self.size += len(cells[0])
            self.balance.check(cells, values)
            named = {column.name: read for column, read in zip(self.columns, values, strict=True)}
            for column, written, read in zip(self.columns, cells, values, strict=True):
                named = column.record(written, read) | named
            yield cells, named

    def _blocks(self) -> Iterator[tuple[Block, bool]]:
        """The last is never short, so that a table's foot is judged with the entries above it."""
        size = max(BATCH_CELLS // self._width, SAMPLE_ROWS)
        held: list[Block] = []
        for block in self.grid.blocks(self.header.first_entry, self._width, size):
            held += [block] if block.cells[0] else []
            if len(held) > 2:
                yield held.pop(0), False
        if held:
            yield sum(held[1:], held[0]), True

    def _all_cells(self, at: int) -> Iterator[Collection[str]]:
        return (set(block.cells[at]) for block, _ in self._blocks())

    def _samples(self) -> list[list[str]]:
        """The first filled cells of each column, without labels and notes. A named one may start far down."""
        samples: list[list[str]] = [[] for _ in range(self._width)]
        waiting = list(range(self._width))
        for block, _ in self._blocks():
            for at in waiting:
                holding = compress(zip(*block.cells, strict=True), block.cells[at]) if any(block.cells[at]) else ()
                found = list(islice(holding, _SAMPLE_CELLS))
                cells = [row[at] for row in found if self._width == 1 or not _is_lone_text(row)]
                labels = labelled(cells)
                samples[at] = [cell for cell in cells if cell not in labels and cell != self.header.cells[at]]
                samples[at] = samples[at] or [row[at] for row in found]
            if not (waiting := [at for at in waiting if self.header.cells[at] and not samples[at]]):
                break
        return samples


def _is_lone_text(row: Row) -> bool:
    filled = [cell for cell in row if cell.strip()]
    return len(filled) == 1 and filled[0].strip()[0].isalpha()


def read_rows(text: str, all_entries: bool = False) -> list[dict[str, str]]:
    """The entries of a CSV text as they are written, so that invoice 42 does not become 42.0, nor 5% become 5."""
    table = Table(replace(delimited_grid(lambda: io.StringIO(text, newline=None)), all_entries=all_entries))
    rows = [row for cells, _ in table.batches() for row in zip(*cells, strict=True)]
    names = {at: table.columns[at].name for at in table.shown}
    return [{name: row[at] for at, name in names.items()} for row in rows]
