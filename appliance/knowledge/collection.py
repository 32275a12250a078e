"""Keeping the index level with one folder. The folder is the truth, unless it cannot be seen."""

import asyncio
import time
from base64 import b64encode
from collections.abc import Callable, Mapping
from contextlib import aclosing, suppress
from pathlib import Path
from posixpath import dirname, relpath
from typing import Any

from appliance.core.async_tasks import cancel_all
from appliance.core.chat import Image
from appliance.core.config.knowledge import CollectionConfig, IndexConfig
from appliance.core.documents import Document, Reader
from appliance.core.errors import ApplianceError, NotFoundError, UsageError
from appliance.core.io.watching import WatchError, watch
from appliance.documents.kinds import kind_by_name
from appliance.knowledge import records
from appliance.knowledge.database import Database
from appliance.knowledge.pace import Pace
from appliance.knowledge.reading.contents import Contents, ContentSource
from appliance.knowledge.reading.walking import IGNORE_FILES
from appliance.knowledge.shelves import is_textless_photo
from appliance.knowledge.worker import StalledError, Worker, WorkerError

MOST_FILES = 2_000_000
_MOST_NOTICED = 5000
_FILES_BETWEEN_SCANS = 20
_RETRY_SECONDS = 10
_PATIENCE_SECONDS = 3
_READER_IDLE_SECONDS = 60
_WATCHED_RESCAN_SECONDS = 6 * 3600


