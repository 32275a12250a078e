"""One process that watches the folders of every trigger, and wakes those whose folder has changed."""

import asyncio
import json
import logging
from collections.abc import Collection

from appliance.core.io.worker_protocol import WorkerProcess

log = logging.getLogger(__name__)

_GATHER_SECONDS = 0.2
_RETRY_SECONDS = 60


class FolderWatch:
    def __init__(self) -> None:
        self._wanted: dict[asyncio.Event, frozenset[tuple[str, int]]] = {}
        self._outdated = asyncio.Event()

    def want(self, woken: asyncio.Event, folders: Collection[tuple[str, int]]) -> None:
        """Each folder comes with its device, so that it is watched anew when a drive is mounted there."""
        before = self._folders()
        self._wanted[woken] = frozenset(folders)
        if not folders:
            del self._wanted[woken]
        if self._folders() != before:
            self._outdated.set()

    async def keep_watching(self) -> None:
        while True:
            await self._outdated.wait()
            await asyncio.sleep(_GATHER_SECONDS)
            self._outdated.clear()
            if folders := sorted({path for path, _ in self._folders()}):
                await self._watch(folders)

    def _folders(self) -> set[tuple[str, int]]:
        return {folder for folders in self._wanted.values() for folder in folders}

    async def _watch(self, folders: list[str]) -> None:
        """Until other folders are wanted, or the process has ended."""
        settings, name = json.dumps(folders).encode(), "the watcher of triggers"
        worker = await WorkerProcess.start(
            "appliance.tasks.watcher", settings, name=name, environment={}, on_status=self._wake
        )
        waits = [asyncio.create_task(self._outdated.wait()), asyncio.create_task(worker.wait())]
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            if worker.exit_code:
                log.warning("%s failed, so folders are looked at once a minute: %s", name, worker.last_printed)
                await asyncio.wait(waits[:1], timeout=_RETRY_SECONDS)
            self._outdated.set()
        finally:
            for wait in waits:
                wait.cancel()
            worker.kill()
            await worker.wait(2)

    def _wake(self, body: bytes | None) -> None:
        changed = None if body is None else set(json.loads(body))
        for woken, folders in self._wanted.items():
            if changed is None or any(path in changed for path, _ in folders):
                woken.set()

    @property
    def triggers(self) -> int:
        return len(self._wanted)
