"""A request in Anthropic's Messages format, and its translation into ours."""

from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field

from appliance.core.chat import ChatRequest, Image, Message
from appliance.core.errors import UsageError
from appliance.core.formats.openai import REASONING_TOKENS
from appliance.core.value import JsonObject
from appliance.server.wire.images import image_from_base64, image_from_url
from appliance.server.wire.parts import (
    MOST_MESSAGES,
    MOST_TOOLS,
    NO_ARGUMENTS,
    Body,
    Effort,
    Function,
    Options,
    Part,
    Picture,
    SamplingOptions,
    Schema,
    Stops,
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

_BILLING_LINE = "x-anthropic-billing-header:"
"""Claude Code begins its instructions with this line. It varies, so it would keep the rest out of the prompt cache."""


class _Source(Part):
    type: str
    data: str = ""
    url: str = ""


class _Image(Picture):
    source: _Source

    def image(self) -> Image:
        source = self.source
        if source.type not in ("base64", "url"):
            raise UsageError(f"a file must be sent as base64 data, and not as a source of type {source.type[:40]}")
        return image_from_base64(source.data) if source.type == "base64" else image_from_url(source.url)


class _ToolReference(Text):
    """The result of a search for tools. The client adds the tool to its next request, so naming it is enough."""

    text: str = Field(validation_alias="tool_name")


_CONTENT: dict[str, type[Part]] = {"text": Text, "image": _Image, "document": _Image, "tool_reference": _ToolReference}
_Content = Annotated[Text | _Image | UnknownContent, by_type(_CONTENT, "text", UnknownContent)]
_Contents = Annotated[list[_Content], BeforeValidator(as_parts)]


class _Thinking(Part):
    thinking: str = ""


class _Use(Part):
    id: str
    name: str
    input: object = None


class _Result(Part):
    tool_use_id: str
    content: _Contents = Field(default_factory=list)
    is_error: bool = False

    def ours(self) -> Message:
        message = message_of("tool", self.content)
        text = f"Error: {message.content}" if self.is_error else message.content
        return message.model_copy(update={"content": text, "call_id": self.tool_use_id})


_BLOCKS: dict[str, type[Part]] = {
    **_CONTENT,
    "thinking": _Thinking,
    "redacted_thinking": _Thinking,
    "tool_use": _Use,
    "tool_result": _Result,
}
_Block = Annotated[
    Text | _Image | _Thinking | _Use | _Result | UnknownContent, by_type(_BLOCKS, "text", UnknownContent)
]


class _Turn(Part):
    role: Literal["user", "assistant", "system"]
    content: Annotated[list[_Block], BeforeValidator(as_parts)] = Field(default_factory=list)

    def ours(self) -> Iterator[Message]:
        results = [block.ours() for block in self.content if isinstance(block, _Result)]
        yield from results
        if len(results) < len(self.content) or not results:
            reasoning = "\n".join(block.thinking for block in self.content if isinstance(block, _Thinking))
            calls = tuple(past_call(use.id, use.name, use.input) for use in self.content if isinstance(use, _Use))
            yield message_of(self.role, self.content).model_copy(update={"reasoning": reasoning, "calls": calls})


class _Tool(Function):
    parameters: JsonObject = Field(NO_ARGUMENTS, alias="input_schema")


class _Choice(Part):
    type: Literal["auto", "any", "tool", "none"] = "auto"
    name: str = ""
    disable_parallel_tool_use: bool = False


class _ThinkingOptions(Options):
    type: Literal["enabled", "disabled", "adaptive"] = "disabled"
    budget_tokens: int | None = Field(None, ge=0, lt=2**31)


class _Output(Options):
    format: Schema | None = None
    effort: Effort = None


class CountRequest(Body, SamplingOptions):
    without_effect: ClassVar = ("metadata", "service_tier", "cache_control", "inference_geo")
    only_as: ClassVar = {"container": None, "mcp_servers": []}

    messages: list[_Turn] = Field(min_length=1, max_length=MOST_MESSAGES)
    system: _Contents = Field(default_factory=list)
    tools: list[Annotated[_Tool | Unknown, by_type({"custom": _Tool}, "custom")]] = Field([], max_length=MOST_TOOLS)
    tool_choice: _Choice = _Choice()
    thinking: _ThinkingOptions = _ThinkingOptions()
    output_config: _Output = _Output()
    output_format: Schema | None = None
    stop_sequences: Stops = Field(default_factory=list)
    max_tokens: TokenLimit = None

    def ours(self) -> ChatRequest:
        if self.messages[-1].role == "assistant":
            raise UsageError("the last message must be the user's: a reply cannot be begun for the model")
        choice, schema = self.tool_choice, self.output_config.format or self.output_format
        thinks = self.thinking.type != "disabled"
        budget = self.thinking.budget_tokens or REASONING_TOKENS.get(self.output_config.effort or "")
        system = [part for part in self.system if not _is_billing_line(part)]
        turns = [message for turn in self.messages for message in turn.ours()]
        request = ChatRequest(
            messages=(message_of("system", system), *turns) if system else tuple(turns),
            tools=tuple(tool.ours() for tool in self.tools if isinstance(tool, _Tool)),
            tool_choice="auto" if choice.type == "auto" else "none" if choice.type == "none" else "required",
            only_tool=choice.name if choice.type == "tool" else None,
            parallel_calls=not choice.disable_parallel_tool_use,
            json_schema=schema.body if schema else None,
            max_tokens=self.max_tokens,
            reasoning_tokens=budget if thinks else 0,
            reasoning_effort=self.output_config.effort if thinks else None,
            sampling=self.sampling(),
        )
        return checked(request, self.stop_sequences)


class MessageRequest(CountRequest):
    max_tokens: TokenLimit = Field()


def _is_billing_line(part: Part) -> bool:
    return isinstance(part, Text) and part.text.startswith(_BILLING_LINE) and "\n" not in part.text.strip()
