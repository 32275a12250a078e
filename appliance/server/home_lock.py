"""A daemon's claim on its home."""

import fcntl
import json
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from appliance.core.config.home import Home
from appliance.core.errors import ApplianceError
from appliance.core.io import reserve


@contextmanager
def claim(home: Home) -> Iterator[IO[str]]:
    """Hold the home against a second daemon. The kernel lets go for us, however we die.

    On a full disk this also makes the room to start in, so that runs can then be discarded.
    """
    home.data.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(home.daemon_file, "a+", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        # A client that is looking for the daemon holds this lock for an instant.
        for _ in range(10):
            try:
                # A dead daemon's address must be gone before the lock says that what is here is live.
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                file.truncate(0)
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                time.sleep(0.05)
        else:
            raise ApplianceError(f"a daemon is already running on {home.data}; `appliance status` shows it")
        if reserve.release_if_full(home.data):
            shutil.rmtree(home.prompt_cache, ignore_errors=True)
        try:
            yield file
        finally:
            file.truncate(0)


def announce(file: IO[str], url: str | None) -> None:
    file.write(json.dumps({"url": url, "pid": os.getpid()}))
    file.flush()
