"""Notes and a to-do list, which outlive a cut to the prompt."""

from typing import Annotated

from pydantic import Field

from appliance.core.tool import Result, ToolContext
from appliance.core.value import Value
from appliance.tools.builtin import tool


class _Note(Value):
    """Note a figure or a decision that you will need later. Old messages may be cut, but notes stay."""

    text: str = Field(max_length=300)


@tool(_Note, reads_only=True)
async def note(call: _Note, context: ToolContext) -> Result:
    return Result("Noted.", noted=" ".join(call.text.split()))


class _Todo(Value):
    """Keep a to-do list, for work of many steps only. Give the whole list each time, with [x] before what is done."""

    items: list[Annotated[str, Field(max_length=200)]] = Field(max_length=30)


@tool(
    _Todo, reads_only=True, aliases=("update_todos", "todo_list"), argument_aliases={"todos": "items", "plan": "items"}
)
async def todo(call: _Todo, context: ToolContext) -> Result:
    items = tuple(" ".join(item.split()) for item in call.items if item.strip())
    left = [item for item in items if not item.lower().startswith("[x]")]
    text = f"{len(left)} of {len(items)} left. Next: {left[0]}" if left else "Nothing is left to do."
    return Result(text, todo=items)
