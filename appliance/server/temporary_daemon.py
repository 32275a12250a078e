"""The life of a daemon that a command started for the duration: until no command and no run needs it."""

import asyncio
import fcntl
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import IO


async def until_unneeded(users: IO[str], is_working: Callable[[], bool]) -> None:
    """Returns holding `users` exclusively, so that a command that comes now waits and starts its own daemon."""
    # The command that started us closes our input when it is done, or dies.
    starter_left = asyncio.Event()
    asyncio.get_running_loop().add_reader(sys.stdin, starter_left.set)
    await starter_left.wait()
    asyncio.get_running_loop().remove_reader(sys.stdin)
    told = False
    while True:
        if not is_working():
            with suppress(BlockingIOError):
                fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return
        if not told:
            with suppress(BrokenPipeError):
                os.write(sys.stdout.fileno(), b"staying\n")
            told = True
        await asyncio.sleep(0.2)
