"""Declaring a built-in tool: its arguments are a class, whose docstring is what the model reads."""

import json
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import TypeVar

from pydantic import ValidationError

from appliance.core.chat import ToolSpec
from appliance.core.errors import ApplianceError
from appliance.core.formats.parsing import explain
from appliance.core.tool import Result, Tool, ToolContext, ToolError
from appliance.core.value import JsonObject, Value

A = TypeVar("A", bound=Value)

_COMMON_ALIASES: dict[str, str | None] = {
    **dict.fromkeys(
        ("file_path", "file", "filename", "target_file", "absolute_path", "dir", "directory", "folder"), "path"
    ),
    **dict.fromkeys(("src", "from", "source_path", "old_path"), "source"),
    **dict.fromkeys(("dst", "dest", "to", "target", "destination_path", "new_path"), "destination"),
    **dict.fromkeys(("description", "explanation", "justification"), None),
}


def tool(
    arguments: type[A],
    *,
    reads_only: bool = False,
    only_writes: bool = False,
    aliases: tuple[str, ...] = (),
    argument_aliases: Mapping[str, str | None] | None = None,
) -> Callable[[Callable[[A, ToolContext], Awaitable[Result]]], Tool]:
    schema = json.loads(_schema_text(arguments))
    description = schema.pop("description")
    # Titles and defaults cost tokens in every prompt, and tell the model nothing that it needs.
    del schema["title"]
    for argument in schema["properties"].values():
        del argument["title"]
        argument.pop("default", None)

    def declare(handler: Callable[[A, ToolContext], Awaitable[Result]]) -> Tool:
        async def run(given: JsonObject, context: ToolContext) -> Result:
            try:
                call = arguments.model_validate(given)
            except ValidationError as error:
                raise ToolError(f"wrong arguments: {explain(arguments, error)}.") from None
            return await handler(call, context)

        spec = ToolSpec(name=handler.__name__, description=description, parameters=schema)
        known = {**_COMMON_ALIASES, **(argument_aliases or {})}
        return Tool(
            spec,
            run,
            reads_only,
            only_writes,
            aliases=aliases,
            argument_aliases={alias: name for alias, name in known.items() if name in (None, *schema["properties"])},
            takes_paths=bool({"path", "destination"} & schema["properties"].keys()),
        )

    return declare


def object_schema(properties: JsonObject, required: Sequence[str]) -> JsonObject:
    """For a tool whose arguments no class describes, as where the owner's config gives their choices."""
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


@contextmanager
def telling(what: str = "", *kinds: type[ApplianceError]) -> Iterator[None]:
    """An error of these kinds, or of any, fails only the call. The model is told `what` failed, and the cause."""
    caught = kinds or (ApplianceError,)
    try:
        yield
    except caught as error:
        raise ToolError(f"{what}: {error}." if what else str(error)) from None


@lru_cache(maxsize=64)
def _schema_text(arguments: type[Value]) -> str:
    """Tools are made anew for each run, and a schema takes milliseconds to derive."""
    return json.dumps(arguments.model_json_schema())
