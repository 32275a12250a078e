"""The GGUF's chat template, run in Jinja's sandbox with the conventions that model makers write for."""

import json
from collections.abc import Sequence
from datetime import date
from functools import cached_property
from typing import Any, NoReturn

import jinja2
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from appliance.core.errors import ModelError, UsageError
from appliance.core.value import JsonObject


class _Generation(Extension):
    """`{% generation %}` marks text for training, and means nothing here."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[jinja2.nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _to_json(data: Any, ensure_ascii: bool = False, **layout: Any) -> str:
    # Never escaped: that would turn a guard into text.
    return json.dumps(data, ensure_ascii=False, **layout)


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


class Template:
    def __init__(self, source: str, bos: str, eos: str) -> None:
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols", _Generation]
        )
        environment.filters["tojson"] = _to_json
        environment.globals.update(raise_exception=_refuse, bos_token=bos, eos_token=eos)
        try:
            self._template = environment.from_string(source)
        except jinja2.TemplateError as error:
            raise ModelError(f"the model's chat template cannot be read: {error}") from None

    def render(
        self,
        messages: Sequence[JsonObject],
        tools: Sequence[JsonObject] = (),
        *,
        thinking: bool = False,
        opening: bool = True,
    ) -> str:
        try:
            return self._template.render(
                messages=messages,
                add_generation_prompt=opening,
                enable_thinking=thinking,
                # A date has no time of day, so the head of a prompt changes daily at most.
                strftime_now=date.today().strftime,
                **({"tools": tools} if tools else {}),
            )
        except (jinja2.TemplateError, TypeError, ValueError, LookupError, ArithmeticError, RecursionError) as error:
            raise UsageError(f"the model's chat template refused the request: {error}") from None

    @cached_property
    def keeps_system(self) -> bool:
        """Whether a system message is taken, and stays at the start as the conversation grows."""
        text = self._try("system", "user", "assistant", "user")
        return text is not None and 0 <= text.find("message 0") < text.find("message 1")

    @cached_property
    def alternates(self) -> bool:
        """Whether the user and the assistant must take turns."""
        return self._try("user", "user") is None

    def _try(self, *roles: str) -> str | None:
        try:
            return self.render([{"role": role, "content": f"message {index}"} for index, role in enumerate(roles)])
        except UsageError:
            return None
