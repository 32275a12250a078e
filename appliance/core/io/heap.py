"""Giving memory that the daemon has freed back to the system."""

import asyncio
import ctypes

_PAUSE_SECONDS = 10


def trim() -> None:
    """glibc keeps the free pages that lie between used ones. musl has no such call, and needs none."""
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        malloc_trim(0)


async def keep_trimming() -> None:
    while True:
        await asyncio.sleep(_PAUSE_SECONDS)
        await asyncio.to_thread(trim)
