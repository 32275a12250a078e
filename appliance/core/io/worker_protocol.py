"""How the daemon talks to a worker process, from both ends.

Each line on the worker's standard input and output is a frame: a request's number, a space, and JSON. The number
stands outside the JSON, so that a frame which cannot be read fails only its own request. The first frame to a worker
holds its settings. A worker exits when its input closes, and what it prints goes to the daemon's log.
"""

import asyncio
import itertools
import os
import queue
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Self

from appliance.core.io.worker_log import WorkerLog

NO_REQUEST = 0
"""The number of a frame about the worker itself."""
_LONGEST_FRAME = 2**30

Inbox = asyncio.Queue[bytes | None]
"""The JSON of each answer to one request. None means that the worker has exited."""


def _encode(id_: int, body: bytes) -> bytes:
    return b"%d %b\n" % (id_, body)


def _decode(line: bytes) -> tuple[int, bytes]:
    id_, _, body = line.removesuffix(b"\n").partition(b" ")
    return int(id_), body


class WorkerProcess:
    """The daemon's end."""

    def __init__(
        self, process: asyncio.subprocess.Process, log: WorkerLog, on_status: Callable[[bytes | None], None] | None
    ) -> None:
        assert process.stdin and process.stdout
        self._process = process
        self._input = process.stdin
        self._log = log
        self._on_status = on_status
        self._ids = itertools.count(1)
        self._inboxes: dict[int, Inbox] = {}
        self._listener = asyncio.create_task(self._listen(process.stdout))
        self._listener.add_done_callback(lambda _: log.close())

    @classmethod
    async def start(
        cls,
        module: str,
        settings: bytes,
        *,
        name: str,
        environment: Mapping[str, str],
        on_status: Callable[[bytes | None], None] | None = None,
    ) -> Self:
        """Run a module as a worker. `on_status` is given the frames that belong to no request, and None at the exit."""
        reading, writing = os.pipe()
        log = WorkerLog(name, reading)
        try:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", module),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                # Not asyncio's pipe: it would put off the exit for as long as any child of the worker kept it open.
                stderr=writing,
                limit=_LONGEST_FRAME,
                # The daemon may have been started inside a workspace, whose files must never be imported.
                cwd="/",
                env={**os.environ, **environment},
                # The terminal's Ctrl-C is for the daemon, which then stops its workers in good order.
                start_new_session=True,
            )
        except BaseException:
            log.close()
            raise
        finally:
            os.close(writing)
        worker = cls(process, log, on_status)
        worker.send(NO_REQUEST, settings)
        return worker

    @property
    def alive(self) -> bool:
        return not self._listener.done()

    @property
    def exit_code(self) -> int | None:
        """Negative for a signal, and None until the exit."""
        return self._process.returncode

    @property
    def last_printed(self) -> str:
        """The lines that came just before its exit, which may say why it crashed."""
        return self._log.last_words

    @contextmanager
    def request(self, body: bytes) -> Iterator[tuple[int, Inbox]]:
        """Send a request, and give its number and its inbox. Answers that come after the block are dropped."""
        id_ = next(self._ids)
        inbox: Inbox = asyncio.Queue()
        if not self.alive:
            inbox.put_nowait(None)
        self._inboxes[id_] = inbox
        try:
            self.send(id_, body)
            yield id_, inbox
        finally:
            del self._inboxes[id_]

    def send(self, id_: int, body: bytes) -> None:
        if not self._input.is_closing():
            self._input.write(_encode(id_, body))

    def kill(self) -> None:
        # Not Process.kill(), which may reap the child behind the event loop's back and lose its exit status.
        if self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self._process.pid, signal.SIGKILL)

    async def wait(self, seconds: float | None = None) -> None:
        """Return when the worker has exited, or the time is up."""
        await asyncio.wait([self._listener], timeout=seconds)

    async def _listen(self, output: asyncio.StreamReader) -> None:
        try:
            while (line := await output.readline()).endswith(b"\n"):
                id_, body = _decode(line)
                if id_ in self._inboxes:
                    self._inboxes[id_].put_nowait(body)
                elif id_ == NO_REQUEST and self._on_status:
                    self._on_status(body)
        except ValueError:  # The line is too long, or is not a frame.
            self.kill()
        finally:
            self._input.close()
        await self._process.wait()
        self._log.close()
        if self._on_status:
            self._on_status(None)
        for inbox in self._inboxes.values():
            inbox.put_nowait(None)


class DaemonConnection:
    """The worker's end. Making it takes over standard input and output, and waits for the settings."""

    def __init__(self) -> None:
        self._output = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)  # Whatever a library prints must not land among the frames.
        self.frames: queue.SimpleQueue[tuple[int, bytes]] = queue.SimpleQueue()
        """What the daemon has sent: each request's number and its JSON."""
        threading.Thread(target=self._read_until_orphaned, daemon=True).start()
        _, self.settings = self.frames.get()

    def send(self, id_: int, body: bytes) -> None:
        """The frame may wait in a buffer until `flush`."""
        self._output.write(_encode(id_, body))

    def flush(self) -> None:
        self._output.flush()

    def _read_until_orphaned(self) -> None:
        # Not sys.stdin: Python aborts at exit if another thread is still reading that.
        with open(0, "rb", closefd=False) as lines:
            for line in lines:
                if line.endswith(b"\n"):
                    self.frames.put(_decode(line))
        # The pipe closes however the daemon ends, and this thread runs even while the main one is busy.
        os._exit(0)
