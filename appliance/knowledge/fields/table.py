"""A collection as a table: a row for each document, and what must be said about its values. Pure."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from appliance.core.config.knowledge import CollectionConfig
from appliance.core.errors import UsageError
from appliance.core.knowledge import FieldValue, Lack
from appliance.knowledge.fields.corrections import Correction, read_value
from appliance.knowledge.fields.locating import Finding
from appliance.knowledge.fields.records import File
from appliance.tables.dates import DAY_FIRST

DIGEST_LENGTH = 16
_NAMED = 5
_LACKS = {
    "not read yet": "not read yet",
    "unreadable": "unreadable",
    "not found": "in which the model found none",
    "not in the text": "where the model's value is not in the text",
    "none": "corrected to none",
}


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
        self._styles = {field: _usual_style(documents, field) for field in self.fields}
        by_file: dict[str, list[Correction]] = defaultdict(list)
        for correction in corrections:
            if correction.field in self.fields:
                by_file[correction.digest[:DIGEST_LENGTH] or f"/{correction.source}"].append(correction)
        self.rows: list[Row] = []
        used: set[Correction] = set()
        for file in files:
            own = [*by_file.get((file.digest or "")[:DIGEST_LENGTH], ()), *by_file.get(f"/{file.source}", ())]
            used.update(own)
            # A photo without text is no document, until the owner gives it a value.
            if own or file.state != "unread":
                self.rows.append(self._row(file, {each.field: each for each in own}))
        self._others = len(files) - len(self.rows)
        sources = {file.source for file in files}
        self._astray = [
            each.source
            for each in corrections
            if each.field not in self.fields or not (each.digest or each.source in sources)
        ]
        self._outdated = [c.source for each in by_file.values() for c in each if c not in used and c.source in sources]

    @property
    def columns(self) -> dict[str, str]:
        """Each with its type. A number that is in several currencies gets a column that tells them apart."""
        types = {"source": "text"} | {name: str(field.type) for name, field in self.fields.items()}
        mixed = [f"{name}_unit" for name in self.fields if len(_units(self.rows, name)) > 1]
        return types | {name: "text" for name in mixed if name not in types}

    def cells(self) -> list[list[str | float | None]]:
        units = [name.removesuffix("_unit") for name in list(self.columns)[len(self.fields) + 1 :]]
        return [
            [row.file.source, *(v.value for v in row.values.values()), *(row.values[name].unit for name in units)]
            for row in self.rows
        ]

    def lacking(self, field: str) -> list[FieldValue]:
        return [row.values[field] for row in self.rows if row.values[field].value is None]

    def notes(self, read: Sequence[str], rows: Sequence[Row], tells_units: Sequence[str]) -> Iterator[str]:
        """`read` are the fields that a query uses, and `rows` those that its condition lets through."""
        for field in read:
            yield self._about_lacking(field)
            # A date that was read wrongly may be the very reason why its row was left out.
            if doubtful := [row for row in self.rows if row.values[field].doubt]:
                first = doubtful[0].values[field]
                remedy = ". `date_order` in config.toml settles this" if self.fields[field].type == "date" else ""
                example = f"{first.doubt} in {_named([first.source])}"
                yield f"`{field}` can be read in two ways in {_count(doubtful)}: {example}{remedy}"
            if len(units := _units(rows, field)) > 1 and field not in tells_units:
                mixed = ", ".join(units)
                yield f"`{field}` mixes {mixed}, so a figure over them means nothing. Group by `{field}_unit`"
        digests = Counter(row.file.digest for row in rows if row.file.digest)
        if copies := [row.file.source for row in rows if digests[row.file.digest or ""] > 1]:
            yield f"Some files are copies of one another, and each is counted: {_named(copies)}"
        if in_part := [row.file.source for row in rows if row.file.in_part]:
            yield f"Read only in part, as `appliance index status` explains: {_named(in_part)}"
        if self._outdated:
            yield f"Changed since they were corrected, so the corrections are not used: {_named(self._outdated)}"
        if self._astray:
            yield f"Not used, since corrections.toml names no known file or field: {_named(self._astray)}"
        if self._others:
            yield f"Not rows of {self.name}: {self._others} more, which are photos without text or of other kinds"

    def _about_lacking(self, field: str) -> str:
        lacking, causes = self.lacking(field), []
        for lack, wording in _LACKS.items():
            if sources := [value.source for value in lacking if value.lack == lack]:
                causes.append(f"{len(sources)} {wording} ({_named(sources)})")
        verb = "lacks" if len(lacking) == 1 else "lack"
        summary = f"{len(lacking)} of {_count(self.rows)} in {self.name} {verb} `{field}`"
        return f"{summary}: {'; '.join(causes)}" if causes else summary

    def _row(self, file: File, corrections: Mapping[str, Correction]) -> Row:
        return Row(file, {name: self._value(file, name, corrections.get(name)) for name in self.fields})

    def _value(self, file: File, name: str, correction: Correction | None) -> FieldValue:
        kind, found = self.fields[name].type, file.findings.get(name)
        bare = FieldValue(collection=self.name, source=file.source, field=name)
        if correction:
            try:
                value = read_value(kind, correction.value)
            except UsageError as error:
                raise UsageError(f"corrections.toml: `{name}` of {correction.source}: {error}") from None
            unit = (found and found.unit) or None
            lack = "none" if value is None else None
            return bare.model_copy(update={"value": value, "corrected": True, "unit": unit, "lack": lack})
        if not (found and found.readings):
            return bare.model_copy(update={"lack": _lack(file, found), "written": (found and found.written) or None})
        text, is_sure = self._reading(name, found)
        return bare.model_copy(
            update={
                "value": float(text) if kind == "number" else text,
                "written": found.written,
                "context": found.context,
                "page": found.page,
                "line": found.line,
                "unit": found.unit or None,
                "doubt": None if is_sure else f"{found.written} is taken as {text}",
            }
        )

    def _reading(self, name: str, found: Finding) -> tuple[str, bool]:
        """And whether it is sure. The document itself has not told 03/04/2025 or 1.250 apart from its twin."""
        meanings = sorted(set(found.readings.values()))
        if len(meanings) == 1:
            return meanings[0], True
        if self._order in found.readings:
            return found.readings[self._order or ""], True
        if self.fields[name].type == "number":
            # Three digits after the mark are far more often thousands than a fraction.
            return max(meanings, key=lambda value: abs(float(value))), False
        return found.readings.get(self._styles[name]) or found.readings.get(DAY_FIRST, meanings[0]), False


def _lack(file: File, found: Finding | None) -> Lack:
    if found:
        return "not in the text" if found.written else "not found"
    return "not read yet" if file.state in ("pending", "indexed") else "unreadable"


def _usual_style(files: Sequence[File], field: str) -> str:
    styles = Counter(found.style for file in files if (found := file.findings.get(field)) and found.style)
    return styles.most_common(1)[0][0] if styles else ""


def _units(rows: Sequence[Row], field: str) -> list[str]:
    return sorted({value.unit for row in rows if (value := row.values[field]).unit and value.value is not None})


def _count(rows: Sequence[Row]) -> str:
    return "1 document" if len(rows) == 1 else f"{len(rows)} documents"


def _named(sources: Sequence[str]) -> str:
    names = ", ".join(" ".join(source.split()) for source in sources[:_NAMED])
    return f"{names} and {len(sources) - _NAMED} more" if len(sources) > _NAMED else names
