"""File contents, stored once each under their SHA-256."""

import hashlib
import os
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from appliance.changes import system
from appliance.core.errors import StorageError

_ZEROS = bytes(2**18)


class Blobs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._drafts: dict[str, Path] = {}

    def add(self, source: BinaryIO) -> str:
        """Copy a file in. It gets its name only in `commit`, so that a named blob is always whole."""
        draft = self.folder / f"draft-{len(self._drafts)}"
        with draft.open("wb") as target:
            digest = _copy(source, target)
        if self.has(digest):
            draft.unlink()
        else:
            self._drafts[digest] = draft
        return digest

    def commit(self, wanted: Container[str]) -> None:
        drafts = {digest: draft for digest, draft in self._drafts.items() if digest in wanted}
        system.flush(drafts.values())
        for digest, draft in drafts.items():
            os.replace(draft, self.folder / digest)
        if drafts:
            system.flush([self.folder])

    def share(self, other: "Blobs", digests: Iterable[str]) -> None:
        """A blob never changes, so two stages can hold the same file."""
        for digest in digests:
            if not self.has(digest):
                os.link(other.folder / digest, self.folder / digest)
        system.flush([self.folder])

    @contextmanager
    def drafting(self) -> Iterator[None]:
        """What is added meanwhile and not committed is deleted afterwards."""
        try:
            yield
        finally:
            for number in range(len(self._drafts) + 1):
                (self.folder / f"draft-{number}").unlink(missing_ok=True)
            self._drafts = {}

    def has(self, digest: str) -> bool:
        return digest in self._drafts or (self.folder / digest).exists()

    def copy(self, digest: str, target: BinaryIO) -> None:
        with (self.folder / digest).open("rb") as source:
            self._verify(digest, _copy(source, target))

    def read(self, digest: str) -> bytes:
        content = (self.folder / digest).read_bytes()
        self._verify(digest, hashlib.sha256(content).hexdigest())
        return content

    def start(self, digest: str, length: int) -> bytes:
        with (self.folder / digest).open("rb") as file:
            return file.read(length)

    def _verify(self, digest: str, found: str) -> None:
        if found != digest:
            raise StorageError(f"the stored copy {self.folder / digest} is damaged")


def _copy(source: BinaryIO, target: BinaryIO) -> str:
    """Long stretches of zeros become holes, so that a sparse file does not fill the disk."""
    digest = hashlib.sha256()
    while chunk := source.read(len(_ZEROS)):
        digest.update(chunk)
        if chunk == _ZEROS:
            target.seek(len(chunk), os.SEEK_CUR)
        else:
            target.write(chunk)
    target.truncate()
    return digest.hexdigest()
