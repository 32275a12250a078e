"""OpenAI's chat request, and its translation into ours."""

from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field

from appliance.core.chat import ChatRequest, Message, Sampling, ToolSpec
from appliance.core.errors import UsageError
from appliance.core.formats.openai import REASONING_TOKENS
from appliance.core.value import JsonObject, Value
from appliance.server.wire.parts import NO_ARGUMENTS, Body, Part, as_parts, checked, past_call, sampling_of

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh"]
BOOKKEEPING = ("user", "metadata", "store", "safety_identifier", "prompt_cache_key", "prompt_cache_retention")


class _Text(Part):
    type: Literal["text", "refusal"]
    text: str = ""


class _Invocation(Part):
    name: str
    arguments: str | JsonObject = "{}"


class _Call(Part):
    id: str = ""
    function: _Invocation


class _Message(Part):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Annotated[list[_Text], BeforeValidator(as_parts)] = Field(default_factory=list)
    reasoning_content: str = ""
    tool_calls: list[_Call] = Field(default_factory=list)
    tool_call_id: str | None = None

    def ours(self) -> Message:
        return Message(
            role="system" if self.role == "developer" else self.role,
            content="\n".join(part.text for part in self.content),
            reasoning=self.reasoning_content,
            calls=tuple(past_call(call.id, call.function.name, call.function.arguments) for call in self.tool_calls),
            call_id=self.tool_call_id,
        )


class Function(Part):
    name: str = Field(min_length=1, max_length=128)
    description: str = ""
    parameters: JsonObject = NO_ARGUMENTS

    def ours(self) -> ToolSpec:
        return ToolSpec(name=self.name, description=self.description, parameters=self.parameters)


class _Tool(Part):
    type: Literal["function"] = "function"
    function: Function


class Schema(Part):
    body: JsonObject = Field(default_factory=lambda: {"type": "object"}, alias="schema")


class _Format(Part):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: Schema = Schema()


class _StreamOptions(Part):
    include_usage: bool = False


class _TemplateOptions(Value):
    enable_thinking: bool = True


class CompletionRequest(Body, Sampling):
    without_effect: ClassVar = (*BOOKKEEPING, "prediction")
    only_as: ClassVar = {"n": 1, "logit_bias": {}, "modalities": ["text"], "cache_prompt": True}

    messages: list[_Message] = Field(min_length=1, max_length=10_000)
    tools: list[_Tool] = Field(default_factory=list, max_length=512)
    tool_choice: Literal["auto", "none", "required"] | _Tool = "auto"
    parallel_tool_calls: bool = True
    response_format: _Format = _Format(type="text")
    max_tokens: int | None = Field(None, ge=1, lt=2**31)
    max_completion_tokens: int | None = Field(None, ge=1, lt=2**31)
    reasoning_effort: Effort | None = None
    chat_template_kwargs: _TemplateOptions = _TemplateOptions()
    logprobs: bool = False
    top_logprobs: int = Field(0, ge=0, le=20)
    stop: str | list[str] = Field(default_factory=list)
    stream_options: _StreamOptions = _StreamOptions()
    service_tier: str = "auto"
    background: bool = False

    def ours(self) -> ChatRequest:
        if self.top_logprobs and not self.logprobs:
            raise UsageError("`top_logprobs` needs `logprobs: true`")
        effort = self.reasoning_effort if self.chat_template_kwargs.enable_thinking else "none"
        request = ChatRequest(
            messages=tuple(message.ours() for message in self.messages),
            tools=tuple(tool.function.ours() for tool in self.tools),
            tool_choice="required" if isinstance(self.tool_choice, _Tool) else self.tool_choice,
            only_tool=self.tool_choice.function.name if isinstance(self.tool_choice, _Tool) else None,
            parallel_calls=self.parallel_tool_calls,
            json_schema=None if self.response_format.type == "text" else self.response_format.json_schema.body,
            top_logprobs=self.top_logprobs if self.logprobs else None,
            max_tokens=min(filter(None, (self.max_tokens, self.max_completion_tokens)), default=None),
            reasoning_tokens=REASONING_TOKENS.get(effort or ""),
            sampling=sampling_of(self),
            background=self.background or self.service_tier == "flex",
        )
        return checked(request, [self.stop] if isinstance(self.stop, str) else self.stop)
