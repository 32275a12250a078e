"""The daemon's side of the one reader: it hands bytes to the sandbox, and remembers what came back."""

import asyncio
import hashlib
import json
import math
import shutil
import tempfile
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from appliance.core.config.home import Home
from appliance.core.config.knowledge import IndexConfig, SpeechConfig
from appliance.core.documents import Cause, Document, Scan, UnreadableError
from appliance.core.stage import Outcome
from appliance.core.value import Value
from appliance.documents import speech_model
from appliance.documents.cache import Cache
from appliance.documents.kept_folders import KeptFolders
from appliance.documents.kinds import VERSION, extension, kind_of

_JOBS = "appliance.documents.jobs"
_SIDE_BY_SIDE = 3
_PRUNE_SECONDS = 86_400
_OCR_SHARE = 0.5
"""Of the time for a file, after which no further picture is begun."""
_JPEG = b"\xff\xd8"
_SPEECH_MODEL = "/run/appliance/speech"
_MAY_SPEAK = {"recording", "mail", "mailbox"}
_NOT_INSIDE = "a recording is not heard inside a file of this kind"
_CONVERTING_SECONDS = 600
_TIMES = TypeAdapter(list[str | None])

Sandbox = Callable[[str, Sequence[str], bytes, float, Path | None, Mapping[str, Path]], Awaitable[Outcome]]
"""Given a module, its arguments, its input, its time, a folder to write in, and files to show at other paths."""


class _Answer(Value):
    """Checked, since the process that wrote it has parsed a stranger's file."""

    document: Document | None = None
    cause: Cause = "damaged"
    detail: str = ""

    @property
    def result(self) -> Document | UnreadableError:
        return self.document or UnreadableError(self.cause, self.detail)


@dataclass
class _File:
    name: str
    content: bytes
    key: str = ""
    result: Document | UnreadableError | None = None
    scans: Sequence[Scan] = ()
    """Those of an earlier reading that was not finished."""


