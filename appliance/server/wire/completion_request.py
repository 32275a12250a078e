"""OpenAI's two requests for a completion, of a chat and of plain text, and their translation into ours."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field

from appliance.core.chat import ChatRequest, Completion, Image, Message
from appliance.core.errors import UsageError
from appliance.core.formats.openai import REASONING_TOKENS
from appliance.core.value import JsonObject
from appliance.server.wire.parts import (
    MOST_MESSAGES,
    MOST_TOOLS,
    Body,
    Effort,
    FileData,
    Function,
    Part,
    Picture,
    PictureAtUrl,
    SamplingOptions,
    Schema,
    Stops,
    Text,
    Texts,
    TokenLimit,
    Unknown,
    UnknownContent,
    as_parts,
    by_type,
    checked,
    message_of,
    past_call,
)

BOOKKEEPING = ("user", "metadata", "store", "safety_identifier", "prompt_cache_key", "prompt_cache_retention")
_OTHER_SERVERS_CONSTRAINTS: JsonObject = {
    "grammar": "",
    "json_schema": None,
    "guided_json": None,
    "guided_regex": None,
    "guided_choice": None,
    "guided_grammar": None,
    "structured_outputs": None,
    "allowed_token_ids": None,
    "bad_words": [],
    "stop_token_ids": [],
    "min_tokens": 0,
    "ignore_eos": False,
}
_ONE_PLAIN_REPLY: JsonObject = {"n": 1, "best_of": 1, "echo": False, "logit_bias": {}}


class _File(Picture):
    file: FileData

    def image(self) -> Image:
        return self.file.image()


_CONTENT: dict[str, type[Part]] = {"text": Text, "refusal": Text, "image_url": PictureAtUrl, "file": _File}
_Content = Annotated[Text | PictureAtUrl | _File | UnknownContent, by_type(_CONTENT, "text", UnknownContent)]


class Invocation(Part):
    name: str
    arguments: str | JsonObject = "{}"


class PastCall(Part):
    id: str = ""
    function: Invocation


class _Message(Part):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Annotated[list[_Content], BeforeValidator(as_parts)] = Field(default_factory=list)
    reasoning_content: str = ""
    reasoning: object = None
    tool_calls: list[PastCall] = Field(default_factory=list)
    tool_call_id: str | None = None

    def ours(self) -> Message:
        reasoning = self.reasoning_content or (self.reasoning if isinstance(self.reasoning, str) else "")
        calls = tuple(past_call(call.id, call.function.name, call.function.arguments) for call in self.tool_calls)
        update = {"reasoning": reasoning, "calls": calls, "call_id": self.tool_call_id}
        return message_of(self.role, self.content).model_copy(update=update)


class FunctionTool(Part):
    type: Literal["function"] = "function"
    function: Function


Tool = Annotated[FunctionTool | Unknown, by_type({"function": FunctionTool}, "function")]


class _Format(Part):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: Schema = Schema()


class _StreamOptions(Part):
    include_usage: bool = False


class _Generation(Body, SamplingOptions):
    response_format: _Format = _Format(type="text")
    max_tokens: TokenLimit = None
    max_completion_tokens: TokenLimit = None
    n_predict: TokenLimit = None
    stop: Stops = Field(default_factory=list)
    stream_options: _StreamOptions = _StreamOptions()
    service_tier: str = "auto"
    background: bool = False

    def _request(self, **fields: Any) -> ChatRequest:
        request = ChatRequest(
            json_schema=None if self.response_format.type == "text" else self.response_format.json_schema.body,
            max_tokens=min(filter(None, (self.max_tokens, self.max_completion_tokens, self.n_predict)), default=None),
            sampling=self.sampling(),
            background=self.background or self.service_tier == "flex",
            **fields,
        )
        return checked(request, self.stop)


class CompletionRequest(_Generation):
    without_effect: ClassVar = (*BOOKKEEPING, "prediction", "cache_prompt")
    only_as: ClassVar = {
        **_ONE_PLAIN_REPLY,
        **_OTHER_SERVERS_CONSTRAINTS,
        "modalities": ["text"],
        "functions": [],
        "chat_template": None,
        "continue_final_message": False,
        "add_generation_prompt": True,
    }

    messages: list[_Message] = Field(min_length=1, max_length=MOST_MESSAGES)
    tools: list[Tool] = Field(default_factory=list, max_length=MOST_TOOLS)
    tool_choice: Literal["auto", "none", "required"] | FunctionTool = "auto"
    parallel_tool_calls: bool = True
    reasoning_effort: Effort = None
    thinking_budget_tokens: int | None = Field(None, lt=2**31)
    thinking_token_budget: int | None = Field(None, lt=2**31)
    chat_template_kwargs: JsonObject = Field(default_factory=dict)
    logprobs: bool = False
    top_logprobs: int = Field(0, ge=0, le=20)

    def ours(self) -> ChatRequest:
        if self.top_logprobs and not self.logprobs:
            raise UsageError("`top_logprobs` needs `logprobs: true`")
        named = self.tool_choice.function.name if isinstance(self.tool_choice, FunctionTool) else None
        return self._request(
            messages=tuple(message.ours() for message in self.messages),
            tools=tuple(tool.function.ours() for tool in self.tools if isinstance(tool, FunctionTool)),
            tool_choice="required" if named else self.tool_choice,
            only_tool=named,
            parallel_calls=self.parallel_tool_calls,
            top_logprobs=self.top_logprobs if self.logprobs else None,
            reasoning_tokens=self._reasoning_tokens(),
            reasoning_effort=self.reasoning_effort,
            template_arguments=self.chat_template_kwargs,
        )

    def _reasoning_tokens(self) -> int | None:
        if self.chat_template_kwargs.get("enable_thinking") is False:
            return 0
        for budget in (self.thinking_budget_tokens, self.thinking_token_budget):
            if budget is not None and budget >= 0:
                return budget
        return REASONING_TOKENS.get(self.reasoning_effort or "")


class TextCompletionRequest(_Generation):
    without_effect: ClassVar = (*BOOKKEEPING, "cache_prompt")
    only_as: ClassVar = {**_ONE_PLAIN_REPLY, **_OTHER_SERVERS_CONSTRAINTS, "logprobs": False}

    prompt: Texts
    suffix: str = ""

    def ours(self) -> ChatRequest:
        if len(self.prompt) != 1:
            raise UsageError("`prompt` must be one text; send a request for each")
        return self._request(completion=Completion(prompt=self.prompt[0], suffix=self.suffix or None))
