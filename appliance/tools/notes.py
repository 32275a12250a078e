"""Facts that outlive a cut to the prompt."""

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
