"""A collection as a table: a row for each document, and what must be said about its values. Pure."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from appliance.core.config.knowledge import CollectionConfig
from appliance.core.errors import UsageError
from appliance.core.knowledge import FieldValue, QueryResult
from appliance.fields.querying import Answer, Rows
from appliance.fields.values import about_doubts, about_lacking, named, settle, units, usual_style
from appliance.knowledge.fields.corrections import Correction, read_value
from appliance.knowledge.fields.records import File

DIGEST_LENGTH = 16
_MOST_VALUES = 50_000


@dataclass(frozen=True)
class Row:
    file: File
    values: dict[str, FieldValue]


class FieldTable:
    def __init__(
        self, name: str, config: CollectionConfig, files: Sequence[File], corrections: Sequence[Correction]
    ) -> None:
        self.name, self.fields = name, config.fields
        documents = [file for file in files if file.state != "unread"]
        self._order = config.date_order
        self._styles = {field: usual_style(file.findings.get(field) for file in documents) for field in self.fields}
        by_file: dict[str, list[Correction]] = defaultdict(list)
        for correction in corrections:
            if correction.field in self.fields:
                by_file[correction.digest[:DIGEST_LENGTH] or f"/{correction.source}"].append(correction)
        own = {
            file.id: [*by_file.get((file.digest or "")[:DIGEST_LENGTH], ()), *by_file.get(f"/{file.source}", ())]
            for file in files
        }
        sources, used = {file.source for file in files}, {each for found in own.values() for each in found}
        self._outdated = {
            (each.source, each.field): str(each.value)
            for found in by_file.values()
            for each in found
            if each not in used and each.source in sources
        }
        self._astray = [
            each.source
            for each in corrections
            if each.field not in self.fields or not (each.digest or each.source in sources)
        ]
        # A photo without text is no document, until the owner gives it a value.
        self.rows = [self._row(file, own[file.id]) for file in files if own[file.id] or file.state != "unread"]
        self._others = len(files) - len(self.rows)

    def for_sql(self) -> Rows:
        """A number that is in several currencies gets a column that tells them apart."""
        types = {"source": "text"} | {name: str(field.type) for name, field in self.fields.items()}
        mixed = [name for name in self.fields if len(units(self.column(name))) > 1 and f"{name}_unit" not in types]
        cells = [
            [row.file.source, *(v.value for v in row.values.values()), *(row.values[name].unit for name in mixed)]
            for row in self.rows
        ]
        return Rows(types | {f"{name}_unit": "text" for name in mixed}, cells, [row.file.digest for row in self.rows])

    def column(self, field: str) -> list[FieldValue]:
        return [row.values[field] for row in self.rows]

    def notes(self, columns: Sequence[str], rows: Sequence[Row]) -> Iterator[str]:
        """`columns` are those that a query uses, and `rows` those that its condition lets through."""
        read = [name for name in self.fields if name in columns]
        for field in read or self.fields:
            if any(value.value is None for value in self.column(field)):
                yield about_lacking(field, self.column(field))
            counted, apart = [row.values[field] for row in rows], not read or f"{field}_unit" in columns
            yield from about_doubts(field, self.column(field), counted, apart)
        if in_part := [row.file.source for row in rows if row.file.in_part]:
            yield f"Read only in part, as `appliance index status` explains: {named(in_part)}"
        if outdated := list(dict.fromkeys(source for source, _ in self._outdated)):
            yield f"Changed since they were corrected, so the corrections are not used: {named(outdated)}"
        if self._astray:
            yield f"Not used, since corrections.toml names no known file or field: {named(self._astray)}"
        if self._others:
            yield f"Not rows of {self.name}: {self._others} more, which are photos without text or of other kinds"

    def _row(self, file: File, corrections: Sequence[Correction]) -> Row:
        by_field = {each.field: each for each in corrections}
        return Row(file, {name: self._value(file, name, by_field.get(name)) for name in self.fields})

    def _value(self, file: File, name: str, correction: Correction | None) -> FieldValue:
        kind, found = self.fields[name].type, file.findings.get(name)
        cell = partial(FieldValue, collection=self.name, source=file.source, field=name)
        if correction:
            try:
                value = read_value(kind, correction.value)
            except UsageError as error:
                raise UsageError(f"corrections.toml: `{name}` of {correction.source}: {error}") from None
            unit = correction.unit or (found and found.unit) or None
            return cell(value=value, corrected=True, unit=unit, lack="none" if value is None else None)
        outdated = self._outdated.get((file.source, name))
        if found is None:
            waits = file.state in ("pending", "indexed")
            return cell(lack="not read yet" if waits else "unreadable", outdated=outdated)
        text, lack, doubt = settle(found, self._styles[name], self._order)
        return cell(
            value=float(text) if text and kind == "number" else text,
            lack=lack,
            doubt=doubt,
            written=found.written or None,
            context=found.context or None,
            page=found.page,
            line=found.line,
            unit=found.unit or None,
            outdated=outdated,
        )


def query_result(tables: Mapping[str, FieldTable], answer: Answer) -> QueryResult:
    notes, lacking, values = list(answer.notes), {}, []
    for name, columns in answer.read.items():
        table = tables[name]
        rows = table.rows if answer.matching is None else [table.rows[at] for at in answer.matching]
        notes += table.notes(columns, rows)
        lacking[name] = {field: sum(each.value is None for each in table.column(field)) for field in table.fields}
        if answer.matching is not None:
            read = [field for field in table.fields if field in columns] or list(table.fields)
            values += [row.values[field] for row in rows for field in read]
    if len(values) > _MOST_VALUES:
        notes.append(f"Only the first {_MOST_VALUES:,} values are listed with their places")
    return QueryResult(rows=answer.rows, notes=notes, lacking=lacking, values=values[:_MOST_VALUES])
