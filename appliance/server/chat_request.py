"""OpenAI's chat request, and its translation into ours. A parameter is honoured or refused, never ignored."""

from typing import Any, Literal

from pydantic import ConfigDict, Field, model_validator
from pydantic_core import from_json

from appliance.core.chat import ChatRequest, Message, Sampling, ToolCall, ToolSpec
from appliance.core.errors import UsageError
from appliance.core.openai import REASONING_TOKENS
from appliance.core.value import JsonObject, Value

_WITHOUT_EFFECT = ("user", "metadata", "store", "service_tier", "safety_identifier", "prompt_cache_key", "prediction")
_ONLY_AS = {
    "n": 1,
    "logprobs": False,
    "top_logprobs": 0,
    "logit_bias": {},
    "modalities": ["text"],
    "cache_prompt": True,
}


class _Part(Value):
    """Clients send null for what they leave out, and echo back fields of their own."""

    model_config = ConfigDict(extra="ignore")

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data


class _Text(_Part):
    type: Literal["text", "refusal"]
    text: str = ""


class _Invocation(_Part):
    name: str
    arguments: str | JsonObject = "{}"


class _Call(_Part):
    id: str = ""
    function: _Invocation

    def ours(self) -> ToolCall:
        arguments: object = self.function.arguments
        try:
            arguments = from_json(arguments or "{}", allow_inf_nan=False) if isinstance(arguments, str) else arguments
        except ValueError:
            arguments = None
        # A cut-off call in the history must not wedge the conversation that holds it.
        return ToolCall(id=self.id, name=self.function.name, arguments=arguments if isinstance(arguments, dict) else {})


class _Message(_Part):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: list[_Text] = Field(default_factory=list)
    reasoning_content: str = ""
    tool_calls: list[_Call] = Field(default_factory=list)
    tool_call_id: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _as_parts(cls, data: Any) -> Any:
        if isinstance(data, dict) and isinstance(data.get("content"), str):
            return data | {"content": [{"type": "text", "text": data["content"]}]}
        return data

    def ours(self) -> Message:
        return Message(
            role="system" if self.role == "developer" else self.role,
            content="\n".join(part.text for part in self.content),
            reasoning=self.reasoning_content,
            calls=tuple(call.ours() for call in self.tool_calls),
            call_id=self.tool_call_id,
        )


class _Function(_Part):
    name: str = Field(min_length=1, max_length=128)
    description: str = ""
    parameters: JsonObject = Field(default_factory=lambda: {"type": "object", "properties": {}})


class _Tool(_Part):
    type: Literal["function"] = "function"
    function: _Function


class _Schema(_Part):
    body: JsonObject = Field(default_factory=lambda: {"type": "object"}, alias="schema")


class _Format(_Part):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: _Schema = _Schema()


class _StreamOptions(_Part):
    include_usage: bool = False


class CompletionRequest(_Part, Sampling):
    model_config = ConfigDict(extra="forbid")

    model: str | None = None
    messages: list[_Message] = Field(min_length=1, max_length=10_000)
    tools: list[_Tool] = Field(default_factory=list, max_length=512)
    tool_choice: Literal["auto", "none", "required"] | _Tool = "auto"
    parallel_tool_calls: bool = True
    response_format: _Format = _Format(type="text")
    max_tokens: int | None = Field(None, ge=1, lt=2**31)
    max_completion_tokens: int | None = Field(None, ge=1, lt=2**31)
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh"] | None = None
    stop: str | list[str] = Field(default_factory=list)
    stream: bool = False
    stream_options: _StreamOptions = _StreamOptions()
    background: bool = False

    @model_validator(mode="before")
    @classmethod
    def _known(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        for name, value in _ONLY_AS.items():
            if data.get(name) not in (None, value):
                raise ValueError(f"`{name}` is not supported, other than as {value}")
        rest = {key: value for key, value in data.items() if key not in (*_WITHOUT_EFFECT, *_ONLY_AS)}
        return rest | {"background": True} if data.get("service_tier") == "flex" else rest

    def ours(self) -> ChatRequest:
        tools = tuple(ToolSpec(**tool.function.model_dump()) for tool in self.tools)
        only = self.tool_choice.function.name if isinstance(self.tool_choice, _Tool) else None
        if (only and only not in [tool.name for tool in tools]) or (self.tool_choice == "required" and not tools):
            raise UsageError("`tool_choice` asks for a tool that is not in `tools`")
        stop = (self.stop,) if isinstance(self.stop, str) else tuple(self.stop)
        if len(stop) > 64 or any(len(text) > 1000 for text in stop):
            raise UsageError("`stop` takes up to 64 strings of up to 1,000 characters")
        return ChatRequest(
            messages=tuple(message.ours() for message in self.messages),
            tools=tools,
            tool_choice="required" if isinstance(self.tool_choice, _Tool) else self.tool_choice,
            only_tool=only,
            parallel_calls=self.parallel_tool_calls,
            json_schema=None if self.response_format.type == "text" else self.response_format.json_schema.body,
            max_tokens=min(filter(None, (self.max_tokens, self.max_completion_tokens)), default=None),
            reasoning_tokens=REASONING_TOKENS.get(self.reasoning_effort or ""),
            stop=tuple(filter(None, stop)),
            sampling=Sampling(**{name: getattr(self, name) for name in Sampling.model_fields}),
            background=self.background,
        )
