"""What was read, kept on disk by the digest of the file's content. Anything here can be made again."""

import os
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

MOST_BYTES = 2**30
KEPT_DAYS = 30


class Cache:
    """Its methods block. A cache that cannot be read or written only makes reading slower."""

    def __init__(self, folder: Path, most_bytes: int = MOST_BYTES) -> None:
        self._folder, self._most_bytes = folder, most_bytes
        self._written = 0
        self._pruning = threading.Lock()

    def get(self, key: str) -> bytes | None:
        with suppress(OSError):
            content = (self._folder / key).read_bytes()
            os.utime(self._folder / key)
            return content
        return None

    def put(self, key: str, content: bytes) -> None:
        with suppress(OSError):
            self._folder.mkdir(mode=0o700, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as draft:
                draft.write(content)
            os.replace(draft.name, self._folder / key)
        self._written += len(content)
        if self._written > self._most_bytes / 10:
            self.prune()

    def prune(self) -> None:
        """Drop what has not been used for a month, and then the least recently used beyond the limit."""
        self._written = 0
        with self._pruning, suppress(OSError), os.scandir(self._folder) as entries:
            files = [(entry.stat().st_mtime, entry.stat().st_size, entry.path) for entry in entries]
            total = 0
            for used, size, path in sorted(files, reverse=True):
                total += size
                if total > self._most_bytes or used < time.time() - KEPT_DAYS * 86_400:
                    os.unlink(path)
