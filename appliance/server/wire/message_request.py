"""A request in Anthropic's Messages format, and its translation into ours."""

from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field

from appliance.core.chat import ChatRequest, Message, Sampling, ToolSpec
from appliance.core.errors import UsageError
from appliance.core.formats.openai import REASONING_TOKENS
from appliance.core.value import JsonObject
from appliance.server.wire.completion_request import Schema
from appliance.server.wire.parts import NO_ARGUMENTS, Body, Part, as_parts, checked, past_call, sampling_of


class _Text(Part):
    type: Literal["text"]
    text: str = ""


_Texts = Annotated[list[_Text], BeforeValidator(as_parts)]


class _Thinking(Part):
    type: Literal["thinking", "redacted_thinking"]
    thinking: str = ""


class _Use(Part):
    type: Literal["tool_use"]
    id: str
    name: str
    input: object = None


class _Result(Part):
    type: Literal["tool_result"]
    tool_use_id: str
    content: _Texts = Field(default_factory=list)
    is_error: bool = False


_Block = Annotated[_Text | _Thinking | _Use | _Result, Field(discriminator="type")]


class _Turn(Part):
    role: Literal["user", "assistant", "system"]
    content: Annotated[list[_Block], BeforeValidator(as_parts)] = Field(default_factory=list)

    def ours(self) -> Iterator[Message]:
        results = [block for block in self.content if isinstance(block, _Result)]
        for result in results:
            text = "Error: " * result.is_error + "\n".join(part.text for part in result.content)
            yield Message(role="tool", content=text, call_id=result.tool_use_id)
        if len(results) < len(self.content) or not results:
            yield Message(
                role=self.role,
                content="\n".join(block.text for block in self.content if isinstance(block, _Text)),
                reasoning="\n".join(block.thinking for block in self.content if isinstance(block, _Thinking)),
                calls=tuple(past_call(use.id, use.name, use.input) for use in self.content if isinstance(use, _Use)),
            )


class _Tool(Part):
    type: Literal["custom"] = "custom"
    name: str = Field(min_length=1, max_length=128)
    description: str = ""
    input_schema: JsonObject = NO_ARGUMENTS


class _Choice(Part):
    type: Literal["auto", "any", "tool", "none"] = "auto"
    name: str = ""
    disable_parallel_tool_use: bool = False


class _ThinkingOptions(Part):
    type: Literal["enabled", "disabled", "adaptive"] = "disabled"
    budget_tokens: int | None = Field(None, ge=0, lt=2**31)


class _Output(Part):
    format: Schema | None = None
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None


class CountRequest(Body, Sampling):
    without_effect: ClassVar = ("metadata", "service_tier", "cache_control", "inference_geo")
    only_as: ClassVar = {"container": None, "mcp_servers": []}

    messages: list[_Turn] = Field(min_length=1, max_length=10_000)
    system: _Texts = Field(default_factory=list)
    tools: list[_Tool] = Field(default_factory=list, max_length=512)
    tool_choice: _Choice = _Choice()
    thinking: _ThinkingOptions = _ThinkingOptions()
    output_config: _Output = _Output()
    output_format: Schema | None = None
    stop_sequences: list[str] = Field(default_factory=list)
    max_tokens: int | None = Field(None, ge=1, lt=2**31)

    def ours(self) -> ChatRequest:
        if self.messages[-1].role == "assistant":
            raise UsageError("the last message must be the user's: a reply cannot be begun for the model")
        system = [Message(role="system", content="\n".join(part.text for part in self.system))] if self.system else []
        choice, schema = self.tool_choice, self.output_config.format or self.output_format
        budget = self.thinking.budget_tokens or REASONING_TOKENS.get(
            (self.output_config.effort or "").replace("max", "xhigh")
        )
        request = ChatRequest(
            messages=(*system, *(message for turn in self.messages for message in turn.ours())),
            tools=tuple(
                ToolSpec(name=t.name, description=t.description, parameters=t.input_schema) for t in self.tools
            ),
            tool_choice="auto" if choice.type == "auto" else "none" if choice.type == "none" else "required",
            only_tool=choice.name if choice.type == "tool" else None,
            parallel_calls=not choice.disable_parallel_tool_use,
            json_schema=schema.body if schema else None,
            max_tokens=self.max_tokens,
            reasoning_tokens=0 if self.thinking.type == "disabled" else budget,
            sampling=sampling_of(self),
        )
        return checked(request, self.stop_sequences)


class MessageRequest(CountRequest):
    max_tokens: int = Field(ge=1, lt=2**31)
