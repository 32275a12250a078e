"""The daemon's own copy of its log, so that it can be read however the daemon was started."""

import logging
import os
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

from appliance.core.config.home import Home

FILE_BYTES = 2 * 2**20


def _file(home: Home) -> Path:
    return home.logs / "daemon.log"


def handler(home: Home) -> logging.Handler:
    home.data.mkdir(mode=0o700, parents=True, exist_ok=True)
    home.logs.mkdir(mode=0o700, exist_ok=True)
    made = RotatingFileHandler(_file(home), maxBytes=FILE_BYTES, backupCount=1, encoding="utf-8", errors="replace")
    made.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    return made


def last_lines(home: Home, count: int) -> list[str]:
    lines: deque[str] = deque(maxlen=count)
    for file in (Path(f"{_file(home)}.1"), _file(home)):
        with suppress(FileNotFoundError):
            lines.extend(file.read_text(encoding="utf-8", errors="replace").splitlines())
    return list(lines)


def new_lines(home: Home) -> Iterator[str]:
    """For ever, and across the start of a new file."""
    file = _file(home)
    position = file.stat().st_size if file.exists() else 0
    while True:
        time.sleep(0.3)
        with suppress(FileNotFoundError), file.open("rb") as opened:
            position = position if position <= os.fstat(opened.fileno()).st_size else 0
            opened.seek(position)
            whole, end, _ = opened.read().rpartition(b"\n")
            position += len(whole + end)
            yield from whole.decode(errors="replace").splitlines()
