"""The daemon's sockets, and its claim on a home."""

import errno
import fcntl
import json
import os
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import IO

from appliance.core.errors import ApplianceError, UsageError
from appliance.core.home import Home
from appliance.core.network import split_listen


@contextmanager
def claim(home: Home) -> Iterator[IO[str]]:
    """Hold the home against a second daemon. The kernel lets go for us, however we die."""
    home.data.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(home.daemon_file, "a+", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        # A client that is looking for the daemon holds this lock for an instant.
        for _ in range(10):
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                time.sleep(0.05)
        else:
            raise ApplianceError(f"a daemon is already running on {home.data}; `appliance status` shows it")
        file.truncate(0)
        try:
            yield file
        finally:
            file.truncate(0)


def announce(file: IO[str], listener: socket.socket) -> None:
    file.write(json.dumps({"url": url_of(listener), "pid": os.getpid()}))
    file.flush()


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextmanager
def listen(entries: Sequence[str]) -> Iterator[list[socket.socket]]:
    with ExitStack() as stack:
        yield [stack.enter_context(_bind(entry)) for entry in entries]


def _bind(entry: str) -> socket.socket:
    host, port = split_listen(entry)
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=1024
        )
    except OSError as error:
        causes = {
            errno.EADDRINUSE: "the port is already in use",
            errno.EADDRNOTAVAIL: "this machine has no such address",
        }
        cause = causes.get(error.errno or 0, os.strerror(error.errno or 0).lower())
        raise UsageError(f"cannot listen on {entry}: {cause}; change `server.listen` in config.toml") from None
    # Accepted connections inherit this. Without it each small reply waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
