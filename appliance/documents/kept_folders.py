"""Folders in which a job leaves what it loaded, so that the next query of a large table need not load it again."""

import asyncio
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from weakref import WeakValueDictionary

MOST_KEPT = 3


class KeptFolders:
    def __init__(self, parent: Path) -> None:
        self._parent = parent
        self._idle: dict[str, Path] = {}
        """The least recently used first."""
        self._busy: set[Path] = set()
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @asynccontextmanager
    async def use(self, key: str) -> AsyncIterator[Path]:
        """It is empty the first time, and after a use that raised, since that may have left half a file."""
        async with self._locks.setdefault(key, asyncio.Lock()):
            self._parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder = self._idle.pop(key, None) or Path(tempfile.mkdtemp(dir=self._parent))
            self._busy.add(folder)
            try:
                yield folder
                self._idle = dict([*self._idle.items(), (key, folder)][-MOST_KEPT:])
            finally:
                self._busy.remove(folder)
                await asyncio.to_thread(_remove, self._unwanted())

    def clear(self) -> None:
        self._idle = {}
        _remove(self._unwanted())

    def _unwanted(self) -> set[Path]:
        """Also what an earlier daemon left."""
        return set(self._parent.glob("*")) - self._busy - set(self._idle.values())


def _remove(folders: set[Path]) -> None:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
