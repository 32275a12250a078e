"""The tool that asks the same questions of every file, and writes a table."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from pydantic import Field, field_validator

from appliance.core.config.knowledge import EachFields, FieldConfig
from appliance.core.knowledge import Passage
from appliance.core.stage import Command
from appliance.core.tool import Result, Tool, ToolContext, ToolError, relative_path
from appliance.core.value import JsonObject, Value
from appliance.documents.cache import Cache
from appliance.documents.kinds import extension
from appliance.fields.asking import Kind, Question
from appliance.fields.querying import COPY_OF
from appliance.fields.values import named
from appliance.tools import file_access
from appliance.tools.builtin import object_schema, tool
from appliance.tools.each.files import MOST_FILES, File, InSandbox, Place
from appliance.tools.each.filling import Filling, SideCalls
from appliance.tools.each.table import Table, as_csv, caveats, from_csv, shown, table_of
from appliance.tools.tables import TABLE_FILES

DEFAULT_TABLE = "/tmp/each.csv"
_SHOWN_ROWS, _MOST_GROUPS = 3, 12
_SAVE = 'mkdir -p -- "$(dirname -- "$1")" && cat > "$1"'
_SCHEMA_WORDS = {"description": "about", "enum": "options", "string": "text", "integer": "number", "float": "number"}
_ARGUMENTS = {
    "files": {"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}], "description": "Glob"},
    "fields": {"type": "object", "description": "Each column's name: what to look for"},
    "save": {"type": "string"},
}
"""Far shorter than the schema of the class, which still checks each call."""

Write = Callable[[str, str, str], Awaitable[None]]
"""Saves a file of the workspace through the gate. It takes a label for the call, the path and the text."""


class AskEach(Value):
    """Add up or file many documents, such as bills: reads each into a row of a table, with size, photo date, copies."""

    files: str | list[str] = Field(min_length=1, max_length=MOST_FILES)
    fields: EachFields = Field(default_factory=dict)
    save: str = ""

    @field_validator("fields", mode="before")
    @classmethod
    def _in_our_terms(cls, fields: object) -> object:
        """Models describe a field as JSON Schema would."""
        if not isinstance(fields, dict):
            return fields
        return {name: _as_field(field) if isinstance(field, dict) else field for name, field in fields.items()}


def _as_field(given: JsonObject) -> JsonObject:
    field = {_SCHEMA_WORDS.get(key, key): value for key, value in given.items()}
    return field | ({"type": _SCHEMA_WORDS[kind]} if (kind := str(field.get("type"))) in _SCHEMA_WORDS else {})


def ask_each_tool(calls: SideCalls, cache: Cache, collections: Callable[[], Place | None], write: Write) -> Tool:
    @tool(AskEach, argument_aliases=dict.fromkeys(("glob", "path", "paths", "pattern"), "files"))
    async def ask_each(call: AskEach, context: ToolContext) -> Result:
        path = relative_path(call.save or DEFAULT_TABLE, context.workspace)
        await _check_target(path, context)
        wanted = [call.files] if isinstance(call.files, str) else call.files
        questions = {name: _question(field) for name, field in call.fields.items()}
        place: Place = InSandbox(context, will_read=bool(questions))
        files, gaps = await place.find(wanted)
        files = [file for file in files if file.path != path]
        if questions and context.for_model:
            _refuse_one_table(wanted, files, context)
        if not files and (indexed := collections()):
            place, (files, gaps) = indexed, await indexed.find(wanted)
        if not files:
            raise ToolError(f"No file matches {named(wanted)}. Give a glob such as inbox/* or **/*.pdf.")
        if questions:
            await Filling(calls, cache, place, questions).fill(files)
        table = table_of(files, questions)
        context.numbers.behind_tables[path] = {} if isinstance(place, InSandbox) else _passages(files)
        if path.startswith("/"):
            await _save_in_tmp(path, as_csv(table), context)
        else:
            await write(f"save {context.call_id}", path, shown(as_csv(table)))
        notes = [*gaps, *caveats(table, list(questions))]
        if troubled := [f"{shown(file.path)} ({file.problem[:200]})" for file in files if file.problem]:
            notes.append(f"{len(troubled)} could not be read, or not in full: {named(troubled)}")
        lines = [*_overview(path, table, questions), *(f"[{note}]" for note in notes)]
        return Result("\n".join(lines), caveats=tuple(gaps))

    # What it has asked is cached, so after a crash the call is made again, and goes on from there.
    spec = ask_each.spec.model_copy(update={"parameters": object_schema(_ARGUMENTS, ["files"])})
    return replace(ask_each, spec=spec, hands_over=lambda _: False)


def _question(field: FieldConfig | str) -> Question:
    if isinstance(field, str):
        return Question("any", field)
    kind: Kind = field.type if field.type != "text" else "words" if "type" in field.model_fields_set else "any"
    return Question(kind, field.about, field.options)


def _refuse_one_table(wanted: Sequence[str], files: Sequence[File], context: ToolContext) -> None:
    """Its first row would pass for the whole."""
    path = relative_path(wanted[0], context.workspace)
    if [file.path for file in files] == [path] and extension(path) in TABLE_FILES:
        raise ToolError(f"{path} is a table, and ask_each makes only one row for each file. Call query_table on it.")


async def _check_target(path: str, context: ToolContext) -> None:
    if not path.lower().endswith(".csv") or (path.startswith("/") and not path.startswith("/tmp/")):
        raise ToolError("`save` must be the path of a .csv file, in the workspace or in /tmp. Or leave it out.")
    if path.startswith("/"):
        return
    if context.read_only:
        raise ToolError("This run only reads. Leave out `save`.")
    if (earlier := await file_access.load(path, context)) and from_csv(earlier) is None:
        raise ToolError(f"{path} already exists. Give `save` another name.")


async def _save_in_tmp(path: str, text: str, context: ToolContext) -> None:
    command = Command(["sh", "-c", _SAVE, "save", path], text.encode(errors="surrogateescape"), keeps_tmp=True)
    outcome = await context.stage.run(command)
    if outcome.exit_code or outcome.limit:
        raise ToolError(f"Cannot write {path}: {outcome.limit or outcome.stdout.decode(errors='replace').strip()}.")


def _passages(files: Sequence[File]) -> dict[tuple[str, str], Passage]:
    """Only an indexed document can be a source, since a citation is checked against its collection."""
    passages = {}
    for file in files:
        collection, _, source = file.path.partition("/")
        for name, found in file.findings.items():
            if found.context:
                passages[file.path, name] = Passage(collection=collection, source=source, text=found.context)
    return passages


def _overview(path: str, table: Table, questions: Mapping[str, Question]) -> Iterator[str]:
    yield f"{path} has a row for each of {len(table['path'])} files. No file was moved. It begins:"
    yield shown(as_csv(table, _SHOWN_ROWS)).rstrip()
    for name in questions:
        # A query must spell these as they are.
        if len(counts := Counter(filter(None, table[name]))) <= min(_MOST_GROUPS, counts.total() // 2) and counts:
            yield f"{name}: {', '.join(f'{value} ({count})' for value, count in counts.most_common())}"
    if copies := [f"{shown(copy)} = {shown(of)}" for copy, of in zip(table["path"], table[COPY_OF], strict=True) if of]:
        yield f"{len(copies)} are identical to another file, and a sum counts them once: {named(copies)}"
    yield "For a figure, call query_table on it. To sort or rename the files, call move_each."
