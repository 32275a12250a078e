"""`agent:NAME`: a whole agent behind a chat app. Each message is a run, or a further turn of one."""

import hashlib
import json
from collections import OrderedDict
from collections.abc import AsyncGenerator, Sequence
from contextlib import suppress

from appliance.agent.prompts.phrases import phrase
from appliance.agent.subagents.definitions import DEFAULT, agent_files
from appliance.core.async_tasks import uninterrupted
from appliance.core.chat import ChatRequest, Message, Piece, Reply, Started, TextDelta, Usage
from appliance.core.errors import ApplianceError, RunError, UsageError
from appliance.core.formats.parsing import validate
from appliance.core.keys import Key
from appliance.core.run import Run, RunRequest
from appliance.runs.service import Runs

PREFIX = "agent:"
_CONVERSATIONS = 10_000


class AgentModels:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._known: OrderedDict[bytes, tuple[str, Usage]] = OrderedDict()
        """A chat app sends the whole conversation again, and so is known by it. Each entry is used once."""

    def names(self) -> list[str]:
        return [PREFIX + name for name in dict.fromkeys([*agent_files(self._runs.services.home.agents), DEFAULT])]

    async def generate(self, name: str, request: ChatRequest, key: Key) -> AsyncGenerator[Piece, None]:
        if request.tools or request.top_logprobs is not None or request.reasoning_tokens:
            raise UsageError("an agent has its own tools and reasoning, and gives no log probabilities")
        run, before = await self._start(name, request, key)
        try:
            yield Started()
            run = await self._runs.rested(run.id)
        except BaseException:
            # Closing the connection is how a chat app says stop.
            await uninterrupted(self._runs.cancel(run.id))
            raise
        if run.status in ("failed", "cancelled"):
            raise RunError(f"run {run.id} ended as {run.status}: {run.reason}")
        text = run.answer if run.answer and request.json_schema is not None else account(run)
        stop = min((stop for stop in request.stop if stop in text), key=text.index, default=None)
        said = Message(role="assistant", content=text.partition(stop)[0] if stop else text)
        self._known[_digest(name, key, [*request.messages, said])] = (run.id, run.usage)
        if len(self._known) > _CONVERSATIONS:
            self._known.popitem(last=False)
        yield TextDelta(text=said.content)
        usage = Usage(**{field: count - getattr(before, field) for field, count in run.usage})
        yield Reply(message=said, finish="stop", usage=usage, stopped_by=stop)

    async def _start(self, name: str, request: ChatRequest, key: Key) -> tuple[Run, Usage]:
        *earlier, last = request.messages
        if last.role != "user":
            raise UsageError("the last message to an agent must be the user's")
        options = {
            "agent": name,
            "instructions": "\n\n".join(message.content for message in earlier if message.role == "system") or None,
            "schema": request.json_schema,
            "sampling": request.sampling if request.sampling.model_dump(exclude_none=True) else None,
            "reply_tokens": request.max_tokens,
            "background": request.background,
        }
        if known := self._known.pop(_digest(name, key, earlier), None):
            with suppress(ApplianceError):  # It was deleted, or someone else has set it going.
                further = validate(RunRequest, options | {"task": last.content}, "the request")
                return await self._runs.go_on(self._runs.log.find(known[0]).id, further, key), known[1]
        turns = [json.dumps({m.role: m.content}, ensure_ascii=False) for m in earlier if m.role != "system"]
        task = phrase("earlier_turns", turns="\n".join(turns), task=last.content) if turns else last.content
        return await self._runs.start(validate(RunRequest, options | {"task": task}, "the request"), key), Usage()


def account(run: Run) -> str:
    """The answer, with what a client that knows nothing of runs could not otherwise show."""
    lines = [f"[{s.number}] {s.place}" if s.checked else f"Unverified: {s.problem}" for s in run.sources]
    if run.status == "waiting":
        changes = ", ".join(f"{change.path} ({change.kind})" for change in run.staged[:20])
        lines.append(f"[Run {run.id} waits in the inbox: {run.reason}{'. ' + changes if changes else ''}]")
    return "\n\n".join(filter(None, (run.answer, "\n".join(dict.fromkeys(lines)))))


def _digest(name: str, key: Key, messages: Sequence[Message]) -> bytes:
    said = [(message.role, message.content.strip()) for message in messages]
    return hashlib.sha256(json.dumps([name, key.name, said]).encode()).digest()
