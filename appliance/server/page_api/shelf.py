"""A collection's documents as a person browses them: filtered, sorted and summed. Pure."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from pathlib import PurePosixPath

from appliance.core.errors import UsageError
from appliance.core.knowledge import FieldValue
from appliance.core.value import Value
from appliance.knowledge.fields.table import Row
from appliance.server.page_api.marks import letters

Types = Mapping[str, str]

_MOST_CHOICES = 200
_REMARKS = {"pending": "Being read", "failed": "Could not be read"}


class ShelfDocument(Value):
    source: str
    version: str | None
    """It changes with the file's content."""
    day: str | None
    """Its first date field, or else the file's own date."""
    remark: str | None
    values: list[FieldValue]


class Sum(Value):
    field: str
    unit: str | None
    sum: float


class Shelf(Value):
    fields: dict[str, str]
    """The type of each."""
    facets: dict[str, list[str]]
    """What the whole collection can be narrowed by."""
    documents: list[ShelfDocument]
    total: int
    sums: list[Sum]
    """Over all that match, and not only those that are listed."""
    notes: list[str]
    """What the sums leave out."""
    problem: str | None


def document(row: Row, types: Types) -> ShelfDocument:
    file, remark = row.file, _REMARKS.get(row.file.state)
    values = list(row.values.values())
    return ShelfDocument(source=file.source, version=file.digest, day=_day(row, types), remark=remark, values=values)


def _day(row: Row, types: Types) -> str | None:
    dated = next((row.values.get(name) for name, kind in types.items() if kind == "date"), None)
    return str(dated.value) if dated and dated.value else row.file.day and row.file.day[:10]


def facets_of(row: Row, types: Types) -> dict[str, list[str]]:
    folders = [str(folder) for folder in PurePosixPath(row.file.source).parents][:-1]
    texts = {name: [str(cell.value)] for name, cell in row.values.items() if types[name] == "text" and cell.value}
    return {"folder": folders, "year": [day[:4]] if (day := _day(row, types)) else []} | texts


def facets(rows: Sequence[Row], types: Types) -> dict[str, list[str]]:
    """Only those that would tell documents apart."""
    found: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        for name, values in facets_of(row, types).items():
            found[name].update(values)
    fewest = {name: 1 if name == "folder" else 2 for name in found}
    return {
        name: sorted(values, key=str.casefold, reverse=name == "year")
        for name, values in found.items()
        if fewest[name] <= len(values) <= _MOST_CHOICES
    }


def spelt(cell: FieldValue) -> str:
    value = (
        f"{cell.value:.6f}".rstrip("0").ljust(len(f"{cell.value:.2f}"), "0")
        if isinstance(cell.value, float)
        else cell.value
    )
    return f"{value} {cell.unit or ''}".strip()


def shows(row: Row, word: str) -> bool:
    """Whether a cell has the word, however a device's language groups digits."""
    cells = [cell for cell in row.values.values() if cell.value is not None]
    return bool(sought := letters(word)) and any(sought in letters(spelt(cell)) for cell in cells)


def is_doubtful(row: Row) -> bool:
    return any(
        not cell.corrected and (cell.value is None or cell.doubt or cell.outdated) for cell in row.values.values()
    )


def in_order(rows: Sequence[Row], types: Types, sort: str) -> list[Row]:
    """Those without the value come last either way."""
    name = sort.removeprefix("-")
    if name not in (*types, "source", "day"):
        raise UsageError(f"`sort`: choose from {', '.join(['source', 'day', *types])}, with a - before it for falling")

    def key(row: Row) -> tuple[float, str] | None:
        if name in types:
            value = row.values[name].value if name in row.values else None
        else:
            value = row.file.source if name == "source" else _day(row, types)
        return None if value is None else (0, value.casefold()) if isinstance(value, str) else (value, "")

    keyed = [(key(row), row) for row in rows]
    having = sorted(((key, row) for key, row in keyed if key), key=lambda pair: pair[0], reverse=sort != name)
    return [*(row for _, row in having), *(row for key, row in keyed if not key)]


def sums(rows: Sequence[Row], types: Types) -> tuple[list[Sum], list[str]]:
    """A sum for each currency, in which identical files count once."""
    documents = [row for row in rows if row.values]
    counted = list({row.file.digest or row.file.id: row for row in documents}.values())
    found, notes = list[Sum](), list[str]()
    for name in (name for name, kind in types.items() if kind == "number"):
        cells, totals = [row.values[name] for row in counted], defaultdict[str | None, Decimal](Decimal)
        for cell in (cell for cell in cells if cell.value is not None):
            totals[cell.unit] += Decimal(str(cell.value))
        found += [Sum(field=name, unit=unit, sum=float(total)) for unit, total in totals.items()]
        notes += _gaps(name.replace("_", " "), cells)
    if found and len(counted) < len(documents):
        notes.append(f"Identical files count once, so the sums leave out {_documents(len(documents) - len(counted))}.")
    return found, notes


def _gaps(name: str, cells: Sequence[FieldValue]) -> Iterator[str]:
    if lacking := sum(cell.value is None and not cell.corrected for cell in cells):
        yield f"The sum of {name} leaves out {_documents(lacking)} without a value."
    if doubtful := sum(cell.value is not None and bool(cell.doubt or cell.outdated) for cell in cells):
        yield f"The sum of {name} takes in {_documents(doubtful)} whose value is in doubt."


def _documents(count: int) -> str:
    return "1 document" if count == 1 else f"{count:,} documents"
