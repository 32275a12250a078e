"""The daemon's documents: its collections, their one index, and search over them."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from appliance.core.config.home import Home
from appliance.core.config.knowledge import CollectionConfig
from appliance.core.config.schema import Config
from appliance.core.documents import Reader
from appliance.core.errors import ApplianceError, NotFoundError, UsageError
from appliance.core.events import Log
from appliance.core.knowledge import CollectionStatus, Found, IndexStatus, SearchRequest
from appliance.core.run import RunSummary
from appliance.knowledge import records
from appliance.knowledge.collection import Collection
from appliance.knowledge.database import Database
from appliance.knowledge.embedding.embedder import Embedder
from appliance.knowledge.past_runs import catch_up, search_runs
from appliance.knowledge.search import Search

_SECRET_FILES = ("*.pem", "*.key", "*.p12", "*.pfx", "*.kdbx", "*.env", ".htpasswd", ".npmrc", ".kube/", ".docker/")
_WITHOUT_EMBEDDER = {"tokenizer": None, "window": 256}


class Library:
    """Implements `Documents`."""

    def __init__(
        self,
        home: Home,
        config: Config,
        reader: Reader,
        hidden: Callable[[Path], Sequence[str]],
        busy: Callable[[], bool],
    ) -> None:
        """`hidden` gives the patterns of what no run may read in a folder. While `busy`, embedding waits."""
        self._home, self._config, self._hidden = home, config, hidden
        self.reader = reader
        self._db = Database(home.index)
        self.embedder = Embedder(home, config.embedding, self._db, busy)
        self._search = Search(self._db, self.embedder)
        self._collections: dict[str, Collection] = {}
        self._embedding: asyncio.Task[None] | None = None
        self._changing = asyncio.Lock()

    @property
    def names(self) -> list[str]:
        return list(self._collections)

    async def start(self) -> None:
        if self._config.collections or self._home.index.exists():
            await self._db.write(records.keep_only, self._config.collections)
        for name, collection in self._config.collections.items():
            await self.add(name, collection)

    async def close(self) -> None:
        if self._embedding:
            self._embedding.cancel()
            await asyncio.wait([self._embedding])
        await asyncio.gather(self.embedder.close(), *(each.close() for each in self._collections.values()))
        self._db.close()

    async def add(self, name: str, wanted: CollectionConfig) -> None:
        encoder = self.embedder.encoder
        async with self._changing:
            if self._embedding is None:
                if encoder:
                    await self._db.write(records.adopt_embedder, encoder.name, encoder.fingerprint)
                self._embedding = asyncio.create_task(self.embedder.catch_up())
            if name in self._collections:
                await self._collections[name].close()
            collection = self._collection(name, wanted)
            await collection.start()
            self._collections[name] = collection

    async def check(self, wanted: CollectionConfig) -> None:
        """Refuse a folder that is not there or is secret."""
        problem = await self._collection("", wanted).first_look()
        if problem:
            raise UsageError(f"{wanted.path} cannot be indexed: {problem}")

    async def remove(self, name: str) -> None:
        async with self._changing:
            await self._named([name])[0].close()
            del self._collections[name]
            await self._db.write(records.keep_only, self.names)

    def rescan(self, names: Sequence[str] | None) -> None:
        for collection in self._named(names):
            collection.rescan()
        self.embedder.retry()

    async def settled(self, names: Sequence[str] | None, seconds: float) -> None:
        """Wait until nothing is left that can be done for these collections, but no longer than this."""
        until = asyncio.get_running_loop().time() + seconds
        while asyncio.get_running_loop().time() < until:
            if {await self._state(each) for each in self._named(names)} <= {"current", "unavailable"}:
                return
            await asyncio.sleep(0.03)

    async def status(self, names: Sequence[str] | None = None) -> IndexStatus:
        embedder = self.embedder
        return IndexStatus(
            embedder=embedder.encoder and embedder.encoder.name,
            device=embedder.device,
            embedded=embedder.embedded,
            notice=embedder.notice,
            failure=embedder.failure,
            collections=tuple([await self._status(collection) for collection in self._named(names)]),
        )

    async def search(self, request: SearchRequest) -> Found:
        collections = self._named(request.collections)
        if not collections:
            return Found(results=(), notice="no folder is indexed; add one with `appliance index add NAME DIR`")
        if not request.query.strip():
            return Found(results=())
        await asyncio.gather(*(collection.started_up() for collection in collections))
        everywhere = len(collections) == len(self._collections)
        found = await self._search.find(request, [each.id for each in collections], everywhere)
        notices = [found.notice, *(f"{each.name}: {each.problem}" for each in collections if each.problem)]
        if await self._db.read(records.busy):
            notices.append("indexing is not finished, so results may be missing")
        return found.model_copy(update={"notice": "; ".join(filter(None, notices)) or None})

    async def search_runs(self, log: Log, request: SearchRequest, may_see: Callable[[RunSummary], bool]) -> Found:
        return await search_runs(self._db, log, request, may_see)

    async def forget_deleted_runs(self, log: Log) -> None:
        await catch_up(self._db, log)

    async def files(self, most: int) -> list[tuple[str, str]]:
        """Of each collection, its name with the paths of its first files."""
        listed = [(each.name, await self._db.read(records.paths, each.id, most)) for each in self._named(None)]
        return [(name, path) for name, paths in listed for path in paths]

    async def text_now(self, collection: str, source: str) -> str | None:
        with suppress(ApplianceError):
            return (await self._named([collection])[0].document(source))[0].text or None
        return None

    def _collection(self, name: str, wanted: CollectionConfig) -> Collection:
        home, encoder = self._home, self.embedder.encoder
        root = home.config / wanted.path.expanduser()
        selection = {
            "root": str(root),
            "include": wanted.include,
            "exclude": wanted.exclude,
            "secrets": [*_SECRET_FILES, *self._hidden(root)],
            "homes": [str(home.config), str(home.data)],
        }
        chunking = encoder.chunking if encoder else _WITHOUT_EMBEDDER
        return Collection(
            name, selection, chunking, self._config.index, self._db, self.reader, self.embedder.wanted.set
        )

    def _named(self, names: Iterable[str] | None) -> list[Collection]:
        for name in names or ():
            if name not in self._collections:
                choice = f"choose from {', '.join(self.names)}" if self.names else "`appliance index add` makes one"
                raise NotFoundError(f"there is no collection {name!r}; {choice}")
        return [self._collections[name] for name in dict.fromkeys(self.names if names is None else names)]

    async def _state(self, collection: Collection) -> str:
        if collection.scanning:
            return "scanning"
        if collection.problem:
            return "unavailable"
        files, chunks = await self._db.read(records.left, collection.id)
        return "reading" if files else "embedding" if chunks and self.embedder.encoder else "current"

    async def _status(self, collection: Collection) -> CollectionStatus:
        # In this order, so that a state of "current" never comes with counts from before it was.
        state, tally = await self._state(collection), await self._db.read(records.tally, collection.id)
        times = [collection.pace.seconds_for(tally["files_left"])]
        if self.embedder.encoder:
            unread = tally["files_left"] * tally["chunks"] / max(1, tally["files"])
            times.append(self.embedder.pace.seconds_for(tally["chunks_left"] + unread))
        else:
            tally["chunks_left"] = 0
        unseen = "; ".join(f"{folder}: {cause}" for folder, cause in list(collection.unseen.items())[:10])
        return CollectionStatus(
            name=collection.name,
            path=str(collection.root),
            state=state,
            problem=(collection.problem or unseen).encode(errors="backslashreplace").decode() or None,
            watched=collection.watched,
            seconds_left=None if None in times else round(max(filter(None, times), default=0), 1),
            **tally,
        )
