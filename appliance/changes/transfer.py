"""File contents on their way between a laptop and the box. They go in pieces, so that a dropped link costs little."""

import json
import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, BinaryIO

from pydantic import Field

from appliance.changes import fs, system
from appliance.core.errors import UsageError
from appliance.core.value import Value

BATCH_BYTES = 4 * 2**20
MOST_PACKED_BYTES = 2 * BATCH_BYTES
_MOST_PIECES = 2000

Piece = tuple[
    Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")],
    Annotated[int, Field(ge=0, lt=2**62)],
    Annotated[int, Field(ge=0, le=BATCH_BYTES)],
]
"""A content's digest, an offset and a length."""


class Batch(Value):
    pieces: tuple[Piece, ...] = Field(max_length=_MOST_PIECES)


def batches(sizes: Mapping[str, int], held: Mapping[str, int]) -> Iterator[Batch]:
    """The rest of each content in `held`, which says how much of it the other side has."""
    pieces: list[Piece] = []
    room = BATCH_BYTES
    for digest, offset in held.items():
        while offset < sizes[digest]:
            length = min(sizes[digest] - offset, room)
            pieces.append((digest, offset, length))
            offset, room = offset + length, room - length
            if not room or len(pieces) == _MOST_PIECES:
                yield Batch(pieces=tuple(pieces))
                pieces, room = [], BATCH_BYTES
    if pieces:
        yield Batch(pieces=tuple(pieces))


def read_piece(file: BinaryIO, piece: Piece) -> bytes:
    file.seek(piece[1])
    return file.read(piece[2])


def pack(pieces: Sequence[Piece], parts: Sequence[bytes]) -> bytes:
    """A line of JSON that lists the pieces, then their bytes. A part is shorter if its file has shrunk."""
    rows = [(digest, offset, len(part)) for (digest, offset, _), part in zip(pieces, parts, strict=True)]
    return zlib.compress(b"".join([json.dumps({"pieces": rows}).encode(), b"\n", *parts]), 1)


def unpack(packed: bytes) -> Iterator[tuple[Piece, bytes]]:
    try:
        head, _, rest = zlib.decompressobj().decompress(packed, MOST_PACKED_BYTES).partition(b"\n")
        pieces = Batch.model_validate_json(head).pieces
        if sum(length for _, _, length in pieces) != len(rest):
            raise ValueError
    except (zlib.error, ValueError):
        raise UsageError("the pieces of the files arrived damaged") from None
    start = 0
    for piece in pieces:
        yield piece, rest[start : start + piece[2]]
        start += piece[2]


class Incoming:
    """What has arrived so far, each under its digest."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def take(self, packed: bytes, sizes: Mapping[str, int]) -> None:
        """Taking the same pieces twice does no harm."""
        self.folder.mkdir(mode=0o700, exist_ok=True)
        for (digest, offset, length), part in unpack(packed):
            if offset + length > sizes.get(digest, -1):
                raise UsageError("a piece of a file arrived that had not been asked for")
            with open(os.open(self.folder / digest, os.O_WRONLY | os.O_CREAT | system.BINARY, 0o600), "wb") as file:
                if offset <= os.fstat(file.fileno()).st_size:
                    file.seek(offset)
                    file.write(part)

    def missing(self, sizes: Mapping[str, int]) -> dict[str, int]:
        """How many bytes are here of each content that is not whole. One that fails its digest is begun again."""
        self.folder.mkdir(mode=0o700, exist_ok=True)
        held = {}
        for digest, size in sizes.items():
            file = self.folder / digest
            if not size:
                file.touch(0o600)
            status = fs.lstat(file)
            if status is None or status.st_size < size:
                held[digest] = status.st_size if status else 0
            elif status.st_size > size or fs.describe(str(file)).content != digest:
                file.unlink()
                held[digest] = 0
        return held
