"""A child process that answers one JSON line with another. It starts when needed, and exits when idle."""

import asyncio
import json
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from appliance.core.errors import ApplianceError

_MOST_LINE_BYTES = 2**30
_OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}


class WorkerError(ApplianceError):
    """The process failed at a request, or died."""


class StalledError(WorkerError):
    """The process did not answer in time, and was killed."""


class Worker:
    def __init__(self, module: str, settings: Mapping[str, object], idle_seconds: float | None) -> None:
        self._command = [sys.executable, "-P", "-m", module, json.dumps(settings)]
        self._idle_seconds = idle_seconds
        self._process: asyncio.subprocess.Process | None = None
        self._idling: asyncio.TimerHandle | None = None
        self._dying: set[asyncio.Task[object]] = set()
        self._turn = asyncio.Lock()

    @property
    def stuck(self) -> bool:
        """Whether a killed process is still there, as one is that waits for a dead mount."""
        return bool(self._dying)

    async def ask(self, name: str, seconds: float | None, **arguments: object) -> Any:
        """Requests are served in order. A caller that gives up does not disturb the next one."""
        exchange = asyncio.create_task(self._exchange(json.dumps([name, arguments]).encode() + b"\n", seconds))
        exchange.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(exchange)

    async def _exchange(self, request: bytes, seconds: float | None) -> Any:
        async with self._turn:
            if self._idling:
                self._idling.cancel()
            process = await self._started()
            assert process.stdin and process.stdout
            try:
                process.stdin.write(request)
                line = await asyncio.wait_for(process.stdout.readline(), seconds)
            except TimeoutError:
                self.kill()
                raise StalledError(f"no answer came within {seconds:g} s") from None
            if not line.endswith(b"\n"):
                self.kill()
                raise WorkerError("the worker crashed, or ran out of memory")
            if self._idle_seconds:
                self._idling = asyncio.get_running_loop().call_later(self._idle_seconds, self.kill)
        ok, answer = json.loads(line)
        if not ok:
            raise WorkerError(answer)
        return answer

    async def _started(self) -> asyncio.subprocess.Process:
        if not self._command:
            raise WorkerError("the worker was stopped")
        if self._process is None or self._process.returncode is not None:
            self.kill()
            self._process = await asyncio.create_subprocess_exec(
                *self._command,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.DEVNULL,
                env=os.environ | _OFFLINE,
                cwd="/",
                limit=_MOST_LINE_BYTES,
                start_new_session=True,
            )
            if not self._command:
                self.kill()
                raise WorkerError("the worker was stopped")
        return self._process

    def kill(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(ProcessLookupError):
                if process.returncode is None:
                    os.kill(process.pid, signal.SIGKILL)
            assert process.stdin
            process.stdin.close()
            self._dying.add(reaping := asyncio.create_task(process.wait()))
            reaping.add_done_callback(self._dying.discard)

    async def close(self) -> None:
        self._command = []
        if self._idling:
            self._idling.cancel()
        self.kill()
        with suppress(TimeoutError):
            async with asyncio.timeout(2), self._turn:
                await asyncio.gather(*self._dying)


def serve(handlers: Callable[..., object]) -> None:
    """The child's side. `handlers` is given the settings, and its methods are the requests."""
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever a library prints must not be taken for an answer.
    threading.Thread(target=_exit_with_parent, args=(os.getppid(),), daemon=True).start()
    served = handlers(**json.loads(sys.argv[1]))
    for line in sys.stdin.buffer:
        name, arguments = json.loads(line)
        try:
            answer = json.dumps([True, getattr(served, name)(**arguments)])
        except Exception as error:
            answer = json.dumps([False, " ".join(str(error).split())[:300] or type(error).__name__])
        print(answer, file=answers, flush=True)


def _exit_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(0)
