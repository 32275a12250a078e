"""Asking a template how it writes things, by rendering small conversations whose parts are easy to find again."""

import re
from collections.abc import Collection
from functools import cached_property

from appliance.core.chat import Message, ToolCall, ToolSpec
from appliance.core.errors import UsageError
from appliance.core.value import JsonObject
from appliance.inference.dialects.history import for_template
from appliance.inference.dialects.template import Options, Template
from appliance.inference.turn import shared_length

QUESTION, ANSWER, THOUGHT, RESULT = "ProbeQuestion", "ProbeAnswer", "ProbeThought", "ProbeResult"
# In alphabetical order, since some templates sort them.
KEY, OTHER_KEY = "probe_a", "probe_b"
VALUE, OTHER_VALUE = "ProbeValue", "ProbeOther"
EVERY_TYPE: JsonObject = {
    KEY: "two <b> & é\nlines",
    OTHER_KEY: "12",
    "probe_count": 3,
    "probe_flag": True,
    "probe_list": ["x", "y"],
    "probe_map": {"inner": 1.5},
}
_PARAMETERS = {
    "type": "object",
    "properties": {
        KEY: {"type": "string", "description": "A text."},
        OTHER_KEY: {"type": "string", "description": "A text."},
        "probe_count": {"type": "integer", "description": "A number."},
        "probe_flag": {"type": "boolean", "description": "A switch."},
        "probe_list": {"type": "array", "items": {"type": "string"}, "description": "A list."},
        "probe_map": {"type": "object", "properties": {"inner": {"type": "number"}}, "description": "An object."},
    },
    "required": [],
}
TOOLS = {
    name: ToolSpec(name=name, description="A tool.", parameters=_PARAMETERS) for name in ("probe_one", "probe_two")
}
IDS = ("probeIdAa", "probeIdBb")

TAG = r"<[^<>\s]+>|\[/?[A-Z][A-Z_ ]*\]"
_PIECE = re.compile(rf"{TAG}|\$?\w+|.", re.DOTALL)
_ASKED = Message(role="user", content=QUESTION)


def pieces(text: str) -> list[str]:
    """Tags, words and single characters: the places where a text may be divided."""
    return _PIECE.findall(text)


def shared_start(first: str, second: str) -> str:
    parts = pieces(first)
    return "".join(parts[: shared_length(parts, pieces(second))])


def shared_end(first: str, second: str) -> str:
    parts = pieces(first)
    return "".join(parts[len(parts) - shared_length(parts[::-1], pieces(second)[::-1]) :])


def calling(*arguments: JsonObject, content: str = "") -> Message:
    """A reply with one call, or two."""
    calls = [
        ToolCall(id=call_id, name=name, arguments=given)
        for call_id, name, given in zip(IDS, TOOLS, arguments, strict=False)
    ]
    return Message(role="assistant", content=content, calls=tuple(calls))


def _after_question(text: str) -> str:
    _, found, rest = text.rpartition(QUESTION)
    return rest if found else ""


class Probe:
    def __init__(self, template: Template, endings: Collection[str]) -> None:
        """`endings` spells the tokens at which the model stops."""
        self._template = template
        self._ending = re.compile("|".join(re.escape(ending) for ending in endings if ending) or "(?!)")

    def prompt(self, *later: Message, tools: bool, thinking: bool = True, opening: bool = True) -> str:
        """The question and these messages as the template writes them, or nothing if it refuses."""
        listed = [{"type": "function", "function": dict(tool)} for tool in TOOLS.values() if tools]
        try:
            return self._template.render(for_template([_ASKED, *later]), listed, Options(thinking), opening=opening)
        except UsageError:
            return ""

    def opening(self, *, tools: bool = False, thinking: bool = True) -> str:
        """From the end of the question to where the model begins to write."""
        return _after_question(self.prompt(tools=tools, thinking=thinking))

    def after_question(self, reply: Message) -> str:
        return _after_question(self.prompt(reply, tools=bool(reply.calls), opening=False))

    def reply(self, reply: Message) -> str:
        """What the model would have to write for this reply, up to the token that ends its turn."""
        text = self.after_question(reply)
        text = text.removeprefix(shared_start(text, self.opening(tools=bool(reply.calls))))
        if ending := self._ending.search(text):
            return text[: ending.start()]
        # Nothing marks the end, so leave out what every reply ends with.
        return text.removesuffix(shared_end(text, self._after_answer))

    @cached_property
    def _after_answer(self) -> str:
        return self.after_question(Message(role="assistant", content=ANSWER)).partition(ANSWER)[2]

    @cached_property
    def closing_tag(self) -> str:
        """A tag that closes every answer, but at which the model does not stop."""
        tag = self._after_answer.strip()
        return tag if re.fullmatch(TAG, tag) and not self._ending.search(tag) else ""

    @cached_property
    def lists_tools(self) -> bool:
        return all(name in self.prompt(tools=True) for name in TOOLS)

    def marks_results(self, reply: Message) -> bool:
        """Whether a result after this reply is shown, and can be told from the user's words."""
        as_result = self.prompt(reply, Message(role="tool", content=RESULT, call_id=IDS[0]), tools=True)
        as_user = self.prompt(reply, Message(role="user", content=RESULT), tools=True)
        return RESULT in as_result and as_result != as_user
