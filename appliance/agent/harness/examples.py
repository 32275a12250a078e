"""A profile's examples, as the turns of a conversation. Pure."""

from collections.abc import Callable, Iterable, Sequence

from appliance.agent.harness.profile import Example
from appliance.core.chat import Message, ToolCall, ToolSpec

_WINDOW_FOR_NONE, _WINDOW_FOR_EACH = 2800, 250
"""Tokens of the window. An example takes about half of its share, and leaves the rest for the work."""


def example_turns(
    examples: Iterable[Example], tools: Sequence[ToolSpec], opening: Callable[[Example], str], window: int
) -> list[Message]:
    """An example is left out if it calls a tool that the run does not have. A small window gets only the first."""
    offered, turns = {tool.name for tool in tools}, list[Message]()
    usable = [example for example in examples if offered.issuperset(call.tool for call in example.calls)]
    for example in usable[: max(0, window - _WINDOW_FOR_NONE) // _WINDOW_FOR_EACH]:
        turns.append(Message(role="user", content=opening(example)))
        for call in example.calls:
            # Some templates take only ids of nine letters and digits.
            made = ToolCall(id=f"shown{len(turns):04}", name=call.tool, arguments=call.arguments)
            turns.append(Message(role="assistant", calls=(made,)))
            turns.append(Message(role="tool", content=call.result, call_id=made.id))
        turns.append(Message(role="assistant", content=example.answer))
    return turns
