"""The table that `ask_each` writes: a row for each file, as CSV. It says all that a later sum must know."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from appliance.core.documents import Reader
from appliance.core.knowledge import FieldValue, Passage
from appliance.core.numbering import MOST_SOURCES
from appliance.core.tool import Result, ToolContext
from appliance.core.value import JsonObject
from appliance.fields.asking import Question
from appliance.fields.querying import COPY_OF, Answer, Rows, run_query
from appliance.fields.values import Settled, about_doubts, about_lacking, named, settle, usual_style
from appliance.tables.query import spell_rows
from appliance.tools.builtin import telling
from appliance.tools.each.files import File

Table = dict[str, list[str]]
"""The cells of each column."""

_HEADER = re.compile(rb"path,[^\r\n]*copy_of,problem\r?\n")
_FORMS = {"number": re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?"), "date": re.compile(r"\d{4}-\d\d-\d\d")}
_FORMULA = re.compile(r"'*[-=+@\t\r]")


def table_of(files: Sequence[File], questions: Mapping[str, Question]) -> Table:
    """A field has a column for its doubts if there are any, and one for its currencies if they differ."""
    table = {"path": [file.path for file in files]}
    for name, question in questions.items():
        for column, cells in _columns(name, question, files).items():
            table[column] = cells if column == name else table.get(column, cells)
    shortest = sorted(files, key=lambda file: (len(file.path), file.path), reverse=True)
    originals = {file.digest: file.path for file in shortest if file.digest}
    facts = {
        "size": ["" if file.size is None else str(file.size) for file in files],
        "modified": [file.modified for file in files],
        "taken": [file.taken for file in files],
        COPY_OF: [first if (first := originals.get(file.digest, "")) != file.path else "" for file in files],
        "problem": [" ".join(file.problem.split()) for file in files],
    }
    return table | {name: cells for name, cells in facts.items() if name not in map(str.lower, table)}


def _columns(name: str, question: Question, files: Sequence[File]) -> Table:
    findings = [file.findings.get(name) for file in files]
    usual = usual_style(findings)
    values = [settle(found, usual) if found else Settled(None) for found in findings]
    given = [value.text for value in values if value.text]
    # Where no type was declared, most values decide it, and "none stated" is no amount.
    forms = [form for form in _FORMS.values() if 2 * sum(bool(form.fullmatch(text)) for text in given) > len(given)]
    form = forms[0] if forms and question.kind == "any" and not question.options else None
    cells, doubts, units, spellings = list[str](), list[str](), list[str](), dict[str, str]()
    for found, (text, lack, doubt) in zip(findings, values, strict=True):
        if found and lack == "not in the text":
            doubt = f"the model gave {found.written}, which is not in the text"
        elif text and form and not form.fullmatch(text):
            # Among invoice numbers, INV-7 is one too.
            text, doubt = text if re.fullmatch(r"[^\W\d]+\S*\d\S*", text) else None, f"the model gave {text}"
        elif found and text and _FORMS["number"].fullmatch(text) and re.search(r"\d[.,]\d\d$", found.written):
            text = f"{float(text):.2f}"
        # One spelling for a name, so that it makes one group and one folder.
        cells.append(spellings.setdefault(text.casefold(), text) if text else "")
        doubts.append(doubt or "")
        units.append(found.unit if found and text else "")
    further = {f"{name}_unit": units} if len({*units} - {""}) > 1 else {}
    return {name: cells} | further | ({f"{name}_doubt": doubts} if any(doubts) else {})


def as_csv(table: Table, most_rows: int | None = None) -> str:
    """A spreadsheet takes no cell for a formula."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(table)
    for row in zip(*(cells[:most_rows] for cells in table.values()), strict=True):
        writer.writerow(f"'{c}" if _FORMULA.match(c) and not _FORMS["number"].fullmatch(c) else c for c in row)
    return text.getvalue()


def from_csv(content: bytes) -> Table | None:
    """None for any table but one of these."""
    if not _HEADER.match(content):
        return None
    try:
        names, *rows = filter(None, csv.reader(io.StringIO(content.decode(errors="surrogateescape"), newline="")))
        columns = list(zip(*rows, strict=True)) or [()] * len(names)
        return {name: list(map(_unguarded, cells)) for name, cells in zip(names, columns, strict=True)}
    except (csv.Error, ValueError):
        return None


