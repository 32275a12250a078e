"""The daemon's end of one model's worker."""

import asyncio
import signal
from collections.abc import AsyncGenerator
from typing import Self

from appliance.core.chat import ChatRequest, Piece, Reply, Started, TextDelta
from appliance.core.errors import ModelError
from appliance.core.io.worker_protocol import NO_REQUEST, Inbox, WorkerProcess
from appliance.inference.engine import frames
from appliance.inference.engine.placement import Plan

_STOP_SECONDS = 60
# NumPy's own threads would only fight llama.cpp's for the cores, and ggml would start a debugger when it aborts.
ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "GGML_NO_BACKTRACE": "1"}


class GpuLoadError(ModelError):
    """The load failed after a plan that uses a GPU was made, so a smaller plan may still work."""


class ModelWorker:
    plan: Plan
    ready: frames.Ready
    _process: WorkerProcess

    def __init__(self, name: str) -> None:
        self.notice: str | None = None
        self._name = name
        self._load_result: Inbox = asyncio.Queue()
        self._stopping = False
        self._last_words: str | None = None

    @classmethod
    async def start(cls, name: str, load: frames.Load) -> Self:
        """Return once the model is loaded."""
        worker = cls(name)
        try:
            worker._process = await WorkerProcess.start(
                "appliance.inference.engine.worker",
                frames.encode(load),
                name=f"the worker of model `{name}`",
                environment=ENVIRONMENT,
                on_status=worker._on_status,
            )
        except OSError as error:
            raise ModelError(f"cannot start a worker for model `{name}`: {error.strerror}") from None
        try:
            await worker._await_load()
        except BaseException:
            await worker.kill()
            raise
        return worker

    async def _await_load(self) -> None:
        self.plan = frames.expected(frames.Fitted, self._read(await self._load_result.get())).plan
        body = await self._load_result.get()
        answer = self._read(body)
        if isinstance(answer, frames.Failed) and self.plan.gpu_layers:
            raise GpuLoadError(answer.message if body else f"its worker died ({self._cause_of_death()})")
        self.ready = frames.expected(frames.Ready, answer)

    @property
    def alive(self) -> bool:
        return self._process.alive

    async def count(self, question: frames.Count | frames.CountTexts) -> list[int]:
        with self._process.request(frames.encode(question)) as (_, inbox):
            return frames.expected(frames.Counts, self._read(await inbox.get())).counts

    async def generate(self, request: ChatRequest) -> AsyncGenerator[Piece, None]:
        """Closing the generator before the reply cancels the request."""
        with self._process.request(frames.encode(frames.Generate(request=request))) as (id_, inbox):
            ended = False
            try:
                while not ended:
                    answer = self._read(await inbox.get())
                    ended = isinstance(answer, Reply | frames.Failed)
                    yield answer if isinstance(answer, Started | TextDelta) else frames.expected(Reply, answer)
            finally:
                if not ended:
                    self._process.send(id_, frames.encode(frames.Cancel()))

    async def stop(self) -> None:
        self._stopping = True
        self._process.send(NO_REQUEST, frames.encode(frames.Stop()))
        try:
            await self._process.wait(_STOP_SECONDS)
        finally:
            await self.kill()

    async def kill(self) -> None:
        self._process.kill()
        await self._process.wait()

    def _read(self, body: bytes | None) -> frames.Answer:
        if body is None:
            return frames.Failed(code=ModelError.code, message=self._why_ended())
        return frames.read_answer(body)

    def _on_status(self, body: bytes | None) -> None:
        answer = self._read(body)
        if isinstance(answer, frames.Notice):
            self.notice = answer.message
            return
        if body is None and not self._stopping:
            self.notice = self._why_ended()
        elif body is not None and isinstance(answer, frames.Failed):
            self._last_words = answer.message
        self._load_result.put_nowait(body)

    def _why_ended(self) -> str:
        if self._stopping or not self._process.exit_code:
            return f"model `{self._name}` was stopped"
        return f"the worker of model `{self._name}` died ({self._cause_of_death()}); the next request starts a new one"

    def _cause_of_death(self) -> str:
        code = self._process.exit_code or 0
        if code == -signal.SIGKILL:
            return f"signal {-code}, as when memory runs out"
        if code == -signal.SIGILL:
            return f"signal {-code}; llama-cpp-python was built for another CPU"
        cause = f"signal {-code}" if code < 0 else self._last_words or f"exit status {code}"
        if code < 0 and (printed := self._process.last_printed):
            return f"{cause}, after: {printed}"
        return cause
