"""A request in OpenAI's Responses format, and its translation into ours."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field

from appliance.core.chat import ChatRequest, Message
from appliance.core.formats.openai import REASONING_TOKENS
from appliance.server.wire.completion_request import BOOKKEEPING
from appliance.server.wire.parts import (
    MOST_MESSAGES,
    MOST_TOOLS,
    Body,
    Effort,
    FileData,
    Options,
    Part,
    PictureAtUrl,
    SamplingOptions,
    Schema,
    Text,
    TokenLimit,
    Unknown,
    UnknownContent,
    as_parts,
    by_type,
    checked,
    message_of,
    past_call,
)
from appliance.server.wire.response_tools import TEXT_ARGUMENT, FlatTools, Tool

LOGPROBS = "message.output_text.logprobs"

_TEXT_TYPES = ("text", "input_text", "output_text", "refusal", "reasoning_text", "summary_text")
_CONTENT: dict[str, type[Part]] = {
    **dict.fromkeys(_TEXT_TYPES, Text),
    "input_image": PictureAtUrl,
    "input_file": FileData,
}
_Content = Annotated[Text | PictureAtUrl | FileData | UnknownContent, by_type(_CONTENT, "text", UnknownContent)]
_Contents = Annotated[list[_Content], BeforeValidator(as_parts)]


class _Message(Part):
    role: Literal["system", "developer", "user", "assistant"]
    content: _Contents = Field(default_factory=list)


class _Call(Part):
    call_id: str
    name: str
    namespace: str | None = None
    arguments: str = "{}"
    input: str | None = None
    """In place of arguments, for a custom tool."""


class _Result(Part):
    call_id: str
    output: _Contents = Field(default_factory=list)


class _Thought(Part):
    content: _Contents = Field(default_factory=list)


class Reference(Part):
    """Stands for an item of a stored response."""

    id: str


_ITEMS: dict[str, type[Part]] = {
    "message": _Message,
    "function_call": _Call,
    "custom_tool_call": _Call,
    "function_call_output": _Result,
    "custom_tool_call_output": _Result,
    "reasoning": _Thought,
    "item_reference": Reference,
}
Item = Annotated[_Message | _Call | _Result | _Thought | Reference | Unknown, by_type(_ITEMS, "message")]


def _as_items(given: Any) -> Any:
    return [{"role": "user", "content": given}] if isinstance(given, str) else given


class _NamedTool(Part):
    type: Literal["function", "custom"]
    name: str
    namespace: str | None = None


class _Format(Schema):
    type: Literal["text", "json_object", "json_schema"] = "text"


class _TextOptions(Options):
    format: _Format = _Format()


class _Reasoning(Options):
    effort: Effort = None


class ResponseRequest(Body, SamplingOptions):
    without_effect: ClassVar = (*(name for name in BOOKKEEPING if name != "store"), "stream_options", "max_tool_calls")
    only_as: ClassVar = {"conversation": None, "prompt": None, "background": False}

    input: Annotated[list[Item], BeforeValidator(_as_items), Field(max_length=MOST_MESSAGES)]
    instructions: str = ""
    previous_response_id: str | None = None
    store: bool = True
    tools: list[Tool] = Field(default_factory=list, max_length=MOST_TOOLS)
    tool_choice: Literal["auto", "none", "required"] | _NamedTool = "auto"
    parallel_tool_calls: bool = True
    text: _TextOptions = _TextOptions()
    reasoning: _Reasoning = _Reasoning()
    max_output_tokens: TokenLimit = None
    include: list[str] = Field(default_factory=list)
    top_logprobs: int = Field(0, ge=0, le=20)
    service_tier: str = "auto"

    def ours(self, items: Sequence[Item], tools: FlatTools) -> ChatRequest:
        """`items` is the whole conversation: `input`, with whatever it refers to in stored responses."""
        choice = self.tool_choice
        instructions = [Message(role="system", content=self.instructions)] if self.instructions else []
        request = ChatRequest(
            messages=(*instructions, *_messages(items, tools)),
            tools=tools.specs(),
            tool_choice="required" if isinstance(choice, _NamedTool) else choice,
            only_tool=tools.flat_name(choice.namespace, choice.name) if isinstance(choice, _NamedTool) else None,
            parallel_calls=self.parallel_tool_calls,
            json_schema=None if self.text.format.type == "text" else self.text.format.body,
            top_logprobs=self.top_logprobs if self.top_logprobs or LOGPROBS in self.include else None,
            max_tokens=self.max_output_tokens,
            reasoning_tokens=REASONING_TOKENS.get(self.reasoning.effort or ""),
            reasoning_effort=self.reasoning.effort,
            sampling=self.sampling(),
            background=self.service_tier == "flex",
        )
        return checked(request)


def _messages(items: Sequence[Item], tools: FlatTools) -> list[Message]:
    messages: list[Message] = []
    for item in items:
        if (message := _message(item, tools)) is None:
            continue
        # A reply's reasoning, text and calls are items of their own here, and one message to a model.
        if messages and messages[-1].role == message.role == "assistant":
            message = _joined(messages.pop(), message)
        messages.append(message)
    return messages


def _message(item: Item, tools: FlatTools) -> Message | None:
    match item:
        case _Message():
            return message_of(item.role, item.content)
        case _Result():
            return message_of("tool", item.output).model_copy(update={"call_id": item.call_id})
        case _Thought():
            return Message(role="assistant", reasoning=message_of("assistant", item.content).content)
        case _Call():
            arguments = item.arguments if item.input is None else {TEXT_ARGUMENT: item.input}
            call = past_call(item.call_id, tools.flat_name(item.namespace, item.name), arguments)
            return Message(role="assistant", calls=(call,))
    return None


def _joined(first: Message, second: Message) -> Message:
    return Message(
        role="assistant",
        content="\n".join(filter(None, (first.content, second.content))),
        reasoning="\n".join(filter(None, (first.reasoning, second.reasoning))),
        calls=first.calls + second.calls,
    )
