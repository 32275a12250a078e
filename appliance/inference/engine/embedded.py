"""One embedded model as the daemon sees it: loaded on demand, with a bounded queue."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from time import monotonic

from appliance.core.chat import ChatRequest, Effort, ModelInfo, ModelStatus, Piece, Reply, Tuning, Usage
from appliance.core.errors import ApplianceError, BusyError, ModelError
from appliance.inference.engine import frames
from appliance.inference.engine.header import SPLIT
from appliance.inference.engine.placement import Plan
from appliance.inference.engine.process import ModelWorker

_RECENT_REPLIES = 100


class EmbeddedModel:
    def __init__(self, name: str, setup: frames.Load, start: Callable[[frames.Load], Awaitable[ModelWorker]]):
        self.name = name
        self.last_used = monotonic()
        self.setup = self._loaded_with = setup
        self.tuning: Tuning | None = None
        self._start = start
        self._worker: ModelWorker | None = None
        self._load_error: str | None = None
        self._closed = False
        # Held while unloading, so that requests which come meanwhile wait their turn.
        self._gate = asyncio.Lock()
        self._loading: asyncio.Task[None] | None = None
        self._idling: asyncio.Task[None] | None = None
        self._replacing: asyncio.Task[None] | None = None
        self._users = 0
        self._unused = asyncio.Event()
        self._unused.set()
        self._requests = 0
        self._usage = Usage()
        self._recent: deque[tuple[Usage, Effort]] = deque(maxlen=_RECENT_REPLIES)

    @property
    def loaded(self) -> bool:
        return self._worker is not None and self._worker.alive

    @property
    def plan(self) -> Plan | None:
        """While it is loaded."""
        return self._worker.plan if self._worker and self.loaded else None

    @property
    def last_plan(self) -> Plan | None:
        """If it has been loaded with its present settings."""
        return self._worker.plan if self._worker and self._loaded_with == self.setup else None

    @property
    def busy(self) -> bool:
        return self._users > 0

    def change(self, setup: frames.Load) -> None:
        """Requests under way finish as they began. Later ones get a worker with these settings."""
        if setup != self.setup:
            self.setup, self._load_error = setup, None
            self._replacing = asyncio.create_task(self._stop_if_outdated())

    async def info(self) -> ModelInfo:
        async with self._using() as worker:
            return worker.ready.info

    async def count(self, request: ChatRequest) -> int:
        async with self._using() as worker:
            return (await worker.count(frames.Count(request=request)))[0]

    async def count_texts(self, texts: list[str]) -> list[int]:
        async with self._using() as worker:
            return await worker.count(frames.CountTexts(texts=texts))

    async def generate(self, request: ChatRequest) -> AsyncGenerator[Piece, None]:
        engine, plan = self.setup.engine, self.last_plan
        if self._requests >= (engine.sequences or (plan.sequences if plan else frames.LEAST_SEQUENCES)) + engine.queue:
            raise BusyError(f"model `{self.name}` already has {self._requests} requests; try again shortly")
        self._requests += 1
        try:
            async with self._using() as worker, aclosing(worker.generate(request)) as answers:
                async for answer in answers:
                    if isinstance(answer, Reply):
                        break
                    yield answer
        finally:
            self._requests -= 1
        # Given out after the place is freed, since a caller need not ask for anything beyond it.
        assert isinstance(answer, Reply) and answer.effort
        self._usage += answer.usage
        self._recent.append((answer.usage, answer.effort))
        yield answer

    def status(self) -> ModelStatus:
        usage = sum((usage for usage, _ in self._recent), Usage())
        ready = self._worker.ready if self._worker else None
        notices = (self._load_error, self._worker and self._worker.notice, ready and ready.notice)
        return ModelStatus(
            name=self.name,
            title=Path(SPLIT.sub(".gguf", self.setup.path.name)).stem,
            kind="embedded",
            loaded=self.loaded,
            context=self.setup.model.context,
            device=ready.device if ready and self.loaded else None,
            dialect=ready.dialect if ready else None,
            prompt_tokens_per_second=_ratio(
                usage.prompt_tokens - usage.cached_tokens, sum(effort.prompt_seconds for _, effort in self._recent)
            ),
            tokens_per_second=_ratio(
                # A reply's first token comes out of the prompt's last step.
                sum(usage.completion_tokens - 1 for usage, effort in self._recent if effort.generation_seconds),
                sum(effort.generation_seconds for _, effort in self._recent),
            ),
            tuning=self.tuning,
            cache_hit_rate=_ratio(usage.cached_tokens, usage.prompt_tokens),
            requests=self._requests,
            usage=self._usage,
            notice="; ".join(notice for notice in notices if isinstance(notice, str)) or None,
        )

    async def unload(self) -> None:
        """Let running requests finish, then save the cache and stop the worker."""
        async with self._gate:
            await self._stop_worker()

    async def close(self) -> None:
        self._closed = True
        tasks = [task for task in (self._loading, self._idling, self._replacing) if task]
        if self._loading:
            self._loading.cancel()
        if self._worker:
            await self._worker.stop()
        # Only now, since cancelling an idle unload would kill a worker that is saving its cache.
        if self._idling:
            self._idling.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _stop_if_outdated(self) -> None:
        async with self._gate:
            if self._loaded_with != self.setup:
                await self._stop_worker()

    async def _stop_worker(self) -> None:
        # Those who wait for a load are not waited for: that load may be queued behind this very call.
        if self._worker and self.loaded:
            await self._unused.wait()
            await self._worker.stop()

    @asynccontextmanager
    async def _using(self) -> AsyncIterator[ModelWorker]:
        await self._stop_if_outdated()
        async with self._gate:
            self._users += 1
            self._unused.clear()
        try:
            if not self.loaded and not self._closed:
                if self._loading is None or self._loading.done():
                    self._loading = asyncio.create_task(self._load())
                    self._loading.add_done_callback(lambda task: task.cancelled() or task.exception())
                # A caller that gives up does not take the load down with it.
                await asyncio.wait([loading := self._loading])
                if not self._closed:
                    loading.result()
            if self._closed:
                raise ModelError(f"model `{self.name}` was stopped")
            assert self._worker
            yield self._worker
        finally:
            self.last_used = monotonic()
            self._users -= 1
            if not self._users:
                self._unused.set()

    async def _load(self) -> None:
        self._loaded_with = self.setup
        try:
            self._worker = await self._start(self.setup)
        except ApplianceError as error:
            self._load_error = str(error)
            raise
        self._load_error, self.tuning = None, self._worker.plan.tuning
        self.last_used = monotonic()
        if self._idling:
            self._idling.cancel()
        if seconds := self._loaded_with.engine.idle_seconds:
            self._idling = asyncio.create_task(self._unload_when_idle(seconds))

    async def _unload_when_idle(self, seconds: float) -> None:
        while self.loaded:
            await self._unused.wait()
            await asyncio.sleep(self.last_used + seconds - monotonic())
            if not self.busy and monotonic() >= self.last_used + seconds:
                await self.unload()


def _ratio(amount: float, per: float) -> float | None:
    return round(amount / per, 3) if per > 0 else None
