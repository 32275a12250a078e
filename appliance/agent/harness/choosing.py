"""Having a model choose each step by name, with `reply` as one more name beside its tools. Pure.

A small model may know well which tool fits, and yet hardly ever open a call by itself. So a grammar opens it. If the
model names `reply`, it is asked again, for words. The choice is no part of the conversation, and every prompt is given
it anew.
"""

from appliance.agent.prompts.phrases import phrase
from appliance.agent.state import RunState
from appliance.core.chat import ChatRequest, Message, Reply, ToolCall, ToolSpec

NAME = "reply"
_TOOL = ToolSpec(name=NAME, description=phrase("reply_tool"))


def offering_reply(request: ChatRequest) -> ChatRequest:
    """Each earlier answer is shown as chosen, as it was when the model wrote it, so that the prompt only grows."""
    if not request.tools or any(tool.name == NAME for tool in request.tools):
        return request
    messages: list[Message] = []
    for message in request.messages:
        is_answer = message.role == "assistant" and not message.calls
        messages += (*_choice(len(messages)), message) if is_answer else (message,)
    return request.model_copy(update={"messages": tuple(messages), "tools": (*request.tools, _TOOL)})


def offers_reply(request: ChatRequest) -> bool:
    return _TOOL in request.tools


def for_choice(request: ChatRequest, state: RunState) -> ChatRequest:
    update = {
        # A model that has begun to repeat itself would go on doing so if it had to call.
        "tool_choice": "required" if state.spent.repeats < 2 else "auto",
        "barred_tools": _too_early(state),
        "parallel_calls": False,
    }
    return request.model_copy(update=update)


def _too_early(state: RunState) -> tuple[str, ...]:
    """A model that has to call something would guess at what it has not seen."""
    results = state.attempt.results
    if state.asked.settings.ask:  # Its only table is the one that `ask_each` makes.
        return () if any(each.call.name == "ask_each" for each in results) else ("query_table",)
    return () if results or state.conversation.seen else ("edit_file", "move", "move_each")


def chose_words(reply: Reply) -> bool:
    return any(call.name == NAME for call in reply.message.calls)


def for_words(request: ChatRequest) -> ChatRequest:
    messages = (*request.messages, *_choice(len(request.messages)))
    return request.model_copy(update={"messages": messages, "tool_choice": "none"})


def _choice(place: int) -> tuple[Message, Message]:
    # Some templates take only ids of nine letters and digits.
    call = ToolCall(id=f"{NAME}{place % 10_000:04}", name=NAME, arguments={})
    return Message(role="assistant", calls=(call,)), Message(role="tool", content=phrase("reply_now"), call_id=call.id)
