"""`appliance index query`, `fields` and `correct`: the values that were found in a collection's documents."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from appliance.cli.output import JsonFlag, emit, note, one_line, say, table
from appliance.core.errors import UsageError

if TYPE_CHECKING:
    from appliance.core.knowledge import FieldValue

Source = Annotated[str, typer.Argument(help="The document's path in its collection.")]


def query(
    sql: Annotated[str, typer.Argument(help="SQLite's. A collection is a table, with `source` and its fields.")],
    sources: Annotated[bool, typer.Option("--sources", help="Also show where each value stands.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Run SQL over the fields of the documents, and say how many lack a value."""
    from appliance.cli.connect import connected

    with connected() as client:
        result = client.query(sql)
    if as_json:
        emit(result.model_dump(mode="json"))
        return
    if result.rows:
        table([one_line(name) for name in result.rows[0]], [list(row.values()) for row in result.rows])
    else:
        say("No row matches.")
    if sources and result.values:
        say("")
        _show(result.values, as_json=False)
    for remark in result.notes:
        say(f"{one_line(remark, 1000)}.")


def fields(
    collection: str,
    source: Annotated[str | None, typer.Argument(help="Only this document.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show each value beside the line that it came from, or why there is none."""
    from appliance.cli.connect import connected

    with connected() as client:
        _show(client.fields(collection, source), as_json)


def correct(
    collection: str,
    source: Source,
    field: str,
    value: Annotated[str | None, typer.Argument(help="The right value, or '' if the document has none.")] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Go back to the model's value.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Put a value right. The correction follows the file when it moves, and outlives a rebuild of the index."""
    from appliance.cli.connect import connected

    if undo == (value is not None):
        raise UsageError("give either the right value or --undo")
    with connected() as client:
        _show(client.correct(collection, source, field, value), as_json)
    note("The correction is dropped." if undo else "Corrected.")


def _show(values: Sequence["FieldValue"], as_json: bool) -> None:
    if as_json:
        emit({"values": [value.model_dump(mode="json") for value in values]})
        return
    table(["SOURCE", "FIELD", "VALUE", "FROM"], [[v.source, v.field, v.value, _origin(v)] for v in values])


def _origin(value: "FieldValue") -> str:
    if value.corrected:
        return "corrected"
    lapsed = "" if value.outdated is None else f" (the file has changed since it was corrected to {value.outdated!r})"
    if value.lack and not value.context:
        return value.lack + (f"; the model said {value.written}" if value.written else "") + lapsed
    place = f"page {value.page}: " if value.page else f"line {value.line}: " if value.line else ""
    return place + (value.context or "the model's choice") + (f" ({value.doubt})" if value.doubt else "") + lapsed
