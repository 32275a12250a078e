"""Deriving the form of a call from the differences between a template's renderings.

The template writes calls with none, one and two arguments, and two calls in a row. What stands between the probe's own
names and values is syntax, and what two such stretches share tells which part of a call it belongs to.
"""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from appliance.core.chat import Message
from appliance.core.value import JsonObject
from appliance.inference.dialects.calls import read_calls
from appliance.inference.dialects.family import ID, INDEX, NAME, VARYING, Arguments, CallForm, Reasoning
from appliance.inference.dialects.framing import without_reasoning
from appliance.inference.dialects.probe import (
    ANSWER,
    EVERY_TYPE,
    IDS,
    KEY,
    OTHER_KEY,
    OTHER_VALUE,
    RESULT,
    TAG,
    TOOLS,
    VALUE,
    Probe,
    calling,
    pieces,
    shared_end,
    shared_start,
)
from appliance.inference.dialects.writing import write_calls

_FIRST, _SECOND = TOOLS
_ONE = {KEY: VALUE}
_TWO = {KEY: VALUE, OTHER_KEY: OTHER_VALUE}
_SAMPLES: JsonObject = {"integer": 37, "number": 3.5, "boolean": True, "null": None, "array": [], "object": {}}
_CDATA = ("<![CDATA[", "]]>")


@dataclass(frozen=True)
class WrittenCalls:
    """The calls that one template writes."""

    probe: Probe
    reasoning: Reasoning | None

    def text(self, reply: Message) -> str:
        return without_reasoning(self.probe.reply(reply), self.reasoning)

    def pattern(self, *arguments: JsonObject) -> str:
        """The text of these calls, with a placeholder for each id and each call's number."""
        text = re.sub("|".join(IDS), ID, self.text(calling(*arguments)))
        return re.sub(r"(?<![\w.])[012](?![\w.])", INDEX, text)

    @cached_property
    def parallel(self) -> bool:
        return _SECOND in self.text(calling(_ONE, _ONE))

    def beyond(self, form: CallForm) -> str | None:
        """What the template writes after the calls, if this form reads them back unchanged. Otherwise None."""
        reply = calling(EVERY_TYPE, {}) if self.parallel and form.again is not None else calling(EVERY_TYPE)
        text = self.text(reply)
        reading = read_calls(text, 0, form, TOOLS)
        same = [(c.name, c.arguments) for c in reading.calls] == [(c.name, c.arguments) for c in reply.calls]
        rest = text[reading.end :].strip()
        # One more tag may follow, such as the opening of the results.
        return rest if reading.whole and same and re.fullmatch(f"({TAG})?", rest) else None

    def spaced_as(self, form: CallForm) -> bool:
        """Whether the form's grammar, whose spacing is fixed, lets the model write just what the template does."""
        replies = [calling(_TWO), calling({}), *([calling(_ONE, _ONE)] if self.parallel else [])]
        beyond = self.beyond(form) or ""
        for reply in replies:
            text = _without_numbers(self.text(reply).removesuffix(beyond))
            if form.before_id:
                text = re.sub(rf'{re.escape(form.before_id)}\w+"', "", text)
            if _without_numbers(write_calls(reply.calls, form)).lstrip() != text.lstrip():
                return False
        return True

    def call_end(self, form: CallForm) -> re.Pattern[str]:
        """Matches what the template writes from a call's last string to the end of the calls."""
        if form.before_id:
            before_id, end = map(re.escape, (form.before_id, form.close + form.last))
            return re.compile(rf'"}}({before_id}\w+")?{end}')
        pattern = re.escape(self.pattern(_ONE).rpartition(VALUE)[2].removesuffix(self.beyond(form) or ""))
        for placeholder, varying in VARYING.items():
            pattern = pattern.replace(re.escape(placeholder), varying)
        return re.compile(pattern)

    def around_text(self, form: CallForm) -> tuple[str, str] | None:
        """What stands before a reply's text, and between that and its calls. None if it cannot have both."""
        before, found, rest = self.text(calling(_ONE, content=ANSWER)).partition(ANSWER)
        between, opened, _ = rest.partition(form.open)
        return (before.strip("\n"), between.strip()) if found and opened else None


def _without_numbers(text: str) -> str:
    return re.sub(r"\b[012]\b", "", text)


def derive(written: WrittenCalls) -> CallForm | None:
    """The form that both reads the template's calls back and writes them as it does, if there is one."""
    try:
        form = _form(written)
    except ValueError:
        return None
    return form if written.beyond(form) is not None and written.spaced_as(form) else None


