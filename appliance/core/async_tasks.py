"""Two guarantees that asyncio does not give: a step that outlasts cancellation, and a chore that outlasts a failure."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

log = logging.getLogger(__name__)
T = TypeVar("T")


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


async def supervised(name: str, chore: Callable[[], Awaitable[None]], pause: float = 10) -> None:
    """Run a chore until it returns. Whenever it raises, log the cause and start it again after `pause` seconds."""
    while True:
        try:
            return await chore()
        except Exception:
            log.exception("%s failed, and starts again in %g seconds", name, pause)
        await asyncio.sleep(pause)
