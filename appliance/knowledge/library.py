"""The daemon's documents: its collections, their one index, and search over them."""

import asyncio
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from appliance.core.async_tasks import cancel_all, supervised
from appliance.core.chat import Image, Model
from appliance.core.config.home import Home
from appliance.core.config.knowledge import CollectionConfig, FieldConfig
from appliance.core.config.schema import Config
from appliance.core.documents import Document, Reader
from appliance.core.errors import ApplianceError, ConflictError, NotFoundError, UsageError
from appliance.core.events import Log
from appliance.core.knowledge import (
    CorrectionRequest,
    FieldValue,
    Found,
    IndexStatus,
    Listed,
    QueryResult,
    SearchRequest,
)
from appliance.core.run import RunSummary
from appliance.documents.kinds import kind_by_name
from appliance.fields.querying import run_query
from appliance.knowledge import records
from appliance.knowledge.calendars import IndexedCalendars
from appliance.knowledge.collection import Collection
from appliance.knowledge.database import Database
from appliance.knowledge.embedding.embedder import Embedder
from appliance.knowledge.fields import records as field_records
from appliance.knowledge.fields.corrections import Correction, Corrections, read_value
from appliance.knowledge.fields.filler import Filler
from appliance.knowledge.fields.table import DIGEST_LENGTH, FieldTable, query_result
from appliance.knowledge.filters import passing
from appliance.knowledge.keywords import words
from appliance.knowledge.past_runs import catch_up, search_runs
from appliance.knowledge.search import Search
from appliance.knowledge.status import state_of, status_of
from appliance.tables.header import sql_name
from appliance.tables.numbers import parse_number

