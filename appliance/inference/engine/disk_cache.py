"""Computed prompts on disk, in segments: a head is stored once, and each conversation adds only its own tail.

A file is a header, the segment's tokens, and llama.cpp's state for them. One hash names its person and the tokens
before it. A thread does the writing, so that a request which needs the room waits only for the copy out of the
model's cache.
"""

import contextlib
import hashlib
import os
import struct
import time
import zlib
from collections import deque
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from appliance.core.io.files import replacing
from appliance.inference.engine.tokens import common_length

_MAGIC = b"APPLKV01"
_HEADER = struct.Struct("<8s16sIIII")
"""Magic and version, hash of the tokens before, start, end, and checksums of all this and of the state."""
_LEAST_USE = 16
"""All prompts open with the same few tokens, which is no reason to read a segment or to depend on it."""
_MOST_FILES = 8192
_MOST_UNWRITTEN_BYTES = 2**30
_ABANDONED_SECONDS = 3600


@dataclass(frozen=True, eq=False)
class Segment:
    path: Path
    before: bytes
    start: int
    tokens: NDArray[np.uint32]

    @property
    def end(self) -> int:
        return self.start + len(self.tokens)


Chain = list[tuple[Segment, int]]
"""Segments in order, each with the length of prompt that is covered once it is loaded."""


