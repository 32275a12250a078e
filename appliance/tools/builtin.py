"""Declaring a built-in tool: its arguments are a class, whose docstring is what the model reads."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from appliance.core.chat import ToolSpec
from appliance.core.tool import Result, Tool, ToolContext
from appliance.core.value import JsonObject, Value

A = TypeVar("A", bound=Value)


def tool(
    arguments: type[A], *, reads_only: bool = False, only_writes: bool = False
) -> Callable[[Callable[[A, ToolContext], Awaitable[Result]]], Tool]:
    schema = arguments.model_json_schema()
    description = schema.pop("description")
    # Titles and defaults cost tokens in every prompt, and tell the model nothing that it needs.
    del schema["title"]
    for argument in schema["properties"].values():
        del argument["title"]
        argument.pop("default", None)

    def declare(handler: Callable[[A, ToolContext], Awaitable[Result]]) -> Tool:
        async def run(given: JsonObject, context: ToolContext) -> Result:
            return await handler(arguments.model_validate(given), context)

        spec = ToolSpec(name=handler.__name__, description=description, parameters=schema)
        return Tool(spec, run, reads_only, only_writes)

    return declare
