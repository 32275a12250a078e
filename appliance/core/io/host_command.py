"""Runs one of the owner's own commands on the host, outside the sandbox, within a time limit."""

import asyncio
import os
import signal
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from appliance.core.errors import ApplianceError

_HEAD_BYTES = 16_384
_TAIL_BYTES = 300
_CHECK_SECONDS = 0.05


class CommandTimeoutError(ApplianceError):
    """The command passed its time limit, and was killed."""


@dataclass(frozen=True)
class Finished:
    exit_code: int
    stdout: str
    """Its beginning only, as is `stderr`."""
    stderr: str
    stderr_tail: str


async def run_on_host(
    argv: Sequence[str],
    *,
    cwd: Path,
    seconds: float,
    environment: Mapping[str, str] = {},
    stdin: bytes = b"",
    stdout: IO[bytes] | None = None,
    most_mb: int | None = None,
) -> Finished:
    """`environment` is added to ours, and `stdout` is a file, open for reading too, that keeps the whole output.

    The command's process group is killed if it is cancelled, runs out of time, or prints more than `most_mb`.
    """
    with ExitStack() as stack:
        # Files rather than pipes: a command may ignore its input, or leave a child holding its output open.
        source = stack.enter_context(tempfile.TemporaryFile())
        output = stdout or stack.enter_context(tempfile.TemporaryFile())
        errors = stack.enter_context(tempfile.TemporaryFile())
        source.write(stdin)
        source.seek(0)
        process = await asyncio.create_subprocess_exec(
            *argv,
            stdin=source,
            stdout=output,
            stderr=errors,
            cwd=cwd,
            env={**os.environ, **environment},
            start_new_session=True,
        )
        exit_code = await _wait(process, seconds, (output, errors), most_mb)
        return Finished(exit_code, _head(output), _head(errors), _tail(errors))


async def _wait(
    process: asyncio.subprocess.Process, seconds: float, outputs: Sequence[IO[bytes]], most_mb: int | None
) -> int:
    deadline = time.monotonic() + seconds
    exited = asyncio.create_task(process.wait())
    try:
        while True:
            await asyncio.wait([exited], timeout=_CHECK_SECONDS)
            if most_mb is not None and max(map(_size, outputs)) > most_mb * 2**20:
                raise ApplianceError(f"it printed more than the limit of {most_mb} MB")
            if process.returncode is not None:
                return process.returncode
            if time.monotonic() > deadline:
                raise CommandTimeoutError(f"it took more than {seconds:g} s")
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()


def _size(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size


def _head(file: IO[bytes]) -> str:
    return os.pread(file.fileno(), _HEAD_BYTES, 0).decode(errors="replace").strip()


def _tail(file: IO[bytes]) -> str:
    start = max(0, _size(file) - _TAIL_BYTES)
    return os.pread(file.fileno(), _TAIL_BYTES, start).decode(errors="replace").strip()
