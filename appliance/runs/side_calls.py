"""Many requests to a run's model outside its conversation, which leave room for people and spend the run's budget."""

import asyncio
import hashlib
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from weakref import WeakValueDictionary

from appliance.agent import model_calls
from appliance.agent.gate.permissions import holds_back
from appliance.agent.journal import Journal
from appliance.agent.limits import tokens_left
from appliance.agent.subagents.child_runs import ChildRuns
from appliance.core.chat import ChatRequest, Message, Model, ModelInfo, Models, Piece, Reply, Started
from appliance.core.config.schema import Config
from appliance.core.errors import ApplianceError
from appliance.core.events import Consulted, Noted, Progress
from appliance.core.knowledge import Documents
from appliance.core.tool import Tool, ToolError
from appliance.documents.cache import Cache
from appliance.fields.asking import most_at_once
from appliance.tools.each.ask_each import ask_each_tool
from appliance.tools.each.files import InCollections

_PROGRESS_SECONDS = 3

_turns: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()
"""Shared by all runs, so that together they never fill the queue in which a person's request must wait."""


class ProgressNotes:
    def __init__(self, journal: Journal) -> None:
        self._journal, self._told = journal, 0.0

    async def progress(self, label: str, done: int, total: int) -> None:
        """It is told at the top of the lineage, which is the run that a person watches."""
        if done in (0, total) or time.monotonic() - self._told > _PROGRESS_SECONDS:
            self._told = time.monotonic()
            note = Noted(text=f"{label}: {done} of {total}", progress=Progress(done=done, total=total))
            await self._journal.lineage[-1].record(note)


class RunSideCalls(ProgressNotes):
    """Implements `SideCalls`."""

    def __init__(self, journal: Journal, models: Models, config: Config) -> None:
        super().__init__(journal)
        self._models, self._config = models, config

    @property
    def _name(self) -> str:
        state = self._journal.state
        return state.route.model if state.route else state.asked.settings.model

    @property
    def _model(self) -> Model:
        state = self._journal.state
        return self._models.get(state.asked.settings.model, state.route.model if state.route else None)

    @property
    def identity(self) -> str:
        config = self._config.models.get(self._name)
        return config.model_dump_json(include={"path", "url", "model", "projector", "vision"}) if config else self._name

    async def info(self) -> ModelInfo:
        return await self._model.info()

    @asynccontextmanager
    async def turn(self, info: ModelInfo, subject: str) -> AsyncIterator[None]:
        async with (
            _turns.setdefault(f"subject {subject}", asyncio.Semaphore()),
            _turns.setdefault(f"model {self._name}", asyncio.Semaphore(most_at_once(info))),
        ):
            yield

    async def ask(self, purpose: str, request: ChatRequest) -> Reply:
        if tokens_left(self._journal) <= 0:
            raise ApplianceError("the run has reached its limit on tokens (max_tokens)")
        began = time.monotonic()
        reply = await model_calls.ask(self._model, self._journal, request, live=False)
        await self._journal.record(
            Consulted(
                purpose=purpose.encode(errors="replace").decode(),
                messages=tuple(message.model_copy(update={"images": ()}) for message in request.messages),
                reply=reply.message.content,
                usage=reply.usage,
                seconds=time.monotonic() - began,
            )
        )
        return reply


class Remembering:
    """Implements `Model`, with the cache of `ask_each`. The whole request is the key, instructions and date too."""

    def __init__(self, model: Model, identity: str, cache: Cache) -> None:
        self._model, self._identity, self._cache = model, identity, cache
        self.info, self.count, self.count_texts, self.status = model.info, model.count, model.count_texts, model.status

    async def generate(self, request: ChatRequest) -> AsyncGenerator[Piece, None]:
        asked = request.model_dump_json(exclude={"max_tokens", "prepared_for"})
        key = hashlib.sha256(f"reply {self._identity} {asked}".encode()).hexdigest()
        if kept := await asyncio.to_thread(self._cache.get, key):
            yield Started()
            yield Reply(message=Message(role="assistant", content=kept.decode(errors="replace")), finish="stop")
            return
        async with aclosing(self._model.generate(request)) as pieces:
            async for piece in pieces:
                if isinstance(piece, Reply) and piece.finish == "stop" and not (piece.malformed or piece.routed):
                    await asyncio.to_thread(self._cache.put, key, piece.message.content.encode(errors="replace"))
                yield piece


def ask_each_for(children: ChildRuns, models: Models, config: Config, documents: Documents) -> Tool:
    async def write(label: str, path: str, text: str) -> None:
        saved = await children.call(label, "write_file", {"path": path, "content": text})
        if saved.status != "done":
            raise ToolError(f"The table could not be saved: {saved.reason}")

    def collections() -> InCollections | None:
        """A run that may not open one document may not open them all."""
        allowed = children.journal.state.asked.settings.collections
        names = [name for name in documents.names if allowed is None or name in allowed]
        may_read = "read_doc" in children.tools and not holds_back(config.permissions, "read_doc")
        return InCollections(documents, names) if may_read else None

    calls = RunSideCalls(children.journal, models, config)
    return ask_each_tool(calls, Cache(children.home.document_cache), collections, write)
