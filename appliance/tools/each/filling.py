"""Putting the same questions to many files. What a model has answered about some content, it is not asked again."""

import asyncio
import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import asdict
from functools import partial
from typing import Protocol

from appliance.core.async_tasks import side_by_side
from appliance.core.chat import ChatRequest, ModelInfo, Reply
from appliance.core.errors import ApplianceError, StorageError
from appliance.core.value import JsonObject
from appliance.documents import kinds
from appliance.documents.cache import Cache
from appliance.fields.asking import NoFormError, Question, find_fields, question_key, room_for
from appliance.fields.locating import Finding, lines_of
from appliance.tools.batches import batches
from appliance.tools.each.files import Content, File, Place

_BATCH_FILES = 24
_BATCHES_AT_ONCE = 3
"""So the next files are being read while the model answers about these."""
_MOST_FAILURES = 5
"""In a row. So one document that a server chokes on holds up no other, and a server that is down is left alone."""


class SideCalls(Protocol):
    """A run's model, for requests outside its conversation."""

    @property
    def identity(self) -> str:
        """It changes whenever another model would answer."""

    async def info(self) -> ModelInfo: ...

    def turn(self, info: ModelInfo, subject: str) -> AbstractAsyncContextManager[None]:
        """Wait until the model has room, and no other run is asking about the same subject."""

    async def ask(self, purpose: str, request: ChatRequest) -> Reply:
        """Logged, and counted against the run's limits."""

    async def progress(self, label: str, done: int, total: int) -> None: ...


class Filling:
    def __init__(self, calls: SideCalls, cache: Cache, place: Place, questions: Mapping[str, Question]) -> None:
        self._calls, self._cache, self._place, self._questions = calls, cache, place, questions
        self._identity = f"findings {kinds.VERSION} {calls.identity}"
        self._keys = {name: question_key(name, question) for name, question in questions.items()}
        self._failures: list[ApplianceError] = []
        self._done = self._total = 0

    async def fill(self, files: Sequence[File]) -> None:
        """Gives each file its findings, or else a problem."""
        await asyncio.to_thread(self._recall, *(file for file in files if file.digest and not file.problem))
        waiting = [file for file in files if self._lacks(file) and not file.problem]
        originals = {file.digest or file.path: file for file in reversed(waiting)}
        chosen = [file for file in waiting if originals[file.digest or file.path] is file]
        copies = [(file, originals[file.digest]) for file in waiting if originals[file.digest or file.path] is not file]
        if chosen:
            self._total, info = len(chosen), await self._calls.info()
            await self._calls.progress("ask_each", 0, self._total)
            groups = batches(chosen, lambda file: file.size or 0, _BATCH_FILES)
            await side_by_side([partial(self._batch, info, group) for group in groups], _BATCHES_AT_ONCE)
        for copy, original in copies:
            copy.findings, copy.problem = original.findings, original.problem

    async def _batch(self, info: ModelInfo, files: Sequence[File]) -> None:
        contents = [stop] * len(files) if (stop := self._stopped) else await self._place.read(files, info.vision)
        jobs = [partial(self._one, info, file, content) for file, content in zip(files, contents, strict=True)]
        await side_by_side(jobs, len(jobs))

    async def _one(self, info: ModelInfo, file: File, content: Content | str) -> None:
        if isinstance(content, str):
            file.problem = content
        elif not (content.document.text.strip() or content.images):
            file.problem = "no text"
        else:
            file.digest, file.findings = content.digest, {}
            async with self._calls.turn(info, self._entry(file)):
                await asyncio.to_thread(self._recall, file)
                if self._lacks(file):
                    file.problem = self._stopped or await self._ask(info, file, content)
        self._done += 1
        await self._calls.progress("ask_each", self._done, self._total)

    async def _ask(self, info: ModelInfo, file: File, content: Content) -> str:
        """Gives the file's problem, if it has one."""
        lacking = {name: each for name, each in self._questions.items() if name not in file.findings}
        ask = partial(self._calls.ask, f"ask_each {file.path}")
        try:
            lines = await asyncio.to_thread(list, lines_of(content.document.text))
            file.findings |= await find_fields(ask, info, lacking, lines, content.images)
        except StorageError:
            raise
        except ApplianceError as error:
            self._failures += [] if isinstance(error, NoFormError) else [error]
            return f"no answer: {error}"
        self._failures.clear()
        is_cut = sum(len(line.text) + 1 for line in lines) > room_for(info)
        left_out = [*content.document.left_out, *["it is long, so its ends and matching lines were shown"] * is_cut]
        in_part = f"read only in part: {'; '.join(left_out)}" if left_out else ""
        await asyncio.to_thread(self._keep, file, in_part)
        return in_part

    @property
    def _stopped(self) -> str:
        return f"not asked: {self._failures[-1]}" if len(self._failures) >= _MOST_FAILURES else ""

    def _lacks(self, file: File) -> bool:
        return len(file.findings) < len(self._questions)

    def _entry(self, file: File) -> str:
        return hashlib.sha256(f"{self._identity} {file.digest}".encode()).hexdigest()

    def _recall(self, *files: File) -> None:
        for file in files:
            kept = self._kept(file)
            file.findings = {name: Finding(**kept[key]) for name, key in self._keys.items() if key in kept}
            if not self._lacks(file):
                file.problem = kept["remark"]

    def _keep(self, file: File, remark: str) -> None:
        findings = {self._keys[name]: asdict(found) for name, found in file.findings.items()}
        self._cache.put(self._entry(file), json.dumps(self._kept(file) | findings | {"remark": remark}).encode())

    def _kept(self, file: File) -> JsonObject:
        try:
            return dict(json.loads(self._cache.get(self._entry(file)) or b"{}"))
        except ValueError:  # A power cut can leave an entry cut short.
            return {}
