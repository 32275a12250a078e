"""Sharing a stage between tasks, and keeping its blocking work off the event loop."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from appliance.core.errors import StorageError

T = TypeVar("T")


async def in_thread(work: Callable[[], T], cancel: threading.Event | None = None) -> T:
    """Cancelling sets `cancel` and still waits, so that no turn ends while its work goes on.

    Each call has a thread of its own: commands run for minutes, and would starve a shared pool.
    """
    executor = ThreadPoolExecutor(1, "stage")
    future = asyncio.get_running_loop().run_in_executor(executor, work)
    executor.shutdown(wait=False)
    try:
        await asyncio.wait([future])
    except asyncio.CancelledError:
        if cancel:
            cancel.set()
        while not future.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([future])
        future.exception()
        raise
    try:
        return future.result()
    except OSError as error:
        where = "" if str(error.filename or "/proc/").startswith("/proc/") else f" at {error.filename}"
        raise StorageError(f"the disk refused{where}: {error.strerror}") from error


class StageLock:
    """Many together or one alone, in the order of asking."""

    def __init__(self) -> None:
        self._queue: list[tuple[bool, asyncio.Event]] = []

    @asynccontextmanager
    async def take(self, *, alone: bool) -> AsyncIterator[None]:
        ticket = (alone, asyncio.Event())
        self._queue.append(ticket)
        try:
            self._admit()
            await ticket[1].wait()
            yield
        finally:
            self._queue.remove(ticket)
            self._admit()

    def _admit(self) -> None:
        for position, (alone, admitted) in enumerate(self._queue):
            if not alone or position == 0:
                admitted.set()
            if alone:
                return


class FolderLocks:
    """Changes to folders take turns only where one folder lies in another."""

    def __init__(self) -> None:
        self._held: list[Path] = []
        self._changed = threading.Condition()

    @contextmanager
    def take(self, folders: Collection[Path]) -> Iterator[None]:
        def free() -> bool:
            return not any(a.is_relative_to(b) or b.is_relative_to(a) for a in folders for b in self._held)

        with self._changed:
            self._changed.wait_for(free)
            self._held += folders
        try:
            yield
        finally:
            with self._changed:
                for folder in folders:
                    self._held.remove(folder)
                self._changed.notify_all()


def holding(lock: threading.Lock, work: Callable[[], T]) -> Callable[[], T]:
    def locked() -> T:
        with lock:
            return work()

    return locked
