"""The body of a request to an OpenAI-compatible server.

llama-server, vLLM and Ollama name some settings differently, and each ignores the others' names. So such a setting is
sent under all of them.
"""

from collections.abc import Sequence

from appliance.core.chat import ChatRequest, Image, Message
from appliance.core.config.models import ModelConfig
from appliance.core.formats.openai import REASONING_TOKENS, wire_call
from appliance.core.value import JsonObject

BUDGET_FIELDS = ("thinking_budget_tokens", "thinking_token_budget")
"""The limit on reasoning, as llama-server and vLLM name it."""


def chat_fields(request: ChatRequest, config: ModelConfig) -> JsonObject:
    fields = _tools(request) | _reasoning(request, config)
    fields["messages"] = [_message(message) for message in _in_usual_order(request.messages)]
    if request.top_logprobs is not None:
        fields |= {"logprobs": True, "top_logprobs": request.top_logprobs}
    return fields


def common_body(request: ChatRequest, model: str, config: ModelConfig) -> JsonObject:
    """What a chat and a raw completion both send."""
    sampling = request.sampling.over(config.sampling)
    body: JsonObject = {"model": model, "stream": True, "stream_options": {"include_usage": True}}
    body |= sampling.model_dump(exclude_none=True)
    if sampling.repeat_penalty is not None:
        body["repetition_penalty"] = sampling.repeat_penalty
    if request.json_schema is not None:
        schema = {"name": "reply", "schema": request.json_schema}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    if request.max_tokens:
        body["max_tokens"] = request.max_tokens
    if request.stop:
        body["stop"] = request.stop
    return body


def _tools(request: ChatRequest) -> JsonObject:
    # llama-server takes a named choice for `auto`. To require a call and offer one tool means the same everywhere.
    if not (tools := request.open_tools):
        return {}
    fields: JsonObject = {"tools": [{"type": "function", "function": tool.model_dump()} for tool in tools]}
    if request.only_tool:
        fields["tool_choice"] = "required"
    elif request.tool_choice != "auto":
        fields["tool_choice"] = request.tool_choice
    if not request.parallel_calls:
        fields["parallel_tool_calls"] = False
    return fields


def _reasoning(request: ChatRequest, config: ModelConfig) -> JsonObject:
    budget = config.reasoning_tokens if request.reasoning_tokens is None else request.reasoning_tokens
    if budget == 0 or request.reasoning_effort == "none":
        arguments = request.template_arguments | {"enable_thinking": False}
        return {"chat_template_kwargs": arguments, "reasoning_effort": "none"}
    fields: JsonObject = {}
    if request.template_arguments:
        fields["chat_template_kwargs"] = request.template_arguments
    if budget is not None:
        fields |= dict.fromkeys(BUDGET_FIELDS, budget)
        fields["reasoning_effort"] = _effort_for(budget)
    if request.reasoning_effort:
        fields["reasoning_effort"] = request.reasoning_effort
    return fields


def _effort_for(budget: int) -> str:
    """Ollama has no budget, and knows only these three efforts."""
    if budget <= REASONING_TOKENS["low"]:
        return "low"
    return "medium" if budget <= REASONING_TOKENS["medium"] else "high"


def _in_usual_order(messages: Sequence[Message]) -> list[Message]:
    """Many templates refuse a system message that is not first, two user turns in a row, or an image in a result."""
    ordered: list[Message] = []
    result_images: tuple[Image, ...] = ()
    for message in messages:
        if message.role == "tool":
            result_images += message.images
            ordered.append(message.model_copy(update={"images": ()}))
            continue
        if result_images:
            _append(ordered, Message(role="user", images=result_images))
            result_images = ()
        is_late_system = message.role == "system" and ordered and ordered[-1].role != "system"
        _append(ordered, message.model_copy(update={"role": "user"}) if is_late_system else message)
    if result_images:
        _append(ordered, Message(role="user", images=result_images))
    return ordered


def _append(ordered: list[Message], message: Message) -> None:
    if ordered and ordered[-1].role == message.role and message.role in ("system", "user"):
        earlier = ordered.pop()
        content = "\n\n".join(filter(None, (earlier.content, message.content)))
        message = Message(role=message.role, content=content, images=earlier.images + message.images)
    ordered.append(message)


def _message(message: Message) -> JsonObject:
    wire: JsonObject = {"role": message.role, "content": message.content}
    if message.images:
        wire["content"] = [_image_part(image) for image in message.images]
        if message.content:
            wire["content"].append({"type": "text", "text": message.content})
    if message.calls:
        wire["tool_calls"] = [wire_call(call) for call in message.calls]
    if message.reasoning:
        wire["reasoning_content"] = wire["reasoning"] = message.reasoning
    if message.call_id:
        wire["tool_call_id"] = message.call_id
    return wire


def _image_part(image: Image) -> JsonObject:
    return {"type": "image_url", "image_url": {"url": f"data:{image.media_type};base64,{image.data}"}}