class SandboxedReader:
    """Implements `Reader`."""

    def __init__(self, sandbox: Sandbox, home: Home, config: IndexConfig, speech: Callable[[], SpeechConfig]) -> None:
        self._sandbox, self._cache, self._config = sandbox, Cache(home.document_cache), config
        self._home, self._speech, self._converting = home, speech, asyncio.Lock()
        self._kept = KeptFolders(home.document_cache.with_name("index.db-tables"))
        self._turns = asyncio.Semaphore(_SIDE_BY_SIDE)

    @property
    def most_bytes(self) -> int:
        return self._config.file_mb * 2**20

    async def read(self, name: str, content: bytes) -> Document:
        (result,) = await self.read_all([(name, content)])
        assert result is not None
        if isinstance(result, UnreadableError):
            raise result
        return result

    async def read_all(
        self, files: Sequence[tuple[str, bytes]], seconds: float | None = None, background: bool = False
    ) -> list[Document | UnreadableError | None]:
        deadline = time.monotonic() + (math.inf if seconds is None else seconds)
        every = await asyncio.to_thread(lambda: [self._look_up(name, content) for name, content in files])
        waiting = [file for file in every if file.result is None or file.scans]
        while waiting and (left := deadline - time.monotonic()) > 0:
            # The index reads one batch at a time for each collection, and must not keep a person waiting.
            async with nullcontext() if background else self._turns:
                settled = await self._read_some(waiting, left, background)
            waiting = waiting[settled:]
        return [file.result for file in every]

    async def picture(self, content: bytes) -> bytes:
        if len(content) > self.most_bytes:
            raise too_large(self._config.file_mb)
        outcome = await self.run(_JOBS, ["picture"], content, self._config.file_seconds)
        if outcome.exit_code == 0 and outcome.stdout.startswith(_JPEG):
            return outcome.stdout
        answer = _parsed(outcome.stdout)
        raise UnreadableError(answer.cause, answer.detail) if answer else self._failure(outcome)

    async def times_taken(self, photos: Sequence[bytes]) -> list[str | None]:
        sizes = [str(len(photo)) for photo in photos]
        outcome = await self.run(_JOBS, ["taken", *sizes], b"".join(photos), self._config.file_seconds)
        try:
            return _TIMES.validate_json(outcome.stdout)
        except ValidationError:
            raise self._failure(outcome) from None

    async def hears(self) -> bool:
        return isinstance(await asyncio.to_thread(self._speech_model), Path)

    async def run(
        self, module: str, arguments: Sequence[str], stdin: bytes, seconds: float, folder: Path | None = None
    ) -> Outcome:
        async with self._turns:
            return await self._sandbox(module, arguments, stdin, seconds, folder, {})

    def drop_kept_folders(self) -> None:
        self._kept.clear()

    def kept_folder(self, key: str) -> AbstractAsyncContextManager[Path]:
        return self._kept.use(key)

    async def keep_pruning(self) -> None:
        try:
            while True:
                await asyncio.to_thread(self._cache.prune)
                await asyncio.sleep(_PRUNE_SECONDS)
                self._kept.clear()
        finally:
            self._kept.clear()

    def _look_up(self, name: str, content: bytes) -> _File:
        if len(content) > self.most_bytes:
            return _File(name, b"", result=too_large(self._config.file_mb))
        kind = kind_of(name, content)
        model = self._speech_model() if kind in _MAY_SPEAK else None
        heard_by = (self._speech().model, isinstance(model, Path)) if model else None
        digest = hashlib.sha256(f"{VERSION} {time.tzname} {heard_by} {kind or extension(name)!r}\n".encode())
        digest.update(content)
        answer = _parsed(self._cache.get(digest.hexdigest()) or b"")
        scans = answer.document.scans if answer and answer.document and answer.document.unfinished else ()
        return _File(name, content, digest.hexdigest(), answer.result if answer else None, scans)

    async def _read_some(self, files: list[_File], seconds: float, background: bool) -> int:
        """Settle at least the first of the files, in one process, and say how many."""
        limit, kinds = self._config.file_seconds, {kind_of(file.name, file.content) for file in files}
        model = await self._ready_speech_model() if kinds & _MAY_SPEAK else UnreadableError("no model", _NOT_INSIDE)
        order = {
            "hears": isinstance(model, Path),
            "speech": _SPEECH_MODEL if isinstance(model, Path) else model.detail,
            "seconds": min(seconds, limit * _OCR_SHARE),
            "background": background,
            "files": [{"name": file.name, "size": len(file.content), "scans": file.scans} for file in files],
        }
        stdin = await asyncio.to_thread(b"".join, [json.dumps(order).encode(), b"\n", *(f.content for f in files)])
        shown = _shown(model) if isinstance(model, Path) else {}
        outcome = await self._sandbox(_JOBS, ["read"], stdin, limit, None, shown)
        if settled := await asyncio.to_thread(self._keep, files, outcome.stdout):
            return settled
        # Only the first file had the process to itself, so only it can be blamed. With other limits it may be read.
        files[0].result = self._failure(outcome)
        return 1

    def _speech_model(self) -> Path | UnreadableError:
        try:
            return speech_model.locate(self._home, self._speech())
        except UnreadableError as error:
            return error

    async def _ready_speech_model(self) -> Path | UnreadableError:
        """The owner's own folder of safetensors is converted when it is first needed."""
        async with self._converting:
            source = await asyncio.to_thread(self._speech_model)
            if not isinstance(source, Path) or speech_model.is_converted(source):
                return source
            target = speech_model.converted_folder(self._home, source)
            with tempfile.TemporaryDirectory(dir=self._home.data) as scratch:
                words = [_SPEECH_MODEL, "converted"]
                outcome = await self._sandbox(
                    speech_model.__name__, words, b"", _CONVERTING_SECONDS, Path(scratch), _shown(source)
                )
                if outcome.exit_code or outcome.limit:
                    cause = self._failure(outcome).detail
                    return UnreadableError("no model", f"{source} could not be converted: {cause}")
                target.parent.mkdir(parents=True, exist_ok=True)
                return Path(shutil.move(Path(scratch, "converted"), target))

    def _keep(self, files: list[_File], printed: bytes) -> int:
        settled = 0
        for file, line in zip(files, printed.split(b"\n"), strict=False):
            if (answer := _parsed(line)) is None:
                break
            file.result = answer.result
            if answer.cause not in ("too large", "no model"):
                self._cache.put(file.key, line)
            settled += 1
        return settled

    def _failure(self, outcome: Outcome) -> UnreadableError:
        if outcome.limit == "time":
            seconds = self._config.file_seconds
            return UnreadableError("too slow", f"it was not read within {seconds:g} s (index.file_seconds)")
        if outcome.limit:
            key = " (index.memory_mb)" if outcome.limit == "memory" else ""
            return UnreadableError("too large", f"reading it passed the limit on {outcome.limit}{key}")
        last_words = outcome.last_error_line[:200]
        return UnreadableError("unreadable", f"the reader ended with {outcome.exit_code} {last_words}".strip())


def too_large(file_mb: int) -> UnreadableError:
    return UnreadableError("too large", f"it is over the limit of {file_mb} MB (index.file_mb)")


def _shown(model: Path) -> dict[str, Path]:
    """File by file, since those in the hub's own cache are links."""
    return {f"{_SPEECH_MODEL}/{file.name}": file.resolve() for file in model.iterdir() if file.is_file()}


def _parsed(line: bytes) -> _Answer | None:
    with suppress(ValidationError):
        return _Answer.model_validate_json(line)
    return None