class DiskCache:
    def __init__(self, root: Path, fingerprint: str, limit_bytes: int) -> None:
        """The limit is for all the models under `root` together."""
        self.problem: str | None = None
        """Why the last write failed. The engine carries on without it."""
        self.enabled = limit_bytes > 0
        self._root = root
        self._folder = root / fingerprint
        self._limit = limit_bytes
        self._segments: dict[Path, Segment] = {}
        self._unwritten: dict[Segment, NDArray[np.uint8]] = {}
        self._writer = ThreadPoolExecutor(1)
        self._chores: deque[Future[None]] = deque()
        self._trim()
        for path in _listing(self._folder, "*.kv"):
            self._index(path)

    @property
    def writing(self) -> bool:
        while self._chores and self._chores[0].done():
            self._chores.popleft().result()
        return bool(self._chores)

    def flush(self) -> None:
        while self._chores:
            self._chores.popleft().result()

    def chain(self, tokens: Sequence[int], start: int, person: str | None, *, whole: bool) -> Chain:
        """The way that reaches farthest into the tokens from `start`. With `whole`, a segment cannot be cut short."""
        wanted = np.array(tokens, np.uint32)
        segments = list(self._segments.values())  # The writer may drop one meanwhile.
        hashes = _prefix_hashes(wanted, (segment.start for segment in segments), person)
        matches = []
        for segment in segments:
            if hashes.get(segment.start) == segment.before:
                reach = segment.start + common_length(segment.tokens, wanted[segment.start : segment.end])
                if reach == segment.end or (not whole and reach - segment.start >= _LEAST_USE):
                    matches.append((segment, reach))
        chain: Chain = []
        while onward := [(segment, reach) for segment, reach in matches if segment.start <= start < reach]:
            chain.append(max(onward, key=lambda match: (match[1], -len(match[0].tokens))))
            start = chain[-1][1]
        return chain

    def read(self, segment: Segment) -> NDArray[np.uint8] | None:
        """The state, or None if the file is gone or damaged, and then it is dropped."""
        if (unwritten := self._unwritten.get(segment)) is not None:
            return unwritten
        with contextlib.suppress(OSError):
            content = np.fromfile(segment.path, np.uint8)
            state = content[_HEADER.size + segment.tokens.nbytes :]
            if content[: len(content) - len(state)].tobytes() == _preamble(segment, zlib.crc32(state.data)):
                return state
        self._drop(segment.path)
        return None

    def write(self, tokens: Sequence[int], start: int, person: str | None, state: NDArray[np.uint8]) -> None:
        """Store the state of `tokens[start:]`."""
        array = np.array(tokens, np.uint32)
        hashes = _prefix_hashes(array, (start, len(array)), person)
        path = self._folder / f"{hashes[len(array)].hex()}-{start}.kv"
        segment = Segment(path, hashes[start], start, array[start:].copy())
        while self.writing and sum(map(len, list(self._unwritten.values()))) > _MOST_UNWRITTEN_BYTES:
            self._chores.popleft().result()
        self._segments[path], self._unwritten[segment] = segment, state
        self._chores.append(self._writer.submit(self._write_file, segment, state))

    def touch(self, tokens: Sequence[int], person: str | None, *, whole: bool) -> int:
        """Mark what is stored of the tokens as just used, and return how many that is."""
        paths, stored = [], 0
        for segment, reach in self.chain(tokens, 0, person, whole=whole):
            if segment not in self._unwritten and not os.path.exists(segment.path):
                self._segments.pop(segment.path, None)
                break
            paths.append(segment.path)
            stored = reach
        self._chores.append(self._writer.submit(_mark_as_used, paths))
        return stored

    def fits(self, size: int) -> bool:
        return size <= self._limit

    def trim(self) -> None:
        """Drop the least recently used files until the limits hold."""
        self._chores.append(self._writer.submit(self._trim))

    def _write_file(self, segment: Segment, state: NDArray[np.uint8]) -> None:
        try:
            # Prompts are as private as the files that they quote.
            self._root.mkdir(0o700, parents=True, exist_ok=True)
            self._folder.mkdir(0o700, exist_ok=True)
            # Nothing is flushed, since the checksums catch a file that a power cut left incomplete.
            with (
                replacing(segment.path, sync="nothing", per_process=True) as draft,
                open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file,
            ):
                file.write(_preamble(segment, zlib.crc32(state.data)))
                file.write(state.data)
            self.problem = None
        except OSError as error:
            self.problem = f"cannot write the prompt cache in {self._root}: {error.strerror}"
            self._segments.pop(segment.path, None)
        finally:
            del self._unwritten[segment]

    def _trim(self) -> None:
        files = []
        for path in _listing(self._root, "*/*"):
            with contextlib.suppress(OSError):
                stat = path.stat()
                if path.suffix == ".kv":
                    files.append((stat.st_mtime_ns, stat.st_size, path))
                elif path.suffix == ".part" and stat.st_mtime < time.time() - _ABANDONED_SECONDS:
                    path.unlink()
        total = 0
        for count, (_, size, path) in enumerate(sorted(files, reverse=True)):
            total += size
            if total > self._limit or count >= _MOST_FILES:
                self._drop(path)

    def _index(self, path: Path) -> None:
        with contextlib.suppress(OSError, struct.error), path.open("rb") as file:
            header = file.read(_HEADER.size)
            _, before, start, end, _, state_checksum = _HEADER.unpack(header)
            if 0 < 4 * (end - start) < path.stat().st_size - _HEADER.size:
                tokens = file.read(4 * (end - start))
                segment = Segment(path, before, start, np.frombuffer(tokens, np.uint32))
                if header + tokens == _preamble(segment, state_checksum):
                    self._segments[path] = segment
                    return
        self._drop(path)

    def _drop(self, path: Path) -> None:
        self._segments.pop(path, None)
        with contextlib.suppress(OSError):
            path.unlink()


def _mark_as_used(paths: Sequence[Path]) -> None:
    now = time.time_ns()
    for depth, path in enumerate(paths):
        # Earlier segments count as the more recent, since the later ones are useless without them.
        with contextlib.suppress(OSError):
            os.utime(path, ns=(now - depth, now - depth))


def _listing(folder: Path, pattern: str) -> list[Path]:
    try:
        return list(folder.glob(pattern))
    except OSError:
        return []


def _preamble(segment: Segment, state_checksum: int) -> bytes:
    tokens = segment.tokens.tobytes()
    checksum = zlib.crc32(b"%d %b %b" % (segment.start, segment.before, tokens))
    return _HEADER.pack(_MAGIC, segment.before, segment.start, segment.end, checksum, state_checksum) + tokens


def _prefix_hashes(tokens: NDArray[np.uint32], lengths: Iterable[int], person: str | None) -> dict[int, bytes]:
    key = hashlib.sha256(person.encode()).digest() if person else b""
    running, done, hashes = hashlib.blake2b(digest_size=16, key=key), 0, {}
    for length in sorted({length for length in lengths if length <= len(tokens)}):
        running.update(tokens[done:length].tobytes())
        hashes[length], done = running.digest(), length
    return hashes
