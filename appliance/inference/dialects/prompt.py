"""From a conversation to a prompt that only grows.

Templates rewrite history: they respell calls, and open a past reply differently from a new one. So a conversation is
cut at each reply whose tokens were kept, and the template renders only the stretches between those replies. But where
it drops the reasoning of earlier turns, the model was trained without that, so such replies are rendered again.
"""

import hashlib
import json
from array import array
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import date
from functools import cache
from typing import Any

from cachetools import LRUCache

from appliance.core.chat import Message, ToolCall, ToolSpec
from appliance.core.errors import UsageError
from appliance.core.value import JsonObject
from appliance.inference.dialects import history, verbatim
from appliance.inference.dialects.choice import Dialect
from appliance.inference.dialects.family import shipped_text
from appliance.inference.dialects.images import ImageTokens, spell
from appliance.inference.dialects.probe import ANSWER, THOUGHT
from appliance.inference.dialects.template import Options, Template
from appliance.inference.dialects.vocabulary import Vocabulary
from appliance.inference.turn import shared_length

CACHED_TOKENS = 1_000_000
_HERE = "\udffe"


@dataclass(frozen=True)
class Prompt:
    tokens: list[int]
    boundaries: list[int]


class Prompter:
    def __init__(
        self,
        dialect: Dialect,
        template: Template,
        vocabulary: Vocabulary,
        image_tokens: ImageTokens,
        thoughts_in_text: bool,
    ) -> None:
        self._thoughts_in_text = dialect.family.speech.reasoning if thoughts_in_text else None
        self._family, self._template, self._vocabulary = dialect.family, template, vocabulary
        self._gaps, self._image_tokens = dialect.gaps, image_tokens
        self._stretches: LRUCache[bytes, array[int]] = LRUCache(CACHED_TOKENS, len)
        self._openings: dict[bool, list[int]] = {}
        self._call_end = dialect.call_end
        self._after_answer = vocabulary.encode_marked(vocabulary.mark(dialect.family.speech.after_answer))

    def build(self, messages: Sequence[Message], specs: Sequence[ToolSpec], options: Options) -> Prompt:
        tools = [self._vocabulary.guard({"type": "function", "function": dict(spec)}) for spec in specs]
        options = replace(options, arguments=self._vocabulary.guard(options.arguments))
        messages = [self._guarded(message, options) for message in self._without_old_thoughts(messages, options)]
        messages = history.arrange(messages, self._family)
        gaps = self._gaps
        if tools and not gaps.tools and not self._can_list(tools, messages, options):
            gaps = replace(gaps, tools=True)
        messages = history.fill_gaps(messages, tools, self._family, gaps)
        tools = [] if gaps.tools else tools
        head = self._head(messages, tools, options)
        messages = self._in_turns(messages)
        tokens = self._join(messages, tools, options)
        # A later prompt parts from this one where the question changes, or where the reply is rendered again.
        tails: list[Sequence[int]] = [self._opening(options.thinking)]
        if replies := [index for index, message in enumerate(messages) if message.role == "assistant"]:
            tails.append(self._stretch(messages[replies[-1]], messages[replies[-1] + 1 :], [], options))
        ends = {len(tokens) - shared_length(tail[::-1], tokens[::-1]) for tail in tails}
        head_end = shared_length(head, tokens)
        return Prompt(tokens, [head_end, *sorted(end for end in ends if end > head_end)])

    def declined(self) -> list[int]:
        """What follows an empty list of calls: the turn ends, and the model is asked for an answer in words."""
        assert self._family.prompted is not None
        request = Message(role="user", content=shipped_text(self._family.prompted.decline))
        return list(self._stretch(Message(role="assistant"), [request], [], Options()))

    def _without_old_thoughts(self, messages: Sequence[Message], options: Options) -> Sequence[Message]:
        asked = max((index for index, message in enumerate(messages) if message.role == "user"), default=0)
        old = {index for index in range(asked) if verbatim.may_hold_thought(messages[index])}
        if not old or self._thoughts_in_text or self._keeps_thoughts(options):
            return messages
        bare = {"verbatim": None, "reasoning": ""}
        return [message.model_copy(update=bare) if index in old else message for index, message in enumerate(messages)]

    def _keeps_thoughts(self, options: Options) -> bool:
        reply = Message(role="assistant", content=ANSWER, reasoning=THOUGHT)
        question = Message(role="user", content=".")
        return THOUGHT in self._template.render(history.for_template([question, reply, question]), (), options)

    def _can_list(self, tools: list[JsonObject], messages: Sequence[Message], options: Options) -> bool:
        """Some templates fail on valid schemas, as Hermes 3's does on an array without `items`."""
        try:
            self._head(messages, tools, options)
        except UsageError:
            return False
        return True

    def _head(self, messages: Sequence[Message], tools: list[JsonObject], options: Options) -> Sequence[int]:
        system = [message for message in messages[:1] if message.role == "system"]
        return self._stretch(None, self._in_turns([*system, Message(role="user", content=_HERE)]), tools, options)

    def _in_turns(self, messages: Sequence[Message]) -> list[Message]:
        template = self._template
        return history.take_turns(messages, keeps_system=template.keeps_system, alternates=template.alternates)

    def _guarded(self, message: Message, options: Options) -> Message:
        guard = self._vocabulary.guard
        calls = tuple(
            call.model_copy(update={"name": guard(call.name), "arguments": guard(call.arguments)})
            for call in message.calls
        )
        images = "".join(spell(self._image_tokens(image)) for image in message.images)
        texts = {"content": images + guard(message.content), "reasoning": guard(message.reasoning)}
        if (marks := self._thoughts_in_text) and options.thinking and message.reasoning:
            thought = f"{marks.open}\n{texts['reasoning']}{marks.before_close}{marks.close}\n"
            texts = {"content": thought + texts["content"], "reasoning": ""}
        return message.model_copy(update={**texts, "calls": calls})

    def _join(self, messages: list[Message], tools: list[JsonObject], options: Options) -> list[int]:
        switched = replace(options, thinking=not options.thinking)

        @cache
        def switched_in_head() -> bool:
            return list(self._head(messages, tools, options)) != list(self._head(messages, tools, switched))

        tokens: list[int] = []
        start, previous = 0, None
        for index, message in enumerate(messages):
            if message.verbatim is None:
                continue
            was_thinking, generated = verbatim.unpack(message.verbatim)
            if was_thinking != options.thinking and switched_in_head():
                continue
            tokens += self._stretch(previous, messages[start:index], tools, replace(options, thinking=was_thinking))
            if self._after_answer and generated[-len(self._after_answer) :] == self._after_answer:
                # The template writes it, whether the model did or not.
                generated = generated[: -len(self._after_answer)]
            tokens += generated
            start, previous = index + 1, message
        tokens += self._stretch(previous, messages[start:], tools, options)
        return tokens

    def _stretch(
        self, previous: Message | None, messages: Sequence[Message], tools: list[JsonObject], options: Options
    ) -> Sequence[int]:
        """From the start, or from the end of the previous reply, to where the next reply begins."""
        if previous is not None:
            messages, tools = [Message(role="user", content="."), _stand_in(previous), *messages], []
        plain = history.for_template(messages)
        key = hashlib.sha256(json.dumps([plain, tools, asdict(options), str(date.today())]).encode()).digest()
        if key in self._stretches:
            return self._stretches[key]
        text = self._render(plain, tools, options)
        tokens = self._encode_start(text) if previous is None else self._encode_after(text, bool(previous.calls))
        with suppress(ValueError):  # It is larger than the whole cache.
            self._stretches[key] = array("i", tokens)
        return tokens

    def _render(self, messages: list[JsonObject], tools: list[JsonObject], options: Options) -> str:
        try:
            return self._template.render(messages, tools, options)
        except UsageError:
            # gpt-oss's template adds a parameter's default to a string, whatever its type.
            return self._template.render(messages, _defaults_as_text(tools), options)

    def _encode_start(self, text: str) -> list[int]:
        return self._vocabulary.with_start(self._vocabulary.encode_prompt(text.partition(_HERE)[0]))

    def _encode_after(self, text: str, called: bool) -> list[int]:
        _, found, rest = text.rpartition(_HERE)
        # The rest of the stand-in's call is left out too.
        call_end = self._call_end.match(rest) if called else None
        if not found or (called and call_end is None):
            raise UsageError(f"the model's chat template does not write replies as {self._family.name} does")
        return self._vocabulary.encode_prompt(rest[call_end.end() :] if call_end else rest)

    def _opening(self, thinking: bool) -> list[int]:
        """The tokens that open a reply."""
        if thinking not in self._openings:
            question = [{"role": "user", "content": "."}]
            closed = self._template.render(question, (), Options(thinking), opening=False)
            opened = self._template.render(question, (), Options(thinking))
            self._openings[thinking] = self._vocabulary.encode_prompt(opened[len(closed) :])
        return self._openings[thinking]


def _stand_in(reply: Message) -> Message:
    """A reply of the same shape, which shows where it ends. Templates need its calls in order to write results."""
    if not reply.calls:
        return Message(role="assistant", content=_HERE)
    calls = tuple(ToolCall(id=call.id, name=call.name, arguments={"end": _HERE}) for call in reply.calls)
    return Message(role="assistant", calls=calls)


def _defaults_as_text(data: Any) -> Any:
    if isinstance(data, list):
        return [_defaults_as_text(item) for item in data]
    if not isinstance(data, dict):
        return data
    changed = {key: _defaults_as_text(value) for key, value in data.items()}
    if not isinstance(data.get("default", ""), str) and ("enum" in data or "oneOf" in data):
        changed["default"] = json.dumps(data["default"], ensure_ascii=False)
    return changed
