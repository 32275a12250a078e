"""Telling a table's entries from its totals, balances and notes.

A row is left out only on two kinds of evidence, such as a label and a figure that adds up. One with less stays in,
and is reported, so that neither choice is made in silence.
"""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import cast

from appliance.tables.columns import Column, Value
from appliance.tables.grid import Grid, Row, TableError
from appliance.tables.header import Header
from appliance.tables.labels import Label, labelled
from appliance.tables.turnovers import same_amount, turnovers

EXAMPLES = 3
_FOOT_ROWS = 4
"""So few rows under a table's last total are more likely remarks on it than entries."""
_LEVELS = 64
"""How many earlier subtotals a total may span, besides the whole table."""


class Finding(Enum):
    """What is said of a row, in the singular and the plural."""

    TOTAL = "is a total", "are totals"
    BALANCE = "is a balance", "are balances"
    NOTE = "is no entry", "are no entries"
    MAYBE_SUMMARY = "may be a total or a balance", "may be totals or balances"
    BELOW_TOTAL = "stands below the total", "stand below the total"
    UNDATED = "has no date", "have no date"
    LONE = "may be a heading or a note", "may be headings or notes"
    SWALLOWING = "may hold further rows behind an open quote", "may hold further rows behind open quotes"


LEFT_OUT = (Finding.TOTAL, Finding.BALANCE, Finding.NOTE)


@dataclass(frozen=True)
class Batch:
    """Consecutive rows, by column."""

    cells: Sequence[Sequence[str]]
    values: Sequence[Sequence[Value]]
    overflow: dict[int, Row]
    """The rows that have more cells than the header, by their place."""
    is_last: bool

    def row(self, at: int) -> list[str]:
        return [cells[at] for cells in self.cells]


