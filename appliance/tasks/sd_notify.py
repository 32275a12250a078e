"""Telling systemd that the daemon is ready, alive or stopping."""

import asyncio
import os
import socket
from contextlib import suppress


class Supervisor:
    def __init__(self) -> None:
        # Taken out of the environment, so that no worker and no hook speaks for the daemon.
        self._address = os.environ.pop("NOTIFY_SOCKET", None)
        self._watchdog = int(os.environ.pop("WATCHDOG_USEC", 0)) / 1e6

    def tell(self, message: str) -> None:
        if self._address:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line, suppress(OSError):
                line.sendto(message.encode(), "\0" + self._address[1:] if self._address[0] == "@" else self._address)

    async def reassure(self) -> None:
        """From the event loop, so that it stops if the loop does."""
        while self._watchdog:
            self.tell("WATCHDOG=1")
            await asyncio.sleep(self._watchdog / 4)
