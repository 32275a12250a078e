"""`agent:NAME`: a whole agent behind a chat app. Each message is a run, or a further turn of one."""

import asyncio
import hashlib
import json
import secrets
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing, suppress
from pathlib import Path

from cachetools import FIFOCache

from appliance.agent.prompts.phrases import phrase
from appliance.agent.subagents.definitions import DEFAULT, agent_files, load_agent
from appliance.core.async_tasks import uninterrupted
from appliance.core.chat import ChatRequest, Image, Message, Piece, Reply, Started, Usage
from appliance.core.errors import ApplianceError, RunError, UsageError
from appliance.core.formats.parsing import validate
from appliance.core.keys import Key
from appliance.core.rights import Rights
from appliance.core.run import Run, RunRequest
from appliance.core.value import JsonObject
from appliance.runs.attachments import folder_of
from appliance.server.daemon import Daemon
from appliance.server.wire.agent_stream import AgentStream

PREFIX = "agent:"
SIDE_TASK_HEADER = "X-Appliance-Task"
_CONVERSATIONS = 10_000
_IDLE_SECONDS = 60


def is_side_task(headers: Mapping[str, str], request: ChatRequest) -> bool:
    """Whether the app is asking for itself, as for a title or tags. The agent's model answers that, with no run."""
    if headers.get(SIDE_TASK_HEADER, "").strip():
        return True
    turns = [message.content for message in request.messages if message.role != "system"]
    # Unless it is set to send the header, Open WebUI marks these requests only by the frame of its templates.
    return len(turns) == 1 and turns[0].startswith("### Task:") and "<chat_history>" in turns[0]


class AgentModels:
    def __init__(self, daemon: Daemon) -> None:
        self._runs, self._home = daemon.runs, daemon.runs.services.home
        self._known = FIFOCache[bytes, tuple[str, Usage]](_CONVERSATIONS)
        """A chat app sends the whole conversation again, and so is known by it. Each entry is used once."""

    def models(self, key: Key) -> dict[str, str | None]:
        """Each agent, with the model that it names. One whose file is faulty says so when it is used."""
        given = self._rights(key).names("agents", agent_files(self._home.agents))
        found: dict[str, str | None] = dict.fromkeys([*given, DEFAULT])
        for name in found:
            with suppress(ApplianceError):
                found[name] = self.model_of(name, key)
        return found

    def model_of(self, name: str, key: Key) -> str | None:
        return load_agent(self._home.agents, name, self._rights(key)).model

    def _rights(self, key: Key) -> Rights:
        return Rights.of(self._runs.services.config, key.person)

    def passed_over(self, request: ChatRequest) -> list[str]:
        """Apps attach these to every chat, and an agent has its own."""
        given = {
            "tools": request.tools,
            "reasoning": request.reasoning_tokens,
            "chat_template_kwargs": request.template_arguments,
        }
        return [name for name, value in given.items() if value]

    async def generate(self, name: str, request: ChatRequest, key: Key, live: bool) -> AsyncGenerator[Piece, None]:
        if request.completion is not None:
            raise UsageError("an agent takes messages, and cannot complete plain text")
        if request.tool_choice == "required" or request.top_logprobs is not None:
            raise UsageError(
                "an agent has its own tools and calls none of the client's, and gives no log probabilities"
            )
        stream = AgentStream(live and request.json_schema is None and not request.stop)
        run, before = await self._start(name, request, key)
        try:
            asked = self._runs.log.last_asked(run.id)
            async with aclosing(self._runs.follow(run.id, asked.seq - 1, True, _IDLE_SECONDS)) as events:
                # Taking the first event subscribes, so that no text is missed while the response begins.
                await anext(events, None)
                stream.take(asked)
                yield Started()
                async for event in events:
                    for delta in stream.take(event) if event else ():
                        yield delta
            run = await self._runs.rested(run.id)
        except BaseException:
            # Closing the connection is how a chat app says stop.
            await uninterrupted(self._runs.cancel(run.id))
            raise
        if run.status in ("failed", "cancelled"):
            raise RunError(f"run {run.id} ended as {run.status}: {run.reason}")
        text = run.answer if run.answer and request.json_schema is not None else account(run)
        stop = min((stop for stop in request.stop if stop in text), key=text.index, default=None)
        rest = stream.end(text.partition(stop)[0] if stop else text)
        said = Message(role="assistant", content=stream.shown)
        self._known[_digest(name, key, [*request.messages, said])] = (run.id, run.usage)
        for delta in rest:
            yield delta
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
                further = await self._run_request(options, _text_of(last), last.images, key)
                return await self._runs.go_on(self._runs.log.find(known[0]).id, further, key), known[1]
        turns = [json.dumps({m.role: _text_of(m)}, ensure_ascii=False) for m in earlier if m.role != "system"]
        task = phrase("earlier_turns", turns="\n".join(turns), task=_text_of(last)) if turns else _text_of(last)
        images = [image for message in request.messages for image in message.images]
        return await self._runs.start(await self._run_request(options, task, images, key), key), Usage()

    async def _run_request(self, options: JsonObject, task: str, images: Sequence[Image], key: Key) -> RunRequest:
        upload = secrets.token_hex(12) if images else None
        request = validate(RunRequest, options | {"task": task, "inputs": upload}, "the request")
        if upload:
            await asyncio.to_thread(_save, images, folder_of(self._home, key, upload))
        return request


def account(run: Run) -> str:
    """The answer, with what a client that knows nothing of runs could not otherwise show."""
    lines = [f"[{s.number}] {s.place}" if s.checked else f"Unverified: {s.problem}" for s in run.sources]
    # A chat with no folder has no file of anyone's that it could claim to have changed.
    if run.changes or run.acts or (run.steps and not run.scratch):
        lines.append(f"[{run.account.rstrip('.')}]")
    if run.status == "waiting":
        lines.append(f"[Run {run.id} waits in the inbox: {run.reason}]")
    return "\n\n".join(filter(None, (run.answer, "\n".join(dict.fromkeys(lines)))))


def _text_of(message: Message) -> str:
    """With the names that its images have among the run's inputs."""
    return "\n".join(filter(None, (message.content, *(f"[{_file_name(image)}]" for image in message.images))))


def _file_name(image: Image) -> str:
    return f"image-{hashlib.sha256(image.data.encode()).hexdigest()[:8]}.{image.media_type.partition('/')[2]}"


def _save(images: Sequence[Image], folder: Path) -> None:
    folder.parent.mkdir(mode=0o700, exist_ok=True)
    folder.mkdir()
    for image in images:
        (folder / _file_name(image)).write_bytes(image.content)


def _digest(name: str, key: Key, messages: Sequence[Message]) -> bytes:
    said = [(message.role, _text_of(message).strip()) for message in messages]
    return hashlib.sha256(json.dumps([name, key.name, key.person, said]).encode()).digest()
