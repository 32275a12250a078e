"""Requests in Ollama's format, and their translation into ours."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field

from appliance.core.chat import ChatRequest, Completion, Message, ToolCall
from appliance.core.errors import UsageError
from appliance.core.formats.openai import REASONING_TOKENS
from appliance.core.value import JsonObject
from appliance.server.wire.completion_request import FunctionTool, PastCall, Tool
from appliance.server.wire.embeddings import EmbeddingOptions
from appliance.server.wire.images import image_from_base64
from appliance.server.wire.parts import (
    MOST_MESSAGES,
    MOST_TOOLS,
    Body,
    Effort,
    Options,
    Part,
    SamplingOptions,
    Stops,
    checked,
    past_call,
)


def _without_tag(name: str) -> str:
    return name.removesuffix(":latest")


_Name = Annotated[str, AfterValidator(_without_tag)]


class _Options(SamplingOptions):
    num_predict: int = Field(-1, lt=2**31)
    stop: Stops = Field(default_factory=list)


class _Generation(Body):
    without_effect: ClassVar = ("keep_alive",)

    model: _Name | None = None
    stream: bool = True
    format: Literal["", "json"] | JsonObject = ""
    think: bool | Effort = None
    options: _Options = _Options()
    logprobs: bool = False
    top_logprobs: int = Field(0, ge=0, le=20)

    def _request(self, **fields: Any) -> ChatRequest:
        effort = self.think if isinstance(self.think, str) else None
        request = ChatRequest(
            json_schema={"type": "object"} if self.format == "json" else self.format or None,
            max_tokens=self.options.num_predict if self.options.num_predict > 0 else None,
            reasoning_tokens=0 if self.think is False else REASONING_TOKENS.get(effort or ""),
            reasoning_effort=effort,
            template_arguments={"enable_thinking": True} if self.think is True else {},
            top_logprobs=self.top_logprobs if self.logprobs else None,
            sampling=self.options.sampling(),
            **fields,
        )
        return checked(request, self.options.stop)


class _Message(Part):
    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    thinking: str = ""
    images: list[str] = Field(default_factory=list)
    tool_calls: list[PastCall] = Field(default_factory=list)
    tool_name: str = ""
    tool_call_id: str = ""


class OllamaChatRequest(_Generation):
    messages: list[_Message] = Field(default_factory=list, max_length=MOST_MESSAGES)
    tools: list[Tool] = Field(default_factory=list, max_length=MOST_TOOLS)

    def ours(self) -> ChatRequest:
        tools = tuple(tool.function.ours() for tool in self.tools if isinstance(tool, FunctionTool))
        return self._request(messages=_messages(self.messages), tools=tools)


class OllamaGenerateRequest(_Generation):
    only_as: ClassVar = {"template": "", "context": []}

    prompt: str = ""
    suffix: str = ""
    system: str = ""
    images: list[str] = Field(default_factory=list)
    raw: bool = False

    def ours(self) -> ChatRequest:
        if self.raw or self.suffix:
            if self.images:
                raise UsageError("`images` cannot go with `raw` or `suffix`")
            return self._request(completion=Completion(prompt=self.prompt, suffix=self.suffix or None))
        asked = Message(role="user", content=self.prompt, images=tuple(map(image_from_base64, self.images)))
        return self._request(messages=(Message(role="system", content=self.system), asked) if self.system else (asked,))


class OllamaShowRequest(Options):
    model: _Name = ""
    name: _Name = ""
    """What older clients call `model`."""


class OllamaEmbedRequest(EmbeddingOptions):
    truncate: bool = True


class OllamaEmbeddingsRequest(Options):
    """For the older route, which takes one text."""

    without_effect: ClassVar = ("keep_alive",)

    model: str | None = None
    prompt: str


def _messages(given: Sequence[_Message]) -> tuple[Message, ...]:
    """Calls need have no ids here, so they are given some, which stay the same as the conversation grows."""
    messages: list[Message] = []
    unanswered: list[ToolCall] = []
    for position, message in enumerate(given):
        calls = [
            past_call(call.id or f"c{position:05}{number:03}", call.function.name, call.function.arguments)
            for number, call in enumerate(message.tool_calls)
        ]
        if calls:
            unanswered = list(calls)
        messages.append(
            Message(
                role=message.role,
                content=message.content,
                reasoning=message.thinking,
                images=tuple(map(image_from_base64, message.images)),
                calls=tuple(calls),
                call_id=_take_answered(unanswered, message) if message.role == "tool" else None,
            )
        )
    return tuple(messages)


def _take_answered(unanswered: list[ToolCall], result: _Message) -> str | None:
    """The id of the call that a result is for: the one that it names, or else the next."""
    by_id = [call for call in unanswered if call.id == result.tool_call_id]
    by_name = [call for call in unanswered if call.name == result.tool_name]
    if not (candidates := by_id or by_name or unanswered):
        return None
    call = candidates[0]
    unanswered.remove(call)
    return call.id
