"""File contents, stored once each under their SHA-256."""

import hashlib
import io
import os
from pathlib import Path
from typing import BinaryIO

from appliance.changes import fs
from appliance.core.errors import StorageError


class Blobs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._drafts: dict[str, Path] = {}

    def add(self, source: BinaryIO) -> str:
        """Copy a file in. It gets its name only in `commit`, so that a named blob is always whole."""
        draft = self.folder / f"draft-{len(self._drafts)}"
        with draft.open("wb") as target:
            digest = _copy(source, target)
        if digest in self._drafts or (self.folder / digest).exists():
            draft.unlink()
        else:
            self._drafts[digest] = draft
        return digest

    def commit(self, wanted: set[str]) -> None:
        drafts = {digest: draft for digest, draft in self._drafts.items() if digest in wanted}
        fs.flush(drafts.values())
        for digest, draft in drafts.items():
            os.replace(draft, self.folder / digest)
        if drafts:
            fs.flush([self.folder])

    def drop_drafts(self) -> None:
        for number in range(len(self._drafts) + 1):
            (self.folder / f"draft-{number}").unlink(missing_ok=True)
        self._drafts = {}

    def copy(self, digest: str, target: BinaryIO) -> None:
        with (self.folder / digest).open("rb") as source:
            if _copy(source, target) != digest:
                raise StorageError(f"the stored copy {self.folder / digest} is damaged")

    def read(self, digest: str) -> bytes:
        content = io.BytesIO()
        self.copy(digest, content)
        return content.getvalue()

    def keep_only(self, wanted: set[str]) -> None:
        for blob in self.folder.glob("*"):
            if blob.name not in wanted:
                blob.unlink()


def _copy(source: BinaryIO, target: BinaryIO) -> str:
    digest = hashlib.sha256()
    while chunk := source.read(2**20):
        digest.update(chunk)
        target.write(chunk)
    return digest.hexdigest()
