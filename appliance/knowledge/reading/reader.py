"""The process that lists and opens one collection's files, and cuts text into chunks. It parses no document."""

import base64
import hashlib
import os
import resource
import stat
import time
from collections.abc import Iterator
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from appliance.core.documents import Document, UnreadableError
from appliance.documents.kinds import extension, kind_of
from appliance.knowledge.reading.adding import add_file
from appliance.knowledge.reading.private_keys import refuse_private_key
from appliance.knowledge.reading.walking import Filter, Walk
from appliance.knowledge.worker import serve

if TYPE_CHECKING:
    from appliance.knowledge.reading.chunks import Chunker

_MB = 2**20
_BATCH_SECONDS = 0.2
_NETWORK = ("nfs", "cifs", "smb", "9p", "fuse.", "ceph", "afs", "davfs", "virtiofs", "glusterfs", "lustre", "vboxsf")


class Reader:
    def __init__(self, selection: dict[str, Any], chunking: dict[str, Any], file_mb: int, memory_mb: int) -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (memory_mb * _MB, memory_mb * _MB))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.nice(5)
        self._selection, self._chunking, self._file_mb = selection, chunking, file_mb
        self._filter = Filter(**selection)
        self._walk = Walk(self._filter)
        self._walking: Iterator[tuple[str, str] | None] = iter(())

    def begin(self, only: list[str] | None) -> dict[str, Any]:
        """Start a listing, and describe the folder itself."""
        self._filter = Filter(**self._selection)  # The folder's name may be a link, and lead elsewhere by now.
        root = f"{self._filter.root}/"
        if self._filter.root_is_secret:
            raise ValueError("it is among the secrets, or is the appliance's own home")
        try:
            status = os.stat(root)
            with os.scandir(root) as entries:
                empty = next(entries, None) is None
        except OSError as error:
            raise ValueError(error.strerror) from None
        self._walk = Walk(self._filter, only)
        self._walking = iter(self._walk)
        return {"identity": [status.st_dev, status.st_ino], "empty": empty, "network": _on_network(root)}

    def more(self) -> dict[str, Any]:
        """A little of the listing, so that a folder that hangs can be told from one that is large."""
        files, until = [], time.monotonic() + _BATCH_SECONDS
        for found in self._walking:
            files += [found] if found else []
            if time.monotonic() > until:
                return {"files": files}
        return {"files": files, "mounts": self._walk.mounts, "unlisted": self._walk.unlisted}

    def hollow(self, folders: list[str]) -> list[str]:
        """Those that are there but empty, as a mount point is without its disk."""
        paths = {folder: f"{self._filter.root}/{folder}" for folder in folders}
        return [folder for folder, path in paths.items() if os.path.isdir(path) and not os.listdir(path)]

    def chunks(self, path: str) -> dict[str, Any]:
        """A text file's chunks, or a document's content for the sandbox."""
        content, about = self._open(path)
        if kind_of(path, content):
            return about | {"content": base64.b64encode(content).decode()}
        try:
            return about | {"chunks": list(self._chunker.chunks(_plain(content, path)))}
        except UnreadableError as error:
            is_only_counted = error.cause == "damaged" and not extension(path)
            return about | {"cause": None if is_only_counted else str(error)}

    def text(self, path: str) -> dict[str, Any]:
        content, about = self._open(path)
        if kind_of(path, content):
            return about | {"content": base64.b64encode(content).decode()}
        return about | {"text": _plain(content, path).text}

    def content(self, path: str) -> str:
        content = self._open(path)[0]
        if not kind_of(path, content):
            refuse_private_key(content.decode(errors="replace"))
        return base64.b64encode(content).decode()

    def add(self, folder: str, file_name: str, content: str) -> str:
        return add_file(self._filter, folder, file_name, base64.b64decode(content))

    def cut(self, document: dict[str, Any]) -> list[Any]:
        refuse_private_key(document["text"])
        return list(self._chunker.chunks(Document(**document)))

    def _open(self, path: str) -> tuple[bytes, dict[str, Any]]:
        full, most = f"{self._filter.root}/{path}", self._file_mb * _MB
        try:
            with open(os.open(full, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                status = os.fstat(file.fileno())
                if not stat.S_ISREG(status.st_mode) or os.readlink(f"/proc/self/fd/{file.fileno()}") != full:
                    raise UnreadableError("unreadable", "it was replaced by something that is not a plain file")
                if status.st_size > most:
                    raise UnreadableError("too large", f"it is over the limit of {self._file_mb} MB (index.file_mb)")
                content = file.read(min(status.st_size + _MB, most))
        except OSError as error:
            raise UnreadableError("unreadable", str(error.strerror)) from None
        return content, {"digest": hashlib.sha256(content).hexdigest(), "day": str(date.fromtimestamp(status.st_mtime))}

    @cached_property
    def _chunker(self) -> "Chunker":
        from appliance.knowledge.reading.chunks import Chunker

        return Chunker(**self._chunking)


def _plain(content: bytes, path: str) -> Document:
    from appliance.documents.plain_text import read_text  # Here, so that finding nothing changed takes no time.

    try:
        document = read_text(content, path)
    except MemoryError:
        raise UnreadableError("too large", "reading it passed the limit on memory (index.memory_mb)") from None
    refuse_private_key(document.text)
    return document


def _on_network(root: str) -> bool:
    """Whether the folder is on a network file system, or holds one."""
    real = Path(os.path.realpath(root))
    lines = Path("/proc/self/mounts").read_text(errors="surrogateescape").splitlines()
    kinds = {Path(line.split()[1].replace("\\040", " ")): line.split()[2] for line in lines}
    holder = max((point for point in kinds if real.is_relative_to(point)), key=lambda point: len(point.parts))
    return any(kinds[point].startswith(_NETWORK) for point in kinds if point == holder or real in point.parents)


if __name__ == "__main__":
    serve(Reader)
