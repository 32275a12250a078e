"""A profile's worked examples, as the turns that precede the first real task. Pure."""

from collections.abc import Sequence

from appliance.agent.harness.profile import WorkedExample
from appliance.agent.harness.workspace_text import file_text, listing_text
from appliance.agent.prompts.phrases import phrase
from appliance.core.chat import Message, ToolCall, ToolSpec
from appliance.core.tool import Listing


def example_turns(examples: Sequence[WorkedExample], tools: Sequence[ToolSpec]) -> tuple[Message, ...]:
    """An example is left out if it calls a tool that the run does not have."""
    offered = {tool.name for tool in tools}
    turns: list[Message] = []
    for example in examples:
        if all(call.tool in offered for step in example.steps for call in step.calls):
            turns += _turns(example, first=len(turns))
    return tuple(turns)


def _turns(example: WorkedExample, first: int) -> list[Message]:
    parts = [phrase("example"), listing_text(Listing(tuple(example.files), complete=True), "", len(example.files))]
    for path in example.shown:
        parts.append(file_text(path, dict(enumerate(example.files[path].splitlines(), 1))))
    turns = [Message(role="user", content="\n\n".join([*parts, phrase("task", task=example.task)]))]
    for step in example.steps:
        calls: list[ToolCall] = []
        results = []
        for call in step.calls:
            # Some templates take only ids of nine letters and digits.
            call_id = f"shown{first + len(turns) + len(calls):04}"
            calls.append(ToolCall(id=call_id, name=call.tool, arguments=call.arguments))
            result = call.result
            if step.changes and call is step.calls[-1]:
                result += "\n" + phrase("compare_with_task", task=example.task)
            results.append(Message(role="tool", content=result, call_id=call_id))
        turns += [Message(role="assistant", content=step.thought, calls=tuple(calls)), *results]
    return [*turns, Message(role="assistant", content=example.answer)]
