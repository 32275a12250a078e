"""What asyncio lacks: stopping tasks, a step that outlasts that, a few jobs at a time, and a chore that restarts."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from typing import Any, TypeVar

log = logging.getLogger(__name__)
T = TypeVar("T")


async def cancel_all(tasks: Collection[asyncio.Future[Any]]) -> None:
    """Returns once they have ended, however they did."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def uninterrupted(step: Awaitable[T]) -> T:
    """Finish a step even if the caller is cancelled meanwhile, so that the files, the log and the state agree."""
    task = asyncio.ensure_future(step)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        while not task.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([task])
        raise


async def side_by_side(jobs: Collection[Callable[[], Awaitable[T]]], most: int) -> list[T]:
    """The first to raise stops the rest."""
    results: dict[int, T] = {}
    waiting = enumerate(jobs)

    async def work() -> None:
        for at, job in waiting:
            results[at] = await job()

    workers = [asyncio.create_task(work()) for _ in range(min(most, len(jobs)))]
    try:
        await asyncio.gather(*workers)
    finally:
        await cancel_all(workers)
    return [results[at] for at in range(len(jobs))]


async def supervised(name: str, chore: Callable[[], Awaitable[None]], pause: float = 10) -> None:
    """Run a chore until it returns. Whenever it raises, log the cause and start it again after `pause` seconds."""
    while True:
        try:
            return await chore()
        except Exception:
            log.exception("%s failed, and starts again in %g seconds", name, pause)
        await asyncio.sleep(pause)
