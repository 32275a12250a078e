"""What a finished transcript amounts to: an answer, whole calls, and what had to be dropped."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from appliance.core.chat import ChatRequest, TextDelta, ToolCall, ToolSpec
from appliance.core.value import JsonObject
from appliance.inference.dialects.calls import read_calls
from appliance.inference.dialects.recovery import recover_calls, repeats
from appliance.inference.dialects.schemas import fault_in
from appliance.inference.dialects.transcript import Part, Transcript

_CUT_OFF = "A tool call was cut off before its end, so it was not run. Make it again, with shorter arguments."
_UNREADABLE = "A tool call was not run, as its arguments hold a value that JSON cannot carry."


@dataclass
class Outcome:
    deltas: list[TextDelta] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    as_written: bool = True
    """The tokens say what the message says, in the family's own syntax, so later prompts may reuse them."""


def conclude(transcript: Transcript, request: ChatRequest, tools: Mapping[str, ToolSpec], done: bool) -> Outcome:
    outcome = Outcome(deltas=transcript.flush(), as_written=transcript.part is not Part.REASONING)
    bound = request.json_schema is not None or request.pattern is not None
    opened = transcript.form is not None
    if transcript.form is not None:
        reading = read_calls(transcript.pending, 0, transcript.form, tools)
        # A JSON answer can start as Llama's calls do.
        only_answer = bound and transcript.form.leading and not reading.calls
        if request.tool_choice != "required" and (only_answer or (reading.calls and _is_echo(transcript, request))):
            outcome.deltas += transcript.as_answer()
        else:
            outcome.calls = reading.calls
            outcome.faults += [] if reading.whole else [_UNREADABLE if done else _CUT_OFF]
    rest = transcript.held
    if tools and done and not bound and not opened:
        rest, outcome.calls = _recover(transcript, request, tools)
        outcome.as_written &= not outcome.calls
    outcome.deltas += transcript.release(rest.rstrip() if outcome.calls or outcome.faults else rest)
    written, outcome.calls = outcome.calls, []
    for call in written if request.parallel_calls else written[:1]:
        if fault := fault_in(call.arguments, tools[call.name].parameters):
            outcome.faults.append(f"The call to {call.name} was not run, as its arguments do not fit: {fault}.")
        else:
            outcome.calls.append(call)
    if request.json_schema is not None and done and transcript.form is None:
        outcome.faults += _answer_faults(transcript.answer, request.json_schema)
    outcome.as_written &= not outcome.faults
    return outcome


def _is_echo(transcript: Transcript, request: ChatRequest) -> bool:
    """Whether the model only repeats markup that it read. A person may dictate a call, but a file may not."""
    roles = ("tool",) if transcript.blank else ("tool", "user")
    quoted = [message.content for message in request.messages if message.role in roles]
    return repeats(transcript.written_calls(), quoted)


def _recover(transcript: Transcript, request: ChatRequest, tools: Mapping[str, ToolSpec]) -> tuple[str, list[ToolCall]]:
    specs = list(tools.values())
    quoted = [message.content for message in request.messages if message.role in ("user", "tool")]
    if transcript.blank:
        # A call in the reasoning counts only when nothing follows, since models also draft calls there.
        return transcript.held, recover_calls(transcript.reasoning, specs, quoted)[1]
    text, calls = recover_calls(transcript.answer + transcript.held, specs, quoted)
    return (text[len(transcript.answer.lstrip()) :], calls) if calls else (transcript.held, [])


def _answer_faults(answer: str, schema: JsonObject) -> list[str]:
    try:
        fault = fault_in(json.loads(answer), schema)
    except (ValueError, RecursionError):
        fault = "it is not whole JSON"
    return [f"The answer does not fit the schema: {fault}."] if fault else []
