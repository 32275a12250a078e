"""The model's chat template, run in Jinja's sandbox with the conventions that model makers write for."""

import copy
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Any, NoReturn

import jinja2
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import SandboxedEnvironment

from appliance.core.errors import ModelError, UsageError
from appliance.core.value import JsonObject

EFFORTS = ("minimal", "low", "medium", "high", "xhigh", "max")
_COMMON_EFFORTS = ("low", "medium", "high")
_NO_EFFORT = ("none", "no_think")
_EFFORT_VARIABLES = ("reasoning_effort", "thinking_effort", "reasoning_strength")
_RESERVED = ("messages", "tools", "add_generation_prompt", "bos_token", "eos_token", "raise_exception", "strftime_now")
_FAILURES = (
    jinja2.TemplateError,
    TypeError,
    ValueError,
    LookupError,
    ArithmeticError,
    AttributeError,
    RuntimeError,
)
_QUESTION: JsonObject = {"role": "user", "content": "A question."}


@dataclass(frozen=True)
class Options:
    """What a template is told besides the conversation."""

    thinking: bool = False
    effort: str = "high"
    """One of `EFFORTS`. The template gets the nearest that it knows."""
    arguments: JsonObject = field(default_factory=dict)
    """Further variables, from a client."""


_DIRECT = Options()