class Entries:
    def __init__(self, grid: Grid, header: Header, columns: Sequence[Column]) -> None:
        self.counts: Counter[Finding] = Counter()
        self.examples: dict[Finding, list[str]] = defaultdict(list)
        self._grid, self._header, self._width = grid, header.rows, len(columns)
        self._numbers = [at for at, column in enumerate(columns) if column.kind == "number"]
        self._dates = [at for at, column in enumerate(columns) if column.kind == "date"]
        self._texts = [at for at, column in enumerate(columns) if column.kind == "text"]
        self._entries = 0
        self._sums = [0.0] * len(self._numbers)
        self._at_totals: deque[tuple[int, list[float]]] = deque(maxlen=_LEVELS)

    def left_out(self, batch: Batch) -> set[int]:
        """The places of the rows that are no entries."""
        self._batch, size = batch, len(batch.cells[0])
        gappy = [cells for cells in batch.cells if not all(cells)]
        self._filled = [self._width - row.count("") for row in zip(*gappy, strict=True)] or [self._width] * size
        counts = Counter(self._filled) if gappy else Counter({self._width: size})
        self._usual, fewest = counts.most_common(1)[0][0], min(counts)
        self._labels = self._find_labels()
        self._undated = self._lacking(self._dates)
        self._untitled = self._lacking(self._texts)
        suspects = {*self._labels, *self._undated, *self._untitled, *batch.overflow, *self._repeated_headers()}
        if fewest <= 1 < self._width:
            suspects.update(at for at, filled in enumerate(self._filled) if filled <= 1)
        suspects.update(self._with_odd_text())
        sparse: set[int] = set()
        if fewest < self._usual:
            sparse = {at for at, filled in enumerate(self._filled) if filled < self._usual}
        is_whole = batch.is_last and not self._entries
        self._turnovers = turnovers(batch.values, self._numbers, self._texts, sparse | suspects) if is_whole else {}
        suspects.update(self._turnovers)
        self._foot = size
        if batch.is_last:
            self._foot = 1 + max(set(range(size)) - suspects, default=-1)
            suspects.update(range(max(self._foot - _FOOT_ROWS, 0), self._foot))
        left_out, done = set(), 0
        for at in sorted(suspects | sparse):
            self._add(done, at)
            finding, done = self._judge(at), at + 1
            ends_a_group = finding is Finding.TOTAL or (finding is Finding.MAYBE_SUMMARY and self._adds_up(at))
            if finding in LEFT_OUT or not self._filled[at]:
                left_out.add(at)
            else:
                self._add(at, done)
            if ends_a_group:
                self._at_totals.append((self._entries, list(self._sums)))
            if finding:
                self._report(finding, at)
        self._add(done, size)
        return left_out

    def _judge(self, at: int) -> Finding | None:
        row = self._batch.row(at)
        has_figures = any(self._batch.values[column][at] is not None for column in self._numbers + self._dates)
        if wide := self._batch.overflow.get(at):
            if has_figures or not (at >= self._foot or row[0].startswith("#")):
                raise TableError(f"the row {self._grid.quote(wide)} has more cells than the header")
            return Finding.NOTE
        if not self._filled[at]:
            return None
        if any(row[: len(written)] == written for written in self._header):
            return Finding.NOTE
        if any("\n" in cell and self._swallows_rows(cell) for cell in row):
            return Finding.SWALLOWING
        if self._turnovers.get(at):
            return Finding.TOTAL
        if at in self._labels and (finding := self._judge_labelled(at, self._labels[at])):
            return finding
        if any(self._batch.values[column][at] is not None for column in self._numbers):
            return self._judge_unlabelled(at) or (Finding.MAYBE_SUMMARY if at in self._turnovers else None)
        return None if has_figures else self._judge_words(at, row)

    def _judge_labelled(self, at: int, label: Label) -> Finding | None:
        row = self._batch.row(at)
        if self._filled[at] > 1 and not any(re.search(r"\d", cell) for cell in row):
            return None
        undated = at in self._undated
        dated = any(self._batch.values[column][at] is not None for column in self._dates)
        sparse = undated or self._filled[at] < self._usual
        at_foot = at >= self._foot
        added = self._adds_up(at)
        adds_up = added >= 2 or (added == 1 and not dated and (sparse or bool(self._at_totals)))
        if label is Label.BALANCE:
            return Finding.BALANCE
        if label is Label.SUBTOTAL:
            return Finding.TOTAL
        if label is Label.STATISTIC:
            if at_foot and (sparse or self._at_totals) and not dated:
                return Finding.TOTAL
            return Finding.MAYBE_SUMMARY if at_foot and not dated else None
        if label is Label.TOTAL:
            is_sure = adds_up or (not dated and (sparse or at_foot or self._adds_up_the_rest(at)))
            return Finding.TOTAL if is_sure else Finding.MAYBE_SUMMARY
        if label is Label.MAYBE_BALANCE and at_foot and not dated and self.counts[Finding.BALANCE]:
            return Finding.BALANCE
        if (adds_up and not dated) or undated:
            return Finding.TOTAL if label is Label.MAYBE_TOTAL else Finding.BALANCE
        # A dated payment to a firm with `Total` in its name is an ordinary entry.
        is_ordinary = label is Label.MAYBE_TOTAL and dated and not adds_up and not sparse
        return None if is_ordinary else Finding.MAYBE_SUMMARY

    def _judge_unlabelled(self, at: int) -> Finding | None:
        """A total in words that are not known, or in none."""
        bare = at in self._undated or (at in self._untitled and not self._dates)
        is_last = self._batch.is_last and at >= self._foot - 1
        may_be_total = bare or is_last or self._filled[at] < self._usual
        if may_be_total and (self._adds_up(at) >= 2 or (len(self._filled) - at > 2 and self._adds_up_the_rest(at))):
            return Finding.TOTAL if bare and (at in self._untitled or at >= self._foot) else Finding.MAYBE_SUMMARY
        if at in self._undated:
            return Finding.UNDATED
        if bare and at >= self._foot:
            return Finding.MAYBE_SUMMARY
        return Finding.BELOW_TOTAL if self._is_below_the_last_total(at) else None

    def _is_below_the_last_total(self, at: int) -> bool:
        if self._dates or not (self._batch.is_last and self.counts[Finding.TOTAL]):
            return False
        size, since_total = len(self._filled), self._entries - self._at_totals[-1][0]
        return since_total + size - at <= _FOOT_ROWS and self._labels.keys().isdisjoint(range(at, size))

    def _judge_words(self, at: int, row: Row) -> Finding | None:
        """A row with neither a number nor a date."""
        if row[0].startswith("# ") and (self._filled[at] == 1 or self._numbers or self._dates):
            return Finding.NOTE
        if self._filled[at] > 1 or self._width == 1:
            return Finding.UNDATED if at in self._undated else None
        column, text = next((column, cell) for column, cell in enumerate(row) if cell)
        reads_as_a_note = at >= self._foot and (len(text.split()) >= 4 or bool(self._at_totals))
        if column not in self._texts or ((self._numbers or self._dates) and (reads_as_a_note or at in self._undated)):
            return Finding.NOTE
        return Finding.LONE if self._usual > 1 else None

    def _adds_up(self, at: int) -> int:
        """How many of the entries above it a figure of the row is the sum of, since the top or an earlier total."""
        for entries, sums in ((0, [0.0] * len(self._sums)), *self._at_totals):
            for place, column in enumerate(self._numbers):
                if same_amount(self._batch.values[column][at], self._sums[place] - sums[place]):
                    return self._entries - entries
        return 0

    def _adds_up_the_rest(self, at: int) -> bool:
        """A total may stand first."""
        columns = [self._batch.values[column] for column in self._numbers]
        return not self._entries and any(same_amount(values[at], _sum(values[at + 1 :])) for values in columns)

    def _add(self, start: int, end: int) -> None:
        self._entries += end - start
        for place, column in enumerate(self._numbers):
            self._sums[place] += _sum(self._batch.values[column][start:end])

    def _find_labels(self) -> dict[int, Label]:
        found: dict[int, Label] = {}
        for column in reversed(range(self._width)):
            cells, values = self._batch.cells[column], self._batch.values[column]
            if column not in self._texts and not _has_gaps(values):
                continue
            if labels := labelled(cells):
                found.update((at, labels[cell]) for at, cell in enumerate(cells) if cell in labels)
        return found

    def _lacking(self, columns: list[int]) -> set[int]:
        """The rows with nothing in any of these columns, if most rows have something there."""
        values = [self._batch.values[column] for column in columns]
        if not values or not all(map(_has_gaps, values)):
            return set()
        lacking = {at for at, row in enumerate(zip(*values, strict=True)) if row.count(None) == len(row)}
        lacking = {at for at in lacking if self._filled[at]}
        return lacking if len(lacking - self._labels.keys()) <= len(values[0]) / 2 else set()

    def _repeated_headers(self) -> list[int]:
        first = self._batch.cells[0]
        starts = {written[0] for written in self._header if written[0] in first}
        return [at for at, cell in enumerate(first) if cell in starts] if starts else []

    def _with_odd_text(self) -> list[int]:
        """Comments, and cells of several lines."""
        found: list[int] = []
        for column, cells in enumerate(self._batch.cells):
            text = "".join(cells)
            if "\n" in text or (column == 0 and "# " in text):
                found += (at for at, cell in enumerate(cells) if cell.startswith("# ") or self._swallows_rows(cell))
        return found

    def _swallows_rows(self, cell: str) -> bool:
        further_lines = cell.split("\n")[1:]
        return self._width > 1 and any(line.count(self._grid.separator) == self._width - 1 for line in further_lines)

    def _report(self, finding: Finding, at: int) -> None:
        self.counts[finding] += 1
        examples = self.examples[finding]
        examples.append(self._grid.quote(self._batch.overflow.get(at) or self._batch.row(at)))
        del examples[:-EXAMPLES]


def _has_gaps(values: Sequence[Value]) -> bool:
    return not all(values) and None in values  # The first is far quicker.


def _sum(values: Sequence[Value]) -> float:
    return sum(cast(Iterable[float], filter(None, values)))
