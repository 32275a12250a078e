"""The daemon's end of one model's worker."""

import asyncio
import signal
from collections.abc import AsyncGenerator
from typing import Self

from appliance.core.chat import Reply
from appliance.core.errors import ModelError, error_from
from appliance.core.io.worker_protocol import NO_REQUEST, Inbox, WorkerProcess
from appliance.inference.engine import frames

_STOP_SECONDS = 60
# NumPy's own threads would only fight llama.cpp's for the cores, and ggml would start a debugger when it aborts.
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "GGML_NO_BACKTRACE": "1"}


class ModelWorker:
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
                environment=_ENVIRONMENT,
                on_status=worker._on_status,
            )
        except OSError as error:
            raise ModelError(f"cannot start a worker for model `{name}`: {error.strerror}") from None
        try:
            answer = _unless_failed(worker._read(await worker._load_result.get()))
        except BaseException:
            await worker._kill()
            raise
        assert isinstance(answer, frames.Ready)
        worker.ready = answer
        return worker

    @property
    def alive(self) -> bool:
        return self._process.alive

    async def ask(
        self, body: frames.Generate | frames.Count | frames.CountTexts
    ) -> AsyncGenerator[frames.Answer, None]:
        """Yield the answers up to the last one. Closing the generator earlier cancels the request."""
        with self._process.request(frames.encode(body)) as (id_, inbox):
            ended = False
            try:
                while not ended:
                    answer = self._read(await inbox.get())
                    ended = isinstance(answer, Reply | frames.Counts | frames.Failed)
                    yield _unless_failed(answer)
            finally:
                if not ended:
                    self._process.send(id_, frames.encode(frames.Cancel()))

    async def stop(self) -> None:
        self._stopping = True
        self._process.send(NO_REQUEST, frames.encode(frames.Stop()))
        try:
            await self._process.wait(_STOP_SECONDS)
        finally:
            await self._kill()

    async def _kill(self) -> None:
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
        code = self._process.exit_code or 0
        if self._stopping or code == 0:
            return f"model `{self._name}` was stopped"
        cause = f"signal {-code}" if code < 0 else self._last_words or f"exit status {code}"
        if code == -signal.SIGKILL:
            cause += ", as when memory runs out"
        elif code == -signal.SIGILL:
            cause += "; llama-cpp-python was built for another CPU"
        return f"the worker of model `{self._name}` died ({cause}); the next request starts a new one"


def _unless_failed(answer: frames.Answer) -> frames.Answer:
    if isinstance(answer, frames.Failed):
        raise error_from(answer.code, answer.message)
    return answer
