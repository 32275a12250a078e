"""A sheet of cells as text in which every figure can be told from its neighbours."""

import re
from collections.abc import Iterable
from itertools import chain, islice

from appliance.core.documents import Document
from appliance.documents.composer import Composer, table_row
from appliance.documents.plain_text import decode
from appliance.documents.reading import Reading
from appliance.tables.bank_exports import bank_grid

_SAMPLED_ROWS = 20
_WORD = re.compile(r"[^\W\d_]{2}")


def read_bank_export(content: bytes, reading: Reading) -> Document:
    composer, grid = Composer(), bank_grid(decode(content))
    header, *entries = grid.rows()
    composer.heading(1, table_row(header))
    composer.add("\n".join(map(table_row, entries)))
    for note in grid.notes:
        composer.leave_out(note)
    return composer.document()


def add_sheet(composer: Composer, name: str, rows: Iterable[list[str]]) -> None:
    """The row that names the columns becomes a heading, so that every chunk of the index has it."""
    filled = (row for row in map(_trimmed, rows) if row)
    sample = list(islice(filled, _SAMPLED_ROWS))
    if not sample:
        return
    composer.heading(1, name)
    top = _header_place(sample)
    header = [] if top is None else sample[top]
    if top is not None:
        composer.add("\n".join(map(table_row, sample[:top])))
        composer.heading(2, table_row(header))
        sample = sample[top + 1 :]
    lines = (_line(row, header) for row in chain(sample, filled))
    while batch := list(islice(lines, 10_000)):
        composer.add("\n".join(batch))


def _trimmed(row: list[str]) -> list[str]:
    end = len(row)
    while end and not row[end - 1].strip():
        end -= 1
    return row[:end]


def _header_place(sample: list[list[str]]) -> int | None:
    """The first row that is about as wide as any and holds mostly words. A title above it has fewer cells."""
    counts = [sum(map(bool, row)) for row in sample]
    for at, row in enumerate(sample[:-1]):
        if counts[at] >= max(2, 0.7 * max(counts)):
            words = sum(bool(_WORD.search(cell)) or bool(re.fullmatch(r"(19|20)\d\d", cell)) for cell in row)
            return at if words > 0.7 * counts[at] else None
    return None


def _line(row: list[str], header: list[str]) -> str:
    """Where a row has gaps, counting bars is too easily got wrong, so its cells are named."""
    cells = row + [""] * (len(header) - len(row))
    has_gaps = any(name and not cell for name, cell in zip(header, cells, strict=False))
    if not has_gaps or sum(map(bool, row)) < 2:
        return table_row(cells)
    names = header + [""] * (len(row) - len(header))
    return table_row(f"{name}: {cell}" if name and cell else cell for name, cell in zip(names, cells, strict=True))
