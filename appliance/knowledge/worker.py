"""Calls to an object's methods in a worker process, which starts when needed and is killed when idle."""

import asyncio
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from appliance.core.errors import ApplianceError
from appliance.core.io.worker_protocol import DaemonConnection, WorkerProcess

_OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}


class WorkerError(ApplianceError):
    """The process failed at a request, or died."""


class StalledError(WorkerError):
    """The process did not answer in time, and was killed."""


class Worker:
    def __init__(self, module: str, settings: Mapping[str, object], idle_seconds: float) -> None:
        self._module = module
        self._settings = json.dumps(settings).encode()
        self._idle_seconds = idle_seconds
        self._process: WorkerProcess | None = None
        self._idling: asyncio.TimerHandle | None = None
        self._killed: list[WorkerProcess] = []
        self._closed = False
        self._turn = asyncio.Lock()

    @property
    def stuck(self) -> bool:
        """Whether a killed process is still there, as one is that waits for a dead mount."""
        return any(process.alive for process in self._killed)

    async def ask(self, name: str, seconds: float, **arguments: object) -> Any:
        """Requests are served in order. A caller that gives up does not disturb the next one."""
        exchange = asyncio.create_task(self._exchange(json.dumps([name, arguments]).encode(), seconds))
        exchange.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(exchange)

    async def _exchange(self, request: bytes, seconds: float) -> Any:
        async with self._turn:
            if self._idling:
                self._idling.cancel()
            process = await self._started()
            try:
                with process.request(request) as (_, inbox):
                    body = await asyncio.wait_for(inbox.get(), seconds)
            except TimeoutError:
                self.kill()
                raise StalledError(f"no answer came within {seconds:g} s") from None
            if body is None:
                raise WorkerError("the worker crashed, or ran out of memory")
            if self._idle_seconds:
                self._idling = asyncio.get_running_loop().call_later(self._idle_seconds, self.kill)
        ok, answer = json.loads(body)
        if not ok:
            raise WorkerError(answer)
        return answer

    async def _started(self) -> WorkerProcess:
        if not self._closed and (self._process is None or self._process.exit_code is not None):
            self.kill()
            name = f"the worker {self._module}"
            self._process = await WorkerProcess.start(self._module, self._settings, name=name, environment=_OFFLINE)
        if self._closed:  # It may have been closed while it started.
            self.kill()
            raise WorkerError("the worker was stopped")
        assert self._process
        return self._process

    def kill(self) -> None:
        self._killed = [process for process in self._killed if process.alive]
        if self._process:
            self._process.kill()
            self._killed.append(self._process)
            self._process = None

    async def close(self) -> None:
        self._closed = True
        if self._idling:
            self._idling.cancel()
        self.kill()
        with suppress(TimeoutError):
            async with asyncio.timeout(2), self._turn:
                for process in self._killed:
                    await process.wait()


def serve(handlers: Callable[..., object]) -> None:
    """The child's side. `handlers` is given the settings, and its methods are the requests."""
    daemon = DaemonConnection()
    served = handlers(**json.loads(daemon.settings))
    while True:
        id_, body = daemon.frames.get()
        name, arguments = json.loads(body)
        try:
            answer = json.dumps([True, getattr(served, name)(**arguments)])
        except Exception as error:
            answer = json.dumps([False, " ".join(str(error).split())[:300] or type(error).__name__])
        daemon.send(id_, answer.encode())
        daemon.flush()