class Collection:
    def __init__(
        self,
        name: str,
        wanted: CollectionConfig,
        selection: Mapping[str, Any],
        chunking: Mapping[str, Any],
        config: IndexConfig,
        db: Database,
        reader: Reader,
        changed: Callable[[], None],
    ) -> None:
        self.name, self.root = name, Path(selection["root"])
        self.wanted = wanted
        self.id, self.closed = 0, False
        self.scanning, self.watched = True, False
        self.problem: str | None = None
        """Why the folder cannot be seen."""
        self.unseen: dict[str, str] = {}
        """The folders in it that cannot, each with the cause."""
        self.pace = Pace()
        self._config, self._db, self._changed, self._picture = config, db, changed, reader.picture
        limits = {"file_mb": config.file_mb, "memory_mb": config.memory_mb}
        settings = {"selection": selection, "chunking": chunking, **limits}
        self._reader = Worker("appliance.knowledge.reading.reader", settings, _READER_IDLE_SECONDS)
        # A citation is checked while a person waits, so not behind a long document.
        self._checker = Worker("appliance.knowledge.reading.reader", settings, _READER_IDLE_SECONDS)
        self._indexing = ContentSource(self._reader, reader, config)
        self._checking = ContentSource(self._checker, reader, config)
        self._scans: dict[int, int] = {}
        """How far OCR has come in each file that it has not finished."""
        self._homes: list[str] = selection["homes"]
        self._watching: asyncio.Task[None] | None = None
        self._place: dict[str, Any] = {}
        self._due: set[str] | None = None
        """The paths to look at next. None is all of them."""
        self._woken = asyncio.Event()
        self._caught_up, self._patient_until = asyncio.Event(), asyncio.get_running_loop().time() + _PATIENCE_SECONDS
        self._tasks: list[asyncio.Task[None]] = []

    async def start(self) -> None:
        self.id, self._place = await self._db.write(records.enrol, self.name, str(self.root))
        self._tasks = [asyncio.create_task(work) for work in (self._follow(), self._rescan_often())]

    async def close(self) -> None:
        self.closed = True
        await cancel_all([*self._tasks, *filter(None, [self._watching])])
        await asyncio.gather(self._reader.close(), self._checker.close())

    async def first_look(self) -> str | None:
        """Why the folder cannot be indexed, if it cannot."""
        try:
            await self._reader.ask("begin", self._config.hung_seconds, only=[])
        except WorkerError as error:
            return str(error)
        finally:
            await self.close()
        return None

    async def started_up(self) -> None:
        """A daemon started for one search gets a moment to catch up with what changed while it was down."""
        with suppress(TimeoutError):
            async with asyncio.timeout_at(self._patient_until):
                await self._caught_up.wait()

    def rescan(self) -> None:
        self._due, self.scanning = None, True
        self._woken.set()

    async def document(self, source: str) -> tuple[Document, str]:
        """An indexed file as it is now, and the digest of its content. Raises `ApplianceError`."""
        return await self._checking.document(await self._reachable(source))

    async def content(self, source: str) -> bytes:
        """Likewise its bytes, also for a photo in which there is no text."""
        is_photo = await self._db.read(is_textless_photo, self.id, source)
        self._check_reach()
        return await self._checking.content(source if is_photo else await self._reachable(source))

    async def pictures(self, source: str) -> tuple[Image, ...]:
        """A photo as a model that sees takes it. Nothing for any other file."""
        is_photo = kind_by_name(source) == "picture"
        return (Image.of("image/jpeg", await self._picture(await self.content(source))),) if is_photo else ()

    async def add(self, folder: str, name: str, content: bytes) -> str:
        """Gives the new file's path."""
        self._check_reach()
        file = {"folder": folder, "file_name": name, "content": b64encode(content).decode()}
        try:
            path: str = await self._checker.ask("add", self._config.file_seconds, **file)
        except WorkerError as error:
            raise UsageError(f"nothing was added to {self.name}: {error}") from None
        self._notice([path])
        self._woken.set()
        return path

    async def _reachable(self, source: str) -> str:
        path = await self._db.read(records.path_of, self.id, source)
        if path is None:
            raise NotFoundError(f"{source[:200]!r} is not indexed in {self.name}")
        self._check_reach()
        return path

    def _check_reach(self) -> None:
        if self.problem or self._checker.stuck:
            raise WorkerError(self.problem or f"{self.root} does not answer; its mount may be hung")

    async def _follow(self) -> None:
        while True:
            self._woken.clear()
            try:
                if self._due != set():
                    only, self._due = self._due, set()
                    await self._scan(None if only is None else sorted(only))
                    self.scanning = self._due is None
                if not await self._read_some():
                    await self._db.write(records.sweep, self.id)
                    self._caught_up.set()
                    await self._woken.wait()
            except ApplianceError as error:
                self.problem, self.scanning, self._due = str(error), False, None
                self._caught_up.set()
                await self._stop_watching()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._woken.wait(), min(_RETRY_SECONDS, self._config.rescan_seconds))

    async def _scan(self, only: list[str] | None) -> None:
        try:
            place, listed, ending = await self._list(only)
            hollow = await self._reader.ask("hollow", self._config.hung_seconds, folders=self._place.get("mounts", []))
        except StalledError:
            raise WorkerError(f"{self.root} does not answer; its mount may be hung") from None
        except WorkerError as error:
            raise WorkerError(f"{self.root} cannot be listed: {error}") from None
        moved = place["identity"] != self._place.get("identity", place["identity"])
        if moved and place["empty"]:
            raise WorkerError(f"{self.root} is empty, and is not the folder that was indexed; is its disk mounted?")
        unmounted = [folder for folder in hollow if folder not in ending["mounts"]]
        unseen = ending["unlisted"] | dict.fromkeys(unmounted, "its disk is not mounted")
        earlier = [] if only is None else self._place.get("mounts", [])
        self._place = place | {"mounts": sorted({*earlier, *ending["mounts"], *unmounted})}
        await self._db.write(records.reconcile, self.id, listed, only, unseen, self._place)
        self.problem, self.unseen = None, (self.unseen if only else {}) | unseen
        if moved:
            await self._stop_watching()
        self._watching = self._watching or asyncio.create_task(self._watch())

    async def _list(self, only: list[str] | None) -> tuple[dict[str, Any], dict[str, str], dict[str, Any]]:
        if self._reader.stuck:
            await asyncio.sleep(0.5)
        if self._reader.stuck:
            raise StalledError
        place, listed = await self._reader.ask("begin", self._config.hung_seconds, only=only), dict[str, str]()
        while len(listed) <= MOST_FILES:
            batch = await self._reader.ask("more", self._config.hung_seconds)
            listed.update(batch["files"])
            if "mounts" in batch:
                return place, listed, batch
        raise WorkerError(f"it holds over {MOST_FILES:,} files; index a part of it, or exclude some")

    async def _read_some(self) -> bool:
        ids = {path: id_ for id_, path in await self._db.read(records.pending, self.id, _FILES_BETWEEN_SCANS)}
        began = time.monotonic()
        async for path, contents in self._indexing.read(list(ids)):
            if contents.fetch_failed:
                # If it is the folder that has gone, this raises, and the file keeps what the index has of it.
                await self._scan([path])
                if (ids[path], path) not in await self._db.read(records.pending, self.id, 2 * _FILES_BETWEEN_SCANS):
                    continue
            await self._db.write(records.store, ids[path], contents, self._goes_on(ids[path], contents))
            self.pace.did(1, time.monotonic() - began)
            began = time.monotonic()
            self._changed()
        return bool(ids)

    def _goes_on(self, file: int, contents: Contents) -> bool:
        """Whether OCR has more to do in the file. It gets no further if its cache cannot be written."""
        before = self._scans.pop(file, 0)
        if contents.scans_so_far is None or contents.scans_so_far == before:
            return False
        self._scans[file] = contents.scans_so_far
        return True

    async def _watch(self) -> None:
        pause = 1.0
        while True:
            with suppress(WatchError):
                # The index may lie in the folder, and writing it must not count as a change.
                async with aclosing(watch([str(self.root)], skipped=self._homes)) as changes:
                    async for paths in changes:
                        self.watched, pause = not self._place["network"], 1.0
                        self._notice([relpath(path, self.root) for path in paths])
                        self._woken.set()
            self.watched = False
            await asyncio.sleep(pause)
            pause = min(2 * pause, _WATCHED_RESCAN_SECONDS)

    async def _stop_watching(self) -> None:
        if self._watching:
            self._watching.cancel()
            await asyncio.wait([self._watching])
        self._watching, self.watched = None, False

    def _notice(self, paths: list[str]) -> None:
        affected = {dirname(path) if path.rpartition("/")[2] in IGNORE_FILES else path for path in paths}
        if self._due is None or {"", "."} & affected or len(self._due) + len(affected) > _MOST_NOTICED:
            self._due = None
        else:
            self._due |= affected

    async def _rescan_often(self) -> None:
        """Other machines' edits to a network mount raise no event, and a watch can lose some when they flood in."""
        since = time.monotonic()
        while True:
            await asyncio.sleep(self._config.rescan_seconds)
            if not self.watched or self.unseen or time.monotonic() - since > _WATCHED_RESCAN_SECONDS:
                since, self._due = time.monotonic(), None
            elif self._due is not None:
                self._due.add("/")  # No file has this path, so only the folder itself is looked at.
            self._woken.set()
