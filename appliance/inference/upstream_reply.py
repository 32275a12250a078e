"""How the stream of an OpenAI-compatible server becomes a reply."""

import json
import secrets
import time
from dataclasses import dataclass, replace

from pydantic_core import from_json

from appliance.core.chat import ChatRequest, ChosenToken, Message, Reply, TextDelta, ToolCall, Usage
from appliance.core.repetition import repeats_itself
from appliance.core.value import JsonObject
from appliance.inference.dialects.recovery import BROKEN, Recovered, openings, recover, recover_thought
from appliance.inference.dialects.repeats import CIRCLING, LOOK_EVERY
from appliance.inference.dialects.transcript import watch

_DROPPED = "That call was dropped, with any after it."


@dataclass
class _Fragments:
    index: object
    id: str
    name: str = ""
    arguments: str = ""
    pieces: int = 0


class ReplyReader:
    def __init__(self, request: ChatRequest) -> None:
        self._request = request
        self._may_call = bool(request.tools) and request.tool_choice != "none"
        self._openings = watch(openings(tool.name for tool in request.tools))
        self._tags = watch(tuple(opening for opening in openings() if opening.startswith(("<", "[TOOL"))))
        self._shown: list[str] = []
        self._held = ""
        self._reasoning: list[str] = []
        self._calls: list[_Fragments] = []
        self._tokens: list[ChosenToken] = []
        self._stopped_by: str | None = None
        self.circling = False
        """A call's arguments go round in a circle, so the rest of the stream is not wanted."""
        self.finish: str | None = None
        self.usage: Usage | None = None
        self.first_token_at: float | None = None

    def take(self, chunk: JsonObject) -> list[TextDelta]:
        if "choices" not in chunk and "content" in chunk:
            chunk = _from_infill(chunk)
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
        delta = choice.get("delta") or {"content": choice.get("text")}
        if self.first_token_at is None and any(value for name, value in delta.items() if name != "role"):
            self.first_token_at = time.monotonic()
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
        """The text that was held back and is no call, and the reply without its usage."""
        shown, reasoning = "".join(self._shown), "".join(self._reasoning)
        text = shown + self._held
        calls, malformed = self._whole_calls()
        found = Recovered(text)
        if self._may_call and not malformed and self.finish != "length":
            found = self._recover(text, "" if calls else reasoning)
            # A family's own tag shows that a call is meant, also where a sentence comes before it.
            if shown and (tagged := self._recover(self._held, "")).calls:
                found = replace(tagged, text=shown + tagged.text)
        known = [(call.name, call.arguments) for call in calls]
        calls += [call for call in found.calls if (call.name, call.arguments) not in known]
        calls, unwanted = self._as_requested(calls)
        held = found.text.removeprefix(shown)
        reply = Reply(
            message=Message(role="assistant", content=found.text, reasoning=reasoning, calls=tuple(calls)),
            finish="length" if self.finish == "length" else "calls" if calls else "stop",
            malformed=malformed or (BROKEN if found.broken else unwanted),
            written_call=found.written,
            stopped_by=self._stopped_by,
            logprobs=tuple(self._tokens) or None,
        )
        return [TextDelta(text=held)] if held else [], reply

    def _recover(self, text: str, reasoning: str) -> Recovered:
        """The calls that the server's parser missed."""
        tools = self._request.tools
        quoted = [message.content for message in self._request.messages if message.role in ("user", "tool")]
        return recover(text, tools, quoted) if text.strip() else recover_thought(reasoning, tools, quoted)

    def _as_requested(self, calls: list[ToolCall]) -> tuple[list[ToolCall], str | None]:
        """Servers pass over these demands in silence, as Ollama does all three."""
        request = self._request
        if request.only_tool and any(call.name != request.only_tool for call in calls):
            wanted = [call for call in calls if call.name == request.only_tool]
            problem = f"only {request.only_tool} could be called, so a call to another tool was dropped."
            return wanted if request.parallel_calls else wanted[:1], problem
        if len(calls) > 1 and not request.parallel_calls:
            return calls[:1], "only one call could be made, so those after the first were dropped."
        if request.tool_choice == "required" and not calls and self.finish != "length":
            return [], "a call was required, and the server's model made none."
        return calls, None

    def _release(self, text: str) -> str:
        """Hold back what begins as a call written as text does, until the end shows whether it is one."""
        self._held += text
        if self._may_call and not self._shown and self._openings.begins(self._held.lstrip()):
            return ""
        tag = self._tags.find(self._held) if self._may_call else None
        safe = tag.start() if tag else self._tags.safe(self._held) if self._may_call else len(self._held)
        released, self._held = self._held[:safe], self._held[safe:]
        return released

    def _take_call(self, fragment: JsonObject) -> None:
        index, call_id, function = fragment.get("index"), str(fragment.get("id") or ""), fragment.get("function") or {}
        call = next((call for call in reversed(self._calls) if call.index == index), None)
        # Some servers give every call the index 0, and only a new id or a second name tells them apart.
        if call is None or (call_id and call.id and call_id != call.id) or (not call_id and _restarts(call, function)):
            call = _Fragments(index, call_id)
            self._calls.append(call)
        call.name = function.get("name") or call.name
        arguments = function.get("arguments") or ""
        call.arguments += arguments if isinstance(arguments, str) else json.dumps(arguments)
        call.pieces += 1
        if self._request.distinct_calls and call.pieces % LOOK_EVERY == 0 and repeats_itself(call.arguments):
            self.circling, self.finish = True, "stop"

    def _whole_calls(self) -> tuple[list[ToolCall], str | None]:
        """Those before the first that is not whole, since a later call may depend on the one that was lost."""
        calls: list[ToolCall] = []
        for call in self._calls:
            try:
                arguments = from_json(call.arguments.strip() or "{}", allow_inf_nan=False)
            except ValueError as error:
                if self.circling:
                    return calls, CIRCLING
                return calls, f"the arguments of {call.name[:80]} were not valid JSON ({error}). {_DROPPED}"
            if not isinstance(arguments, dict):
                return calls, f"the arguments of {call.name[:80]} must be a JSON object. {_DROPPED}"
            unique = call.id and all(call.id != other.id for other in calls)
            calls.append(
                ToolCall(id=call.id if unique else secrets.token_hex(5)[:9], name=call.name, arguments=arguments)
            )
        return calls, None


def _from_infill(chunk: JsonObject) -> JsonObject:
    """A chunk of llama-server's own format, in OpenAI's."""
    if not chunk.get("stop"):
        return {"choices": [{"text": chunk["content"]}]}
    finish = "length" if chunk.get("stop_type") == "limit" else "stop"
    usage = {"prompt_tokens": chunk.get("tokens_evaluated"), "completion_tokens": chunk.get("tokens_predicted")}
    return {"choices": [{"text": chunk["content"], "finish_reason": finish}], "usage": usage}


def _chance(token: JsonObject) -> JsonObject:
    logprob = token["logprob"]
    return {"token": token["token"], "logprob": -9999 if logprob is None else logprob, "bytes": token.get("bytes")}


def _restarts(call: _Fragments, function: JsonObject) -> bool:
    return bool(call.name and function.get("name") and call.arguments.rstrip().endswith("}"))