class _Generation(Extension):
    """`{% generation %}` marks text for training, and means nothing here."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[jinja2.nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _to_json(data: Any, ensure_ascii: bool = False, **layout: Any) -> str:
    # Never escaped: that would turn a guard into text. Filters such as `map` give generators.
    return json.dumps(data, ensure_ascii=False, default=list, **layout)


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


class Template:
    def __init__(self, source: str, bos: str, eos: str) -> None:
        environment = SandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols", _Generation]
        )
        environment.filters["tojson"] = _to_json
        environment.globals.update(raise_exception=_refuse, bos_token=bos, eos_token=eos)
        self.source = source
        try:
            self._template = environment.from_string(source)
        except jinja2.TemplateError as error:
            raise ModelError(f"the model's chat template cannot be read: {error}") from None

    def render(
        self,
        messages: Sequence[JsonObject],
        tools: Sequence[JsonObject] = (),
        options: Options = _DIRECT,
        *,
        opening: bool = True,
    ) -> str:
        if reserved := [name for name in _RESERVED if name in options.arguments]:
            raise UsageError(f"chat_template_kwargs cannot set {reserved[0]!r}")
        variables = {
            **_effort_variables(self._effort(options)),
            **options.arguments,
            "enable_thinking": options.thinking,
        }
        return self._run([self._adapted(message) for message in messages], tools, variables, opening=opening)

    def _run(
        self, messages: Sequence[JsonObject], tools: Sequence[JsonObject], variables: JsonObject, *, opening: bool
    ) -> str:
        # Some templates change the lists that they are given.
        context = copy.deepcopy({**variables, "messages": messages})
        if tools:
            # The first template of SmolLM3 has its own name for them.
            context["tools"] = context["xml_tools"] = copy.deepcopy(tools)
        if self._takes_functions:
            context |= {"functions": _to_json(tools, indent=2), "datetime": str(date.today())}
        try:
            # A date has no time of day, so the head of a prompt changes daily at most.
            return self._template.render(context, add_generation_prompt=opening, strftime_now=date.today().strftime)
        except _FAILURES as error:
            raise UsageError(f"the model's chat template refused the request: {error}") from None

    def _try(self, messages: Sequence[JsonObject], **variables: Any) -> str | None:
        try:
            return self._run(messages, (), variables, opening=True)
        except UsageError:
            return None

    def _adapted(self, message: JsonObject) -> JsonObject:
        if self._needs_parts:
            message = _with_parts(message)
        if message["role"] != "assistant":
            return message
        if self._needs_reasoning:
            message = {"reasoning_content": "", **message}
        if "tool_calls" in message and self._needs_arguments_as_text:
            message = message | {"tool_calls": [_with_text_arguments(call) for call in message["tool_calls"]]}
        return message

    @cached_property
    def _takes_functions(self) -> bool:
        """Whether it wants the tools as JSON text in `functions`, as FireFunction's does."""
        return "functions" in self.source and not re.search(r"\btools\b", self.source)

    @cached_property
    def _needs_parts(self) -> bool:
        """Whether it takes a message's content only as a list of parts, as some templates for images do."""
        as_text, as_parts = (self._try([question]) or "" for question in (_QUESTION, _with_parts(_QUESTION)))
        return _QUESTION["content"] in as_parts and _QUESTION["content"] not in as_text

    @cached_property
    def _needs_reasoning(self) -> bool:
        return self._try([_QUESTION, {"role": "assistant", "content": "An answer."}, _QUESTION]) is None

    @cached_property
    def _needs_arguments_as_text(self) -> bool:
        call = {"id": "abcdefghi", "type": "function", "function": {"name": "look", "arguments": {"at": "this"}}}
        reply = {"role": "assistant", "content": "", "reasoning_content": "", "tool_calls": [call]}
        return self._try([_QUESTION, reply]) is None

    def _effort(self, options: Options) -> str | None:
        if not self._efforts:
            return None
        if not options.thinking:
            return self._no_effort or self._efforts[0]
        wanted = EFFORTS.index(options.effort)
        return min(reversed(self._efforts), key=lambda effort: abs(EFFORTS.index(effort) - wanted))

    @cached_property
    def _efforts(self) -> list[str]:
        """The efforts that it takes, from the lowest up, but for any that makes a reply open in another way."""
        if not any(name in self.source for name in _EFFORT_VARIABLES):
            return []
        known = [effort for effort in EFFORTS if effort in _COMMON_EFFORTS or self._names_effort(effort)]
        openings = {effort: self._opening_at(effort) for effort in known}
        taken = [effort for effort in known if openings[effort] is not None]
        return [effort for effort in taken if openings[effort] == openings[taken[-1]]]

    @cached_property
    def _no_effort(self) -> str | None:
        named = filter(self._names_effort, _NO_EFFORT)
        return next((effort for effort in named if self._opening_at(effort) is not None), None)

    def _names_effort(self, effort: str) -> bool:
        """Some templates print any effort that they are given, so taking one does not show that the model knows it."""
        lines = (line for line in self.source.splitlines() if "effort" in line)
        return any(f"'{effort}'" in line or f'"{effort}"' in line for line in lines)

    def _opening_at(self, effort: str) -> str | None:
        text = self._try([_QUESTION], enable_thinking=True, **_effort_variables(effort))
        return None if text is None else text.rpartition(_QUESTION["content"])[2]

    @cached_property
    def keeps_system(self) -> bool:
        """Whether a system message is taken, and stays at the start as the conversation grows."""
        text = self._try_roles("system", "user", "assistant", "user")
        return text is not None and 0 <= text.find("message 0") < text.find("message 1")

    @cached_property
    def alternates(self) -> bool:
        """Whether the user and the assistant must take turns."""
        return self._try_roles("user", "user") is None

    def _try_roles(self, *roles: str) -> str | None:
        messages = [{"role": role, "content": f"message {index}"} for index, role in enumerate(roles)]
        return self._try([self._adapted(message) for message in messages])


def _effort_variables(effort: str | None) -> JsonObject:
    return {} if effort is None else dict.fromkeys(_EFFORT_VARIABLES, effort)


def _with_parts(message: JsonObject) -> JsonObject:
    return message | {"content": [{"type": "text", "text": message["content"]}]}


def _with_text_arguments(call: JsonObject) -> JsonObject:
    function = call["function"]
    return call | {"function": function | {"arguments": _to_json(function["arguments"])}}
