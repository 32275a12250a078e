"""The daemon's end of one worker process."""

import asyncio
import contextlib
import itertools
import os
import signal
import sys
from collections.abc import AsyncGenerator
from typing import Self

from appliance.core.chat import Reply
from appliance.core.errors import ModelError, error_from
from appliance.inference.engine import frames

_LONGEST_FRAME = 2**28
_STOP_SECONDS = 60
# NumPy's own threads would only fight llama.cpp's for the cores, and ggml would start a debugger when it aborts.
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "GGML_NO_BACKTRACE": "1"}


class WorkerProcess:
    ready: frames.Ready

    def __init__(self, name: str, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout
        self.notice: str | None = None
        self._name = name
        self._process = process
        self._input = process.stdin
        self._ids = itertools.count(1)
        self._inboxes: dict[int, asyncio.Queue[frames.Answer]] = {frames.NO_REQUEST: asyncio.Queue()}
        self._stopping = False
        self._last_words: str | None = None
        self._listener = asyncio.create_task(self._listen(process.stdout))

    @classmethod
    async def start(cls, name: str, load: frames.Load) -> Self:
        """Return once the model is loaded."""
        try:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "appliance.inference.engine.worker"),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                limit=_LONGEST_FRAME,
                # The daemon may have been started inside a workspace, whose files must never be imported.
                cwd="/",
                env=os.environ | _ENVIRONMENT,
                # The terminal's Ctrl-C is for the daemon, which then stops us in good order.
                start_new_session=True,
            )
        except OSError as error:
            raise ModelError(f"cannot start a worker for model `{name}`: {error.strerror}") from None
        worker = cls(name, process)
        try:
            worker._send(frames.NO_REQUEST, load)
            answer = _unless_failed(await worker._inboxes[frames.NO_REQUEST].get())
        except BaseException:
            await worker._kill()
            raise
        assert isinstance(answer, frames.Ready)
        worker.ready = answer
        return worker

    @property
    def alive(self) -> bool:
        return not self._listener.done()

    async def ask(
        self, body: frames.Generate | frames.Count | frames.CountTexts
    ) -> AsyncGenerator[frames.Answer, None]:
        """Yield the answers up to the last one. Closing the generator earlier cancels the request."""
        if not self.alive:
            raise ModelError(self._fate())
        id_ = next(self._ids)
        inbox = self._inboxes[id_] = asyncio.Queue()
        ended = False
        try:
            self._send(id_, body)
            while not ended:
                answer = await inbox.get()
                ended = isinstance(answer, Reply | frames.Counts | frames.Failed)
                yield _unless_failed(answer)
        finally:
            del self._inboxes[id_]
            if not ended:
                self._send(id_, frames.Cancel())

    async def stop(self) -> None:
        self._stopping = True
        self._send(frames.NO_REQUEST, frames.Stop())
        try:
            await asyncio.wait([self._listener], timeout=_STOP_SECONDS)
        finally:
            await self._kill()

    async def _kill(self) -> None:
        if self.alive:
            self._signal()
        await asyncio.wait([self._listener])

    def _signal(self) -> None:
        # Not Process.kill(), which may reap the child behind the event loop's back and lose its exit status.
        if self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._process.pid, signal.SIGKILL)

    def _send(self, id_: int, frame: frames.Order | frames.Load) -> None:
        if not self._input.is_closing():
            self._input.write(frames.encode(id_, frame))

    async def _listen(self, output: asyncio.StreamReader) -> None:
        try:
            while (line := await output.readline()).endswith(b"\n"):
                id_, body = frames.split(line)
                answer = frames.read_answer(body)
                if isinstance(answer, frames.Notice):
                    self.notice = answer.message
                elif inbox := self._inboxes.get(id_):
                    inbox.put_nowait(answer)
                if id_ == frames.NO_REQUEST and isinstance(answer, frames.Failed):
                    self._last_words = answer.message
        except ValueError:
            self._signal()
        finally:
            self._input.close()
        await self._process.wait()
        if not self._stopping:
            self.notice = self._fate()
        for inbox in self._inboxes.values():
            inbox.put_nowait(frames.Failed(code=ModelError.code, message=self._fate()))

    def _fate(self) -> str:
        code = self._process.returncode or 0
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
