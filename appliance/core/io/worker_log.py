"""Copies a worker's standard error into the daemon's log, within limits, so that a noisy library cannot fill it."""

import asyncio
import logging
import os
import time
from collections import deque

log = logging.getLogger(__name__)

LONGEST_LINE = 1000
LINES_A_MINUTE = 200
_LAST_LINES = 20
_LINES_OF_A_CRASH = 4
_CRASH_SECONDS = 2
_PIPE_BYTES = 2**20
"""The most that a pipe can hold, so one read empties it."""


class WorkerLog:
    def __init__(self, name: str, pipe: int) -> None:
        """Read the pipe on the running event loop, until `close`."""
        self._name = name
        self._pipe = pipe
        self._unfinished = b""
        self._minute_began = time.monotonic()
        self._logged = 0
        self._held: deque[str] = deque(maxlen=_LAST_LINES)
        """The latest of the lines over the limit. They are logged later, since they may say why the worker died."""
        self._dropped = 0
        self._latest: deque[tuple[float, str]] = deque(maxlen=_LINES_OF_A_CRASH)
        self._closed_at = 0.0
        self._loop = asyncio.get_running_loop()
        os.set_blocking(pipe, False)
        self._loop.add_reader(pipe, self._read)

    @property
    def last_words(self) -> str:
        """What the worker printed just before its exit. Empty until then."""
        return " / ".join(text.strip()[:200] for at, text in self._latest if 0 <= self._closed_at - at < _CRASH_SECONDS)

    def close(self) -> None:
        if self._closed_at:
            return
        self._read()
        self._loop.remove_reader(self._pipe)
        os.close(self._pipe)
        self._add(self._unfinished)
        self._closed_at = time.monotonic()
        self._log_held()

    def _read(self) -> None:
        try:
            chunk = os.read(self._pipe, _PIPE_BYTES)
        except BlockingIOError:
            return
        if not chunk:
            self._loop.remove_reader(self._pipe)
        *lines, rest = (self._unfinished + chunk).split(b"\n")
        self._unfinished = rest[:LONGEST_LINE]
        for line in lines:
            self._add(line)

    def _add(self, line: bytes) -> None:
        text = line[:LONGEST_LINE].decode(errors="replace").rstrip()
        if not text:
            return
        self._latest.append((time.monotonic(), text))
        if time.monotonic() - self._minute_began > 60:
            self._log_held()
            self._minute_began, self._logged = time.monotonic(), 0
        if self._logged < LINES_A_MINUTE:
            self._logged += 1
            log.warning("%s: %s", self._name, text)
            return
        if len(self._held) == _LAST_LINES:
            self._dropped += 1
        self._held.append(text)

    def _log_held(self) -> None:
        if self._dropped:
            log.warning("%s: (%d lines are left out)", self._name, self._dropped)
            self._dropped = 0
        while self._held:
            log.warning("%s: %s", self._name, self._held.popleft())
