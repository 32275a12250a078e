"""What goes to an OpenAI-compatible server, and how its stream becomes a reply."""

import secrets
from dataclasses import dataclass

from pydantic_core import from_json

from appliance.core.chat import ChatRequest, ChosenToken, Message, Reply, Sampling, TextDelta, ToolCall, Usage
from appliance.core.formats.openai import REASONING_TOKENS, wire_call
from appliance.core.value import JsonObject
from appliance.inference.dialects.recovery import openings, recover_calls

_EFFORTS: dict[int | None, str] = {tokens: effort for effort, tokens in REASONING_TOKENS.items()}


def request_body(request: ChatRequest, model: str, defaults: Sampling) -> JsonObject:
    body: JsonObject = {
        "model": model,
        "messages": _messages(request.messages),
        "stream": True,
        "stream_options": {"include_usage": True},
        **request.sampling.over(defaults).model_dump(exclude_none=True),
    }
    if request.tools:
        body["tools"] = [{"type": "function", "function": tool.model_dump()} for tool in request.tools]
        if request.only_tool:
            body["tool_choice"] = {"type": "function", "function": {"name": request.only_tool}}
        elif request.tool_choice != "auto":
            body["tool_choice"] = request.tool_choice
        if not request.parallel_calls:
            body["parallel_tool_calls"] = False
    if request.json_schema is not None:
        body["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "reply", "schema": request.json_schema},
        }
    if request.max_tokens:
        body["max_tokens"] = request.max_tokens
    if request.top_logprobs is not None:
        body |= {"logprobs": True, "top_logprobs": request.top_logprobs}
    if request.stop:
        body["stop"] = request.stop
    if request.reasoning_tokens == 0:
        body["chat_template_kwargs"] = {"enable_thinking": False}
    elif request.reasoning_tokens in _EFFORTS:
        body["reasoning_effort"] = _EFFORTS[request.reasoning_tokens]
    return body


def _messages(messages: tuple[Message, ...]) -> list[JsonObject]:
    wire: list[JsonObject] = []
    for message in messages:
        if wire and wire[-1]["role"] == message.role == "user":
            # Many templates refuse two user turns in a row.
            wire[-1]["content"] += f"\n\n{message.content}"
            continue
        wire.append({"role": message.role, "content": message.content})
        if message.calls:
            wire[-1]["tool_calls"] = [wire_call(call) for call in message.calls]
        if message.reasoning:
            wire[-1]["reasoning_content"] = message.reasoning
        if message.call_id:
            wire[-1]["tool_call_id"] = message.call_id
    return wire


@dataclass
class _Fragments:
    index: object
    id: str
    name: str = ""
    arguments: str = ""


