"""Fetching many files from a run's sandbox, with one command for each batch."""

import asyncio
import io
import os
import tarfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

from appliance.core.stage import Command, Stage

T = TypeVar("T")

_BATCH_BYTES = 32 * 2**20
_TAR = ("tar", "-cf-", "--absolute-names", "--dereference", "--hard-dereference", "--no-recursion", "--null", "-T-")


def batches(files: Iterable[T], size_of: Callable[[T], int], most_files: int) -> Iterator[list[T]]:
    batch, size = list[T](), 0
    for file in files:
        if batch and (len(batch) == most_files or size + size_of(file) > _BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(file)
        size += size_of(file)
    if batch:
        yield batch


async def fetch(stage: Stage, sizes: Mapping[str, int]) -> dict[str, bytes]:
    """The contents of those files that can be read. Each comes with the size that it was listed as."""
    names, most = b"\0".join(map(os.fsencode, sizes)), sum(sizes.values()) + 2**20
    outcome = await stage.run(Command(_TAR, names, output_bytes=most, merge_output=False))
    return await asyncio.to_thread(_unpacked, outcome.stdout) if outcome.stdout and not outcome.limit else {}


def _unpacked(packed: bytes) -> dict[str, bytes]:
    with tarfile.open(fileobj=io.BytesIO(packed), mode="r:") as archive:
        return {member.name: file.read() for member in archive if (file := archive.extractfile(member))}
