"""A request in OpenAI's Responses format, and its translation into ours. Nothing is stored between requests."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Discriminator, Field, Tag

from appliance.core.chat import ChatRequest, Message, Sampling
from appliance.core.formats.openai import REASONING_TOKENS
from appliance.server.wire.completion_request import BOOKKEEPING, Effort, Function, Schema
from appliance.server.wire.parts import Body, Part, as_parts, checked, past_call, sampling_of

LOGPROBS = "message.output_text.logprobs"


class _Text(Part):
    type: Literal["text", "input_text", "output_text", "refusal", "reasoning_text", "summary_text"]
    text: str = ""


_Texts = Annotated[list[_Text], BeforeValidator(as_parts)]


class _Message(Part):
    role: Literal["system", "developer", "user", "assistant"]
    content: _Texts = Field(default_factory=list)


class _Call(Part):
    call_id: str
    name: str
    arguments: str = "{}"


class _Result(Part):
    call_id: str
    output: _Texts = Field(default_factory=list)


class _Thought(Part):
    content: _Texts = Field(default_factory=list)


def _kind(item: Any) -> str:
    return str(item.get("type") or "message") if isinstance(item, dict) else "message"


def _as_items(given: Any) -> Any:
    return [{"role": "user", "content": given}] if isinstance(given, str) else given


_Item = Annotated[
    Annotated[_Message, Tag("message")]
    | Annotated[_Call, Tag("function_call")]
    | Annotated[_Result, Tag("function_call_output")]
    | Annotated[_Thought, Tag("reasoning")],
    Discriminator(_kind),
]


class _Tool(Function):
    type: Literal["function"]


class _Format(Schema):
    type: Literal["text", "json_object", "json_schema"] = "text"


class _TextOptions(Part):
    format: _Format = _Format()
    verbosity: Literal["medium"] = "medium"


class _Reasoning(Part):
    effort: Effort | None = None


class ResponseRequest(Body, Sampling):
    without_effect: ClassVar = (*BOOKKEEPING, "stream_options", "max_tool_calls")
    only_as: ClassVar = {
        "previous_response_id": None,
        "conversation": None,
        "prompt": None,
        "background": False,
        "truncation": "disabled",
    }

    input: Annotated[list[_Item], BeforeValidator(_as_items), Field(min_length=1, max_length=10_000)]
    instructions: str = ""
    tools: list[_Tool] = Field(default_factory=list, max_length=512)
    tool_choice: Literal["auto", "none", "required"] | _Tool = "auto"
    parallel_tool_calls: bool = True
    text: _TextOptions = _TextOptions()
    reasoning: _Reasoning = _Reasoning()
    max_output_tokens: int | None = Field(None, ge=1, lt=2**31)
    include: list[str] = Field(default_factory=list)
    top_logprobs: int = Field(0, ge=0, le=20)
    service_tier: str = "auto"

    def ours(self) -> ChatRequest:
        request = ChatRequest(
            messages=tuple(self._messages()),
            tools=tuple(tool.ours() for tool in self.tools),
            tool_choice="required" if isinstance(self.tool_choice, _Tool) else self.tool_choice,
            only_tool=self.tool_choice.name if isinstance(self.tool_choice, _Tool) else None,
            parallel_calls=self.parallel_tool_calls,
            json_schema=None if self.text.format.type == "text" else self.text.format.body,
            top_logprobs=self.top_logprobs if self.top_logprobs or LOGPROBS in self.include else None,
            max_tokens=self.max_output_tokens,
            reasoning_tokens=REASONING_TOKENS.get(self.reasoning.effort or ""),
            sampling=sampling_of(self),
            background=self.service_tier == "flex",
        )
        return checked(request)

    def _messages(self) -> list[Message]:
        """A reply's reasoning, text and calls are items of their own here, and one message to a model."""
        messages = [Message(role="system", content=self.instructions)] if self.instructions else []
        for item in self.input:
            if isinstance(item, _Result):
                messages.append(Message(role="tool", content=_joined(item.output), call_id=item.call_id))
            elif isinstance(item, _Message) and item.role != "assistant":
                messages.append(
                    Message(role="user" if item.role == "user" else "system", content=_joined(item.content))
                )
            else:
                said = messages.pop() if messages and messages[-1].role == "assistant" else Message(role="assistant")
                field = "reasoning" if isinstance(item, _Thought) else "content"
                added: dict[str, object] = (
                    {"calls": (*said.calls, past_call(item.call_id, item.name, item.arguments))}
                    if isinstance(item, _Call)
                    else {field: f"{getattr(said, field)}\n{_joined(item.content)}".removeprefix("\n")}
                )
                messages.append(said.model_copy(update=added))
        return messages


def _joined(parts: list[_Text]) -> str:
    return "\n".join(part.text for part in parts)