def _split(text: str, *landmarks: str) -> list[str]:
    """The stretches before, between and after the landmarks. Raises ValueError if one is missing."""
    stretches = []
    for landmark in landmarks:
        stretches.append(text[: text.index(landmark)])
        text = text[len(stretches[-1]) + len(landmark) :]
    return [*stretches, text]


def _form(written: WrittenCalls) -> CallForm:
    if json.dumps(_ONE) in written.pattern(_ONE):
        value, arguments = json.dumps(_ONE), Arguments()
        start, after_name, end = _split(written.pattern(_ONE), _FIRST, value)
    else:
        after_name, arguments = _tags(written)
        value = VALUE + arguments.after_value
        start, _, end = _split(written.pattern(_ONE), _FIRST, value)
    opening, before_name = _opening(written, start)
    first, close, again, last = "", end, None, ""
    if written.parallel:
        between = _split(written.pattern(_ONE, _ONE), value, _SECOND)[1]
        shared = shared_end(before_name, between)
        first, before_name, between = before_name.removesuffix(shared), shared, between.removesuffix(shared)
        close = shared_start(between, end)
        if not end.removeprefix(close).strip():
            # Spaces at the very end must stay optional.
            close = close.rstrip()
        again, last = between.removeprefix(close), end.removeprefix(close)
    # An id that follows the arguments is of no use to the model, so it may be left out.
    before_id = _before_id(written, value)
    return CallForm(
        open=opening,
        first=first,
        before_name=before_name,
        after_name=(after_name.replace(_FIRST, NAME),),
        arguments=arguments,
        before_id=before_id,
        close=close.removeprefix(f'{before_id}{ID}"'),
        without_arguments=_without_arguments(written, arguments, after_name + close, last),
        again=again,
        last=last,
        leading=opening.startswith((" ", "{", "[{")),
    )


def _before_id(written: WrittenCalls, value: str) -> str:
    """Some templates add the id only once the call has its result."""
    result = Message(role="tool", content=RESULT, call_id=IDS[0])
    text = written.probe.prompt(calling(_ONE), result, tools=True)
    found = re.search(rf'{re.escape(value)}(, ?"\w+": ?"){IDS[0]}"', text)
    return found[1] if found else ""


def _opening(written: WrittenCalls, start: str) -> tuple[str, str]:
    """Divide what precedes the first name into the marker that opens calls, and the rest."""
    if start.lstrip().startswith(("<", "[")) or written.probe.opening(tools=True)[-1:].isspace():
        start = start.lstrip()
    parts = pieces(start)
    if not start.strip():
        raise ValueError("nothing tells a call from an answer")
    if re.fullmatch(TAG, parts[0]):
        answer = written.probe.reply(Message(role="assistant", content=ANSWER))
        for count in range(1, len(parts) + 1):
            if (opening := "".join(parts[:count])) not in answer:
                return opening, start.removeprefix(opening)
    opening = start.partition(ID)[0].partition(INDEX)[0]
    return opening, start.removeprefix(opening)


def _tags(written: WrittenCalls) -> tuple[str, Arguments]:
    """What follows the name, and the tags around each argument."""
    _, to_key, after_key, between, _, end = _split(written.pattern(_TWO), _FIRST, KEY, VALUE, OTHER_KEY, OTHER_VALUE)
    after_value = shared_start(between, end)
    before_key = between.removeprefix(after_value)
    if not (after_key.strip() and after_value.strip() and before_key.strip() and to_key.endswith(before_key)):
        raise ValueError("the arguments are not between tags")
    by_type = {kind: _after_key(written, sample, after_value) for kind, sample in _SAMPLES.items()}
    every_type = written.text(calling(EVERY_TYPE))
    arguments = Arguments(
        style="tagged",
        before_key=before_key,
        after_key=after_key,
        after_value=after_value,
        after_key_by_type=tuple((kind, tag) for kind, tag in by_type.items() if tag and tag != after_key),
        around_text=_CDATA if _CDATA[0] in every_type else (),
        python=repr(EVERY_TYPE["probe_list"]) in every_type,
    )
    return to_key.removesuffix(before_key), arguments


def _after_key(written: WrittenCalls, sample: Any, after_value: str) -> str | None:
    text = written.text(calling({KEY: sample})).partition(KEY)[2].partition(after_value)[0]
    for spelling in (json.dumps(sample), repr(sample)):
        if text.endswith(spelling):
            return text.removesuffix(spelling)
    return None


def _without_arguments(written: WrittenCalls, arguments: Arguments, expected: str, last: str) -> str | None:
    if arguments.style != "tagged":
        return None
    found = _split(written.pattern({}), _FIRST)[1].removesuffix(last)
    return None if found == expected else found.replace(_FIRST, NAME)