class ReplyReader:
    def __init__(self, request: ChatRequest) -> None:
        self._request = request
        self._may_call = bool(request.tools) and request.tool_choice != "none"
        self._shown: list[str] = []
        self._held = ""
        self._suspect = False
        self._reasoning: list[str] = []
        self._calls: list[_Fragments] = []
        self._tokens: list[ChosenToken] = []
        self._stopped_by: str | None = None
        self.finish: str | None = None
        self.usage: Usage | None = None

    def take(self, chunk: JsonObject) -> list[TextDelta]:
        if (usage := chunk.get("usage")) and usage.get("prompt_tokens"):
            self.usage = Usage(
                prompt_tokens=usage["prompt_tokens"],
                cached_tokens=(usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0,
                completion_tokens=usage.get("completion_tokens") or 0,
            )
        choice = (chunk.get("choices") or [{}])[0]
        self.finish = choice.get("finish_reason") or self.finish
        if choice.get("stop_reason") in self._request.stop:  # Only vLLM tells.
            self._stopped_by = choice["stop_reason"]
        for token in (choice.get("logprobs") or {}).get("content") or ():
            rivals = [_chance(rival) for rival in token.get("top_logprobs") or ()]
            self._tokens.append(ChosenToken(**_chance(token), top_logprobs=rivals))
        delta = choice.get("delta") or {}
        for fragment in delta.get("tool_calls") or ():
            self._take_call(fragment)
        deltas = []
        if thought := delta.get("reasoning_content") or delta.get("reasoning"):
            self._reasoning.append(thought)
            deltas.append(TextDelta(text=thought, reasoning=True))
        if text := self._release(delta.get("content") or ""):
            self._shown.append(text)
            deltas.append(TextDelta(text=text))
        return deltas

    def end(self) -> tuple[list[TextDelta], Reply]:
        calls, malformed = self._whole_calls()
        shown, held, reasoning = "".join(self._shown), self._held, "".join(self._reasoning)
        if self._may_call and not self._calls and self.finish != "length":
            quoted = [message.content for message in self._request.messages if message.role in ("user", "tool")]
            text, calls = recover_calls(shown + held, self._request.tools, quoted)
            if calls:
                held = text.removeprefix(shown.strip())
            elif not text.strip():
                calls = recover_calls(reasoning, self._request.tools, quoted)[1]
        # Servers pass over both of these in silence, as llama-server does the first when a template has no tools.
        if self._request.tool_choice == "required" and not calls and self.finish != "length":
            malformed = malformed or "a call was required, and the server's model made none."
        calls = calls if self._request.parallel_calls else calls[:1]
        message = Message(role="assistant", content=shown + held, reasoning=reasoning, calls=tuple(calls))
        reply = Reply(
            message=message,
            finish="length" if self.finish == "length" else "calls" if calls else "stop",
            malformed=malformed,
            stopped_by=self._stopped_by,
            logprobs=tuple(self._tokens) or None,
        )
        return [TextDelta(text=held)] if held else [], reply

    def _release(self, text: str) -> str:
        """Hold back what may be a call written as text, until the end shows whether it is one."""
        if not self._may_call:
            return text
        self._held += text
        if self._suspect:
            return ""
        starts = [at for opening in openings() if (at := self._held.find(opening)) >= 0]
        self._suspect = bool(starts)
        tails = range(max(0, len(self._held) - max(map(len, openings()))), len(self._held))
        starts += [at for at in tails if any(opening.startswith(self._held[at:]) for opening in openings())]
        cut = min(starts, default=len(self._held))
        released, self._held = self._held[:cut], self._held[cut:]
        return released

    def _take_call(self, fragment: JsonObject) -> None:
        index, call_id, function = fragment.get("index"), fragment.get("id") or "", fragment.get("function") or {}
        call = next((call for call in reversed(self._calls) if call.index == index), None)
        # Some servers give every call the index 0, and only a new id or a second name tells them apart.
        if call is None or (call_id and call.id and call_id != call.id) or (not call_id and _restarts(call, function)):
            call = _Fragments(index, call_id)
            self._calls.append(call)
        call.name = function.get("name") or call.name
        call.arguments += function.get("arguments") or ""

    def _whole_calls(self) -> tuple[list[ToolCall], str | None]:
        """All of them or none, since a later call may depend on one that was lost."""
        calls: list[ToolCall] = []
        for call in self._calls:
            try:
                arguments = from_json(call.arguments.strip() or "{}", allow_inf_nan=False)
            except ValueError as error:
                return [], f"the arguments of {call.name[:80]} were not valid JSON ({error})."
            if not isinstance(arguments, dict):
                return [], f"the arguments of {call.name[:80]} must be a JSON object."
            unique = call.id and all(call.id != other.id for other in calls)
            calls.append(
                ToolCall(id=call.id if unique else secrets.token_hex(5)[:9], name=call.name, arguments=arguments)
            )
        return calls, None


def _chance(token: JsonObject) -> JsonObject:
    logprob = token["logprob"]
    return {"token": token["token"], "logprob": -9999 if logprob is None else logprob, "bytes": token.get("bytes")}


def _restarts(call: _Fragments, function: JsonObject) -> bool:
    return bool(call.name and function.get("name") and call.arguments.rstrip().endswith("}"))
