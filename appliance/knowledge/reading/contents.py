"""From a collection's files to chunks. Its process fetches the bytes, and the one reader reads the documents."""

import asyncio
import base64
from collections.abc import AsyncIterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from appliance.core.config.knowledge import IndexConfig
from appliance.core.documents import Document, Reader, UnreadableError
from appliance.core.errors import SandboxError
from appliance.documents.kinds import is_slow
from appliance.knowledge.reading.private_keys import refuse_private_key
from appliance.knowledge.worker import StalledError, Worker, WorkerError

_BATCH_BYTES = 32 * 2**20
_BATCH_SECONDS = 20
"""How long OCR may go on before the folder is looked at again."""


@dataclass(frozen=True)
class Contents:
    """What came of reading a file. With neither chunks nor a cause, it is of a kind that is only counted."""

    chunks: list[Any] | None = None
    cause: str | None = None
    digest: str | None = None
    day: str | None = None
    left_out: list[str] = field(default_factory=list)
    scans_so_far: int | None = None
    """Set while OCR has more to do."""
    fetch_failed: bool = False
    """It may be the folder that has gone."""


class ContentSource:
    def __init__(self, worker: Worker, reader: Reader, config: IndexConfig) -> None:
        self._worker, self._reader, self._config = worker, reader, config

    async def read(self, paths: Sequence[str]) -> AsyncIterator[tuple[str, Contents]]:
        """Some of the files, and at least one. Documents share a sandbox, which takes a moment to start."""
        documents: dict[str, tuple[bytes, dict[str, Any]]] = {}
        for path in paths:
            try:
                fetched = await self._worker.ask("chunks", self._config.file_seconds, path=path)
            except WorkerError as error:
                yield path, Contents(cause=self._cause(error), fetch_failed=True)
                continue
            if "content" not in fetched:
                yield path, Contents(**fetched)
                continue
            documents[path] = await asyncio.to_thread(base64.b64decode, fetched.pop("content")), fetched
            if sum(len(content) for content, _ in documents.values()) > _BATCH_BYTES:
                break
        files = [(path, content) for path, (content, _) in documents.items()]
        try:
            results = await self._reader.read_all(files, _BATCH_SECONDS, background=True)
        except SandboxError as error:
            results = [UnreadableError("unreadable", str(error)) for _ in files]
        for (path, (_, fetched)), result in zip(documents.items(), results, strict=True):
            if result is not None:
                yield path, await self._chunked(path, result, **fetched)

    async def document(self, path: str) -> tuple[Document, str]:
        """The file as it is now, and the digest of its content. Raises `ApplianceError`."""
        fetched = await self._worker.ask("text", self._config.file_seconds, path=path)
        if "content" not in fetched:
            return Document(fetched["text"], has_lines=True), fetched["digest"]
        document = await self._reader.read(path, await asyncio.to_thread(base64.b64decode, fetched["content"]))
        await asyncio.to_thread(refuse_private_key, document.text)
        return document, fetched["digest"]

    async def content(self, path: str) -> bytes:
        fetched = await self._worker.ask("content", self._config.file_seconds, path=path)
        return await asyncio.to_thread(base64.b64decode, fetched)

    async def _chunked(self, path: str, result: Document | UnreadableError, digest: str, day: str) -> Contents:
        if isinstance(result, UnreadableError):
            is_only_counted = result.cause == "no text" and is_slow(path)
            return Contents(cause=None if is_only_counted else str(result), digest=digest, day=day)
        try:
            chunks = await self._worker.ask("cut", self._config.file_seconds, document=asdict(result))
        except WorkerError as error:
            return Contents(cause=self._cause(error), digest=digest, day=day)
        scans = len(result.scans) if result.unfinished else None
        return Contents(chunks, None, digest, result.day or day, result.left_out, scans)

    def _cause(self, error: WorkerError) -> str:
        if isinstance(error, StalledError):
            return f"too slow: it was not read within {self._config.file_seconds:g} s (index.file_seconds)"
        return str(error)