_SELECTION = {"path", "include", "exclude"}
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
        model: Callable[[str | None], Model],
    ) -> None:
        """`hidden` gives the patterns of what no run may read in a folder. While `busy`, embedding waits."""
        self._home, self._config, self._hidden = home, config, hidden
        self.reader = reader
        self.database = self._db = Database(home.index)
        self.embedder = Embedder(home, config.embedding, self._db, busy)
        self._search = Search(self._db, self.embedder)
        self._collections: dict[str, Collection] = {}
        self._filler = Filler(self._db, model, self._ready_for_fields)
        self._corrections = Corrections(home.corrections)
        self._chores: list[asyncio.Task[None]] = []
        self._changing = asyncio.Lock()

    @property
    def names(self) -> list[str]:
        return list(self._collections)

    def collection(self, name: str) -> Collection:
        return self._named([name])[0]

    def calendars(self, names: Sequence[str] | None) -> IndexedCalendars:
        return IndexedCalendars(self._db, lambda: self._named(names))

    async def start(self) -> None:
        if self._config.collections or self._home.index.exists():
            await self._db.write(records.keep_only, self._config.collections)
        for name, collection in self._config.collections.items():
            await self.add(name, collection)

    async def reconfigure(self, config: Config) -> None:
        for name in self._collections.keys() - config.collections.keys():
            await self.remove(name)
        for name, collection in config.collections.items():
            await self.add(name, collection)
        self._filler.retry()

    async def close(self) -> None:
        await cancel_all(self._chores)
        await asyncio.gather(self.embedder.close(), *(each.close() for each in self._collections.values()))
        self._db.close()

    async def add(self, name: str, wanted: CollectionConfig) -> None:
        async with self._changing:
            if not self._chores:
                if self.embedder.encoder:
                    await self.embedder.ready()
                chores = (self.embedder.catch_up(), supervised("filling the fields", self._filler.catch_up))
                self._chores = [asyncio.create_task(chore) for chore in chores]
            earlier = self._collections.get(name)
            if earlier and earlier.wanted.model_dump(include=_SELECTION) == wanted.model_dump(include=_SELECTION):
                earlier.wanted = wanted
            else:
                if earlier:
                    await earlier.close()
                collection = self._collection(name, wanted)
                await collection.start()
                self._collections[name] = collection
            self._filler.wanted.set()

    async def check(self, wanted: CollectionConfig) -> None:
        """Refuse a folder that is not there or is secret."""
        if problem := await self._collection("", wanted).first_look():
            raise UsageError(f"{wanted.path} cannot be indexed: {problem}")

    async def remove(self, name: str) -> None:
        async with self._changing:
            if collection := self._collections.pop(name, None):
                await collection.close()
                await self._db.write(records.keep_only, self.names)

    def rescan(self, names: Sequence[str] | None) -> None:
        for collection in self._named(names):
            collection.rescan()
        self.embedder.retry()
        self._filler.retry()

    async def settled(self, names: Sequence[str] | None, seconds: float) -> None:
        """Wait until nothing is left that can be done for these collections, but no longer than this."""
        until = asyncio.get_running_loop().time() + seconds
        while asyncio.get_running_loop().time() < until:
            states = {await state_of(each, self._db, self.embedder) for each in self._named(names)}
            if states <= {"current", "unavailable"}:
                return
            await asyncio.sleep(0.1 if "extracting" in states else 0.03)

    async def status(self, names: Sequence[str] | None = None) -> IndexStatus:
        embedder, unfilled = self.embedder, [self._filler.failures.get(each.name) for each in self._named(names)]
        return IndexStatus(
            embedder=embedder.encoder and embedder.encoder.name,
            device=embedder.device,
            embedded=embedder.embedded,
            notice=embedder.notice,
            failure=embedder.failure or "; ".join(filter(None, unfilled)) or None,
            collections=tuple(
                [await status_of(each, self._db, embedder, self._filler.pace) for each in self._named(names)]
            ),
        )

    async def search(self, request: SearchRequest) -> Found:
        collections = self._named(request.collections)
        if not collections:
            return Found(results=(), notice="no folder is indexed; add one with `appliance index add NAME DIR`")
        if not (request.query.strip() or request.is_filtered):
            return Found(results=())
        await asyncio.gather(*(collection.started_up() for collection in collections))
        everywhere = len(collections) == len(self._collections)
        files = await self._passing(request, collections) if request.is_filtered else None
        if files == []:
            return Found(results=(), notice="no indexed file has such a path or date")
        if files and not words(request.query):
            found = await self._search.beginnings(request, files)
        else:
            within = [each.id for each in collections]
            found = await self._search.find(request, within, everywhere, set(files) if files else None)
        notices = [found.notice, *(f"{each.name}: {each.problem}" for each in collections if each.problem)]
        if await self._db.read(records.busy):
            notices.append("indexing is not finished, so results may be missing")
        return found.model_copy(
            update={"notice": "; ".join(filter(None, notices)) or None, "passing": len(files or ())}
        )

    async def search_runs(self, log: Log, request: SearchRequest, may_see: Callable[[RunSummary], bool]) -> Found:
        if request.is_filtered or request.offset:
            raise UsageError("a search of runs takes no path, dates or page")
        return await search_runs(self._db, log, request, may_see)

    async def forget_deleted_runs(self, log: Log) -> None:
        await catch_up(self._db, log)

    def tables(self, collections: Sequence[str] | None) -> dict[str, Mapping[str, FieldConfig]]:
        return {each.name: each.wanted.fields for each in self._named(collections) if each.wanted.fields}

    async def query(self, sql: str, collections: Sequence[str] | None) -> QueryResult:
        every = self._with_fields(collections)
        mentioned = {sql_name(word) for word in re.findall(r"\w+|(?<=[\"`\[])[^\"`\]]+", sql)}
        named = [each for each in every if sql_name(each.name) in mentioned] or every
        await asyncio.gather(*(collection.started_up() for collection in named))
        unseen = [f"{each.name} may be out of date: {each.problem}" for each in named if each.problem]
        unseen += [f"{each.name} is being scanned, so documents may be missing" for each in named if each.scanning]
        tables = {each.name: await self.table(each.name) for each in named}
        rows = await asyncio.to_thread(lambda: {name: table.for_sql() for name, table in tables.items()})
        result = await asyncio.to_thread(query_result, tables, await run_query(self.reader, rows, sql))
        return result.model_copy(update={"notes": (*result.notes, *unseen)})

    async def table(self, name: str) -> FieldTable:
        collection = self.collection(name)
        wanted = collection.wanted
        files = await self._db.read(field_records.files, collection.id, wanted.fields)
        return await asyncio.to_thread(lambda: FieldTable(name, wanted, files, self._corrections.of(name)))

    async def listed(self, collections: Sequence[str]) -> list[Listed]:
        await asyncio.gather(*(collection.started_up() for collection in self._named(collections)))
        return [
            Listed(each.name, file.source, file.digest, file.day, file.state == "failed", file.state == "unread")
            for each in self._named(collections)
            for file in await self._db.read(field_records.files, each.id, {})
            if file.state != "unread" or (file.digest and kind_by_name(file.source) == "picture")
        ]

    async def values(self, collection: str, source: str | None = None) -> list[FieldValue]:
        """Of one document, or of all."""
        table = await self.table(self._with_fields([collection])[0].name)
        rows = [row for row in table.rows if source in (None, row.file.source)]
        if source is not None and not rows:
            raise NotFoundError(f"{source[:200]!r} is not a document of {collection}")
        return [value for row in rows for value in row.values.values()]

    async def correct(self, name: str, wanted: CorrectionRequest) -> list[FieldValue]:
        """Gives the document's values as they then are."""
        (collection,) = self._with_fields([name])
        if not (field := collection.wanted.fields.get(wanted.field)):
            known = ", ".join(collection.wanted.fields)
            raise NotFoundError(f"{name} has no field {wanted.field!r}; choose from {known}")
        await collection.started_up()
        files = await self._db.read(field_records.files, collection.id, {})
        if not (file := next((file for file in files if file.source == wanted.source), None)):
            raise NotFoundError(f"{wanted.source[:200]!r} is not in {name}; give its path as `index query` shows it")
        if file.state == "pending":
            raise ConflictError(f"{file.source} is being read; try again after `appliance index sync`")
        value = read_value(field.type, wanted.value or "")
        correction = Correction(
            collection=name,
            source=file.source,
            field=wanted.field,
            value="" if value is None else value,
            unit=number.unit if field.type == "number" and (number := parse_number(wanted.value or "")) else "",
            digest=(file.digest or "")[:DIGEST_LENGTH],
        )
        await asyncio.to_thread(self._corrections.put, correction, wanted.value is not None)
        return [value for value in await self.values(name) if value.source == file.source]

    async def open(self, source: str, collections: Sequence[str] | None) -> tuple[str, str, Document]:
        """`source` is a path, with or without its collection before it, or else the end of just one."""
        every, source = self._named(collections), source.removeprefix("./")
        paths = [(each, source) for each in every]
        paths += [(each, source[len(each.name) + 1 :]) for each in every if source.startswith(f"{each.name}/")]
        found = [(each, path) for each, path in paths if await self._db.read(records.path_of, each.id, path)]
        found = found or [
            (each, path) for each, end in paths for path in await self._db.read(records.named, each.id, end)
        ]
        if not found:
            raise NotFoundError(f"there is no indexed document {source[:200]!r}")
        if len(found) > 1:
            names = ", ".join(f"{each.name}/{path}" for each, path in found[:10])
            raise UsageError(f"several documents are named so: {names}")
        collection, path = found[0]
        return collection.name, path, (await collection.document(path))[0]

    async def files(self, most: int) -> list[tuple[str, str]]:
        """Of each collection, its name with the paths of its first files."""
        listed = [(each.name, await self._db.read(records.paths, each.id, most)) for each in self._named(None)]
        return [(name, path) for name, paths in listed for path in paths]

    async def unread(self, collection: str, most: int) -> list[str]:
        """The first of the files that are only counted."""
        return await self._db.read(records.paths, self.collection(collection).id, most, "unread")

    async def document(self, collection: str, source: str) -> tuple[Document, str]:
        return await self.collection(collection).document(source)

    async def pictures(self, collection: str, source: str) -> tuple[Image, ...]:
        return await self.collection(collection).pictures(source)

    async def text_now(self, collection: str, source: str) -> str | None:
        with suppress(ApplianceError):
            return (await self.document(collection, source))[0].text or None
        return None

    def _collection(self, name: str, wanted: CollectionConfig) -> Collection:
        home, encoder = self._home, self.embedder.encoder
        root = home.config / wanted.path.expanduser()
        selection = {
            "root": str(root),
            "include": wanted.include,
            "exclude": wanted.exclude,
            "secrets": list(self._hidden(root)),
            "homes": [str(home.config), str(home.data)],
        }
        chunking = encoder.chunking if encoder else _WITHOUT_EMBEDDER
        return Collection(name, wanted, selection, chunking, self._config.index, self._db, self.reader, self._changed)

    def _changed(self) -> None:
        self.embedder.wanted.set()
        self._filler.wanted.set()

    def _with_fields(self, names: Sequence[str] | None) -> list[Collection]:
        if collections := [each for each in self._named(names) if each.wanted.fields]:
            return collections
        name = names[0] if names else "NAME"
        raise UsageError(f"no fields are declared; add some under [collections.{name}.fields] in config.toml")

    async def _passing(self, request: SearchRequest, collections: Sequence[Collection]) -> list[int]:
        files, dates = list[field_records.File](), dict[int, str]()
        for collection in collections:
            files += await self._db.read(field_records.files, collection.id, {})
            dated = [name for name, field in collection.wanted.fields.items() if field.type == "date"]
            if dated and (request.since or request.until):
                rows = (await self.table(collection.name)).rows
                dates |= {row.file.id: str(day) for row in rows if (day := row.values[dated[0]].value)}
        return await asyncio.to_thread(passing, request, files, dates)

    async def _ready_for_fields(self) -> list[Collection] | None:
        """Embedding pauses while a local model works, so it goes first, as does reading."""
        collections = [each for each in self._named(None) if each.wanted.fields]
        for collection in self._named(None) if collections else ():
            files, chunks = await self._db.read(records.any_left, collection.id)
            if chunks and self.embedder.encoder and not self.embedder.failure:
                return None
            if files and collection in collections and not collection.problem:
                return None
        return collections

    def _named(self, names: Iterable[str] | None) -> list[Collection]:
        for name in names or ():
            if name not in self._collections:
                choice = f"choose from {', '.join(self.names)}" if self.names else "`appliance index add` makes one"
                raise NotFoundError(f"there is no collection {name!r}; {choice}")
        return [self._collections[name] for name in dict.fromkeys(self.names if names is None else names)]
