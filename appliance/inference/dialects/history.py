"""Any history that a client may send, reshaped into one that the family's template takes.

Every step looks only backwards, or at a call's own results, so a longer history never changes what came before.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from string import Template

from appliance.core.chat import Message, ToolCall
from appliance.core.value import JsonObject
from appliance.inference.dialects.calls import SHORT_ID, written_id
from appliance.inference.dialects.family import Family, shipped_text
from appliance.inference.dialects.writing import write_calls

_NO_RESULT = "(no result)"
_NO_ANSWER = "(no answer)"
_EXAMPLE = ToolCall(id="abcdefghi", name="tool_name", arguments={"parameter": "value"})


@dataclass(frozen=True)
class Gaps:
    """What a template cannot write, so that it must go into the text of messages."""

    tools: bool = True
    calls: bool = True
    results: bool = True


def arrange(messages: Sequence[Message], family: Family) -> list[Message]:
    """One system message at most, and first; then each call followed by exactly one result."""
    head = next((index for index, message in enumerate(messages) if message.role != "system"), len(messages))
    system = [Message(role="system", content=_joined(*(message.content for message in messages[:head])))]
    arranged = system if system[0].content else []
    for message, results in _exchanges(messages[head:]):
        if message.role != "assistant":
            arranged.append(message if message.role == "user" else Message(role="user", content=message.content))
        else:
            arranged += _answered(message, results, family)
    return arranged


def _exchanges(messages: Sequence[Message]) -> list[tuple[Message, list[Message]]]:
    exchanges: list[tuple[Message, list[Message]]] = []
    for message in messages:
        if message.role == "tool" and exchanges and exchanges[-1][0].calls:
            exchanges[-1][1].append(message)
        else:
            exchanges.append((message, []))
    return exchanges


def _answered(message: Message, results: list[Message], family: Family) -> Iterator[Message]:
    if not message.calls:
        yield message
        return
    by_id: dict[str | None, list[str]] = {call.id: [] for call in message.calls}
    strays: list[str] = []
    for result in results:
        by_id.get(result.call_id, strays).append(result.content)
    calls, answers = [], []
    for position, call in enumerate(message.calls):
        short = _short_id(call.id, position)
        content = (by_id[call.id] or strays or [_NO_RESULT]).pop(0)
        calls.append(ToolCall(id=short, name=call.name, arguments=call.arguments))
        answers.append(Message(role="tool", content=content, call_id=short))
    if not family.text_beside_calls:
        message = message.model_copy(update={"content": "", "reasoning": _joined(message.reasoning, message.content)})
    if family.speech.calls[0].again is None and len(calls) > 1:
        for call, answer in zip(calls, answers, strict=True):
            yield from (message.model_copy(update={"calls": (call,), "verbatim": None}), answer)
            message = Message(role="assistant")
    else:
        yield from (message.model_copy(update={"calls": tuple(calls)}), *answers)
    for contents in (*by_id.values(), strays):
        yield from (Message(role="user", content=content) for content in contents)


def _short_id(call_id: str, position: int) -> str:
    """Mistral's templates insist on nine letters or digits, and no other template minds."""
    if re.fullmatch(SHORT_ID, call_id):
        return call_id
    return written_id(call_id) or hashlib.sha256(ascii((call_id, position)).encode()).hexdigest()[:9]


def take_turns(messages: Sequence[Message], *, keeps_system: bool, alternates: bool) -> list[Message]:
    """Open with the user, and for a template that insists, let the user and the assistant alternate."""
    system = list(messages[:1]) if messages and messages[0].role == "system" else []
    rest = list(messages[len(system) :])
    if not rest or rest[0].role != "user":
        rest.insert(0, Message(role="user"))
    if system and not keeps_system:
        rest[0] = Message(role="user", content=_joined(system.pop().content, rest[0].content))
    if not alternates:
        return system + rest
    turns = rest[:1]
    for message in rest[1:]:
        last = turns[-1]
        if message.role == last.role == "user":
            message = Message(role="user", content=_joined(turns.pop().content, message.content))
        elif message.role == "user" and last.role == "tool":
            turns.append(Message(role="assistant", content=_NO_ANSWER))
        elif message.role == last.role == "assistant":
            turns.append(Message(role="user"))
        if message.role == "assistant" and not (message.content or message.calls):
            message = message.model_copy(update={"content": _NO_ANSWER})
        turns.append(message)
    return system + turns + ([Message(role="user")] if turns[-1].role == "assistant" else [])


def fill_gaps(messages: Sequence[Message], tools: Sequence[JsonObject], family: Family, gaps: Gaps) -> list[Message]:
    written: list[Message] = []
    results: list[str] = []
    for message, following in zip(messages, [*messages[1:], None], strict=False):
        if message.role == "tool" and gaps.results:
            results.append(message.content)
            if following is None or following.role != "tool":
                written.append(Message(role="user", content=_results(results, family)))
                results = []
        elif message.calls and gaps.calls:
            content = _joined(message.content, write_calls(message.calls, family.speech.calls[0]))
            written.append(message.model_copy(update={"content": content, "calls": ()}))
        else:
            written.append(message)
    if not (tools and gaps.tools):
        return written
    own = written.pop(0).content if written and written[0].role == "system" else ""
    return [Message(role="system", content=_joined(own, _instructions(tools, family))), *written]


def _results(results: Sequence[str], family: Family) -> str:
    if family.prompted:
        return _fill(family.prompted.results, content="\n\n".join(results))
    return "\n".join(_fill("native-result.txt", content=result) for result in results)


def _instructions(tools: Sequence[JsonObject], family: Family) -> str:
    if family.prompted:
        return _fill(family.prompted.instructions, content=json.dumps(tools, ensure_ascii=False))
    listed = "\n".join(json.dumps(tool, ensure_ascii=False) for tool in tools)
    return _fill("native-instructions.txt", content=listed, example=write_calls([_EXAMPLE], family.speech.calls[0]))


def _fill(file: str, **parts: str) -> str:
    return Template(shipped_text(file)).substitute(parts)


def for_template(messages: Sequence[Message]) -> list[JsonObject]:
    """The messages as the plain data that templates are written for."""
    names: dict[str | None, str] = {}
    plain = []
    for message in messages:
        entry: JsonObject = {"role": message.role, "content": message.content}
        if message.reasoning:
            entry |= dict.fromkeys(("reasoning_content", "reasoning", "thinking"), message.reasoning)
        if message.calls:
            names = {call.id: call.name for call in message.calls}
            entry["tool_calls"] = [
                {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
                for call in message.calls
            ]
        if message.role == "tool":
            entry |= {"tool_call_id": message.call_id, "name": names.get(message.call_id, "")}
        plain.append(entry)
    return plain


def _joined(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
