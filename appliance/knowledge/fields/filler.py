"""The background work of giving every document its fields."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial

from appliance.core.chat import ChatRequest, Image, Model, Reply, whole_reply
from appliance.core.errors import ApplianceError
from appliance.fields.asking import NoFormError, find_fields, most_at_once
from appliance.fields.locating import Finding
from appliance.knowledge.collection import Collection
from appliance.knowledge.database import Database
from appliance.knowledge.fields import records
from appliance.knowledge.pace import Pace

_RETRY_SECONDS = 30
_MOST_FAILURES = 5
"""In a row. So one document that a server chokes on holds up no other, and a server that is down is left alone."""


async def _ask(model: Model, request: ChatRequest) -> Reply:
    return await whole_reply(model.generate(request))


class Filler:
    def __init__(
        self,
        db: Database,
        model: Callable[[str | None], Model],
        ready: Callable[[], Awaitable[Sequence[Collection] | None]],
    ) -> None:
        """`ready` gives the collections that declare fields, or None while indexing needs the machine."""
        self.failures: dict[str, str] = {}
        """Why some documents of each collection are left."""
        self.pace = Pace()
        self.wanted = asyncio.Event()
        """Set when there may be documents without their fields."""
        self._db, self._model, self._ready = db, model, ready
        self._failed: dict[str, float] = {}
        """When each digest last failed. It then goes last."""

    def retry(self) -> None:
        self.failures = {}
        self.wanted.set()

    async def catch_up(self) -> None:
        """Each document is committed, so after a restart the work goes on from there."""
        while True:
            self.wanted.clear()
            if (collections := await self._ready()) is None:
                await asyncio.sleep(0.2)
                continue
            problems = {each.name: problem for each in collections if (problem := await self._fill(each))}
            if not self.wanted.is_set():
                self.failures = problems
            with suppress(TimeoutError):
                await asyncio.wait_for(self.wanted.wait(), _RETRY_SECONDS if problems else None)

    async def _fill(self, collection: Collection) -> str | None:
        """Gives the reason if some documents are left."""
        fields, errors, in_a_row = collection.wanted.fields, list[ApplianceError](), 0
        waiting = await self._db.read(records.unfilled, collection.id, fields)
        waiting.sort(key=lambda digest: self._failed.get(digest, 0), reverse=True)
        try:
            while waiting and in_a_row < _MOST_FAILURES and collection.wanted.fields == fields:
                if collection.closed or await self._ready() is None:
                    self.wanted.set()
                    break
                model, began = self._model(collection.wanted.model), time.monotonic()
                count = most_at_once(await model.info())
                batch = [waiting.pop() for _ in waiting[-count:]]
                jobs = (self._one(model, collection, each, fields) for each in batch)
                failed = [*filter(None, await asyncio.gather(*jobs))]
                errors += failed
                in_a_row = in_a_row + len(failed) if len(failed) == len(batch) else 0
                self.pace.did(len(batch), time.monotonic() - began)
        except ApplianceError as error:
            errors.append(error)
        return f"the fields of {collection.name} are not all filled: {errors[-1]}" if errors else None

    async def _one(
        self, model: Model, collection: Collection, digest: str, fields: records.Fields
    ) -> ApplianceError | None:
        try:
            lacking, lines = await self._db.read(records.to_ask, digest, fields)
            questions = {name: records.question(field) for name, field in lacking.items()}
            found = dict.fromkeys(lacking, Finding())
            if lacking and lines:
                images: tuple[Image, ...] = ()
                if (info := await model.info()).vision:
                    images = await collection.pictures(await self._db.read(records.source_of, collection.id, digest))
                with suppress(NoFormError):
                    found = await find_fields(partial(_ask, model), info, questions, lines, images)
            await self._db.write(records.save, digest, fields, found)
        except ApplianceError as error:
            self._failed[digest] = time.monotonic()
            return error
        self._failed.pop(digest, None)
        return None
