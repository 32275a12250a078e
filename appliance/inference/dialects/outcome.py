"""What a finished transcript amounts to: an answer, whole calls, and what had to be dropped."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from appliance.core.chat import ChatRequest, TextDelta, ToolCall, ToolSpec
from appliance.core.value import JsonObject
from appliance.inference.dialects.calls import read_calls
from appliance.inference.dialects.recovery import BROKEN, Recovered, recover, recover_thought, repeats
from appliance.inference.dialects.schemas import fault_in
from appliance.inference.dialects.transcript import Transcript

_CUT_OFF = "A tool call was cut off before its end, so it was not run. Make it again, with shorter arguments."
_ONLY_ONE = "Only the first tool call was run, as a reply may hold just one. Make the others again."
_UNREADABLE = "A tool call was not run, as its arguments could not be read. Make it again."


@dataclass
class Outcome:
    deltas: list[TextDelta] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    written_call: str | None = None
    as_written: bool = True
    """The tokens say what the message says, in the family's own syntax, so later prompts may reuse them."""


def conclude(transcript: Transcript, request: ChatRequest, tools: Mapping[str, ToolSpec], done: bool) -> Outcome:
    outcome = Outcome(deltas=transcript.flush(), as_written=not transcript.irregular)
    bound = request.json_schema is not None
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
    # Text that was cut off might have gone on to show that its call was only an example.
    if tools and not bound and (outcome.calls or (done and not opened)):
        recovered = _recover(transcript, request, tools, drafts=not opened)
        rest, outcome.calls = recovered.text, recovered.calls + outcome.calls
        outcome.faults += [BROKEN] if recovered.broken else []
        outcome.as_written &= not recovered.calls
        outcome.written_call = recovered.written
    outcome.deltas += transcript.release(rest.rstrip() if outcome.calls or outcome.faults else rest)
    written, outcome.calls = outcome.calls, []
    if len(written) > 1 and not request.parallel_calls:
        written = written[:1]
        outcome.faults.append(_ONLY_ONE)
    for call in written:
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


def _recover(transcript: Transcript, request: ChatRequest, tools: Mapping[str, ToolSpec], *, drafts: bool) -> Recovered:
    """Its text is what has not been shown yet. With `drafts`, calls in the reasoning may count."""
    specs, own = list(tools.values()), transcript.spelt_forms
    quoted = [message.content for message in request.messages if message.role in ("user", "tool")]
    if transcript.blank:
        return replace(
            recover_thought(transcript.reasoning if drafts else "", specs, quoted, own), text=transcript.held
        )
    recovered = recover(transcript.answer + transcript.held, specs, quoted, own)
    return recovered if recovered.calls else replace(recovered, text=transcript.held)


def _answer_faults(answer: str, schema: JsonObject) -> list[str]:
    try:
        fault = fault_in(json.loads(answer), schema)
    except (ValueError, RecursionError):
        fault = "it is not whole JSON"
    return [f"The answer does not fit the schema: {fault}."] if fault else []