def _unguarded(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def _kind(cells: Sequence[str]) -> str:
    return next((kind for kind, form in _FORMS.items() if all(map(form.fullmatch, filter(None, cells)))), "text")


def _values_of(table: Table, name: str) -> list[FieldValue]:
    blank, is_number = [""] * len(table["path"]), _kind(table[name]) == "number"
    beside = (table.get(column, blank) for column in (f"{name}_doubt", f"{name}_unit", "problem"))
    return [
        FieldValue(
            collection="",
            source=shown(path),
            field=name,
            value=None if not cell else float(cell) if is_number else shown(cell),
            lack=None if cell or doubt else "unreadable" if problem else "not found",
            doubt=doubt or None,
            unit=unit or None,
        )
        for path, cell, doubt, unit, problem in zip(table["path"], table[name], *beside, strict=True)
    ]


def shown(text: str) -> str:
    return text.encode(errors="surrogateescape").decode(errors="replace")


def caveats(
    table: Table, names: Sequence[str], rows: Sequence[int] | None = None, read: Sequence[str] = ()
) -> Iterator[str]:
    """What a figure over these columns and rows must admit. `read` are all the columns that its query uses."""
    for name in names:
        values = _values_of(table, name)
        if any(value.value is None for value in values):
            yield about_lacking(name, values)
        counted = values if rows is None else [values[at] for at in rows]
        yield from about_doubts(name, values, counted, f"{name}_unit" in read, f"{name}_doubt" in read)


async def run_sql(reader: Reader, table: Table, sql: str, copies: Sequence[str] = ()) -> Answer:
    """The table is `t`, and its first column the paths."""
    kinds = {name: "text" if name in ("path", COPY_OF, "problem") else _kind(cells) for name, cells in table.items()}
    columns = [
        [None if not cell else float(cell) if kinds[name] == "number" else shown(cell) for cell in cells]
        for name, cells in table.items()
    ]
    with telling():
        return await run_query(reader, {"t": Rows(kinds, list(zip(*columns, strict=True)), copies)}, sql)


async def query(path: str, table: Table, sql: str, context: ToolContext) -> Result:
    """For `query_table`: copies count once, and a sum names the rows that it lacks or doubts."""
    contents = [original or file for file, original in zip(table["path"], table[COPY_OF], strict=True)]
    answer = await run_sql(context.reader, table, sql, contents)
    read, notes, sources = answer.read.get("t", []), list(answer.notes), None
    further = {f"{name}{ending}" for name in table for ending in ("_doubt", "_unit")}
    facts = {"path", COPY_OF, "problem", *further, *["taken"] * (not any(table.get("taken", ())))}
    # A field may have one of these names. Unlike the fact, it may have gaps, doubts or units to admit.
    facts |= {
        name
        for name in ("size", "modified")
        if all(table.get(name, ())) and table.keys().isdisjoint((f"{name}_doubt", f"{name}_unit"))
    }
    fields = [name for name in read if name in table and name not in facts]
    if answer.summary:
        notes += caveats(table, fields, answer.matching, read)
        problems = zip(table["path"], table["problem"], strict=True)
        if fields and (troubled := [f"{shown(file)} ({problem})" for file, problem in problems if problem]):
            notes.append(f"Not read, or not in full: {named(troubled)}")
        if passages := context.numbers.behind_tables.get(path):
            behind = islice(_behind(table, fields or list(table), answer.matching or (), passages), MOST_SOURCES)
            sources = {context.numbers.of(passage): passage for passage in behind}
    return Result(
        spelt_answer(answer.rows),
        retrieved=sources,
        remark="\n".join(f"[{note}]" for note in notes),
        caveats=tuple(notes) if answer.summary else None,
    )


def _behind(
    table: Table, names: Sequence[str], rows: Sequence[int], passages: Mapping[tuple[str, str], Passage]
) -> Iterator[Passage]:
    """One for each row. A sum rests on its figure, and not on the date that let the row through."""
    figures_first = sorted(names, key=lambda name: _kind(table[name]) != "number")
    for row in rows:
        cells = ((table["path"][row], name) for name in figures_first if table[name][row])
        yield from islice(filter(None, map(passages.get, cells)), 1)


def spelt_answer(rows: Sequence[JsonObject]) -> str:
    """A sum over no rows is one row of NULL, which is left out."""
    cells = [list(row.values()) for row in rows if any(value is not None for value in row.values())]
    return "\n".join(spell_rows(list(rows[0]) if cells else [], cells))
