"""Notes and a to-do list, which outlive a cut to the prompt."""

from pydantic import Field

from appliance.core.tool import Result, ToolContext, ToolError
from appliance.core.value import Value
from appliance.tools.builtin import tool

_MOST_CHARACTERS = 6000


class _Note(Value):
    """Keep a note, for this chat only."""

    text: str = Field(max_length=300)


@tool(_Note, reads_only=True)
async def note(call: _Note, context: ToolContext) -> Result:
    return Result("Noted, for this chat only.", noted=" ".join(call.text.split()))


class _Todo(Value):
    """Set a long job's to-do list. [x] marks what is done."""

    items: list[str]


@tool(
    _Todo, reads_only=True, aliases=("update_todos", "todo_list"), argument_aliases={"todos": "items", "plan": "items"}
)
async def todo(call: _Todo, context: ToolContext) -> Result:
    items = tuple(" ".join(item.split()) for item in call.items if item.strip())
    if sum(map(len, items)) > _MOST_CHARACTERS:
        raise ToolError(f"The list may hold {_MOST_CHARACTERS} characters. Make it shorter.")
    left = [item for item in items if not item.lower().startswith("[x]")]
    text = f"{len(left)} of {len(items)} left. Next: {left[0]}" if left else "Nothing is left to do."
    return Result(text, todo=items)
