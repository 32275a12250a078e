"""The owner's own commands for a task, run on the host: its inputs, and its messages."""

import asyncio
import re
import sys
from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import IO

from appliance.core.errors import ApplianceError
from appliance.core.io.host_command import run_on_host
from appliance.core.tasks import Input

MOST_INPUT_MB = 256
_MESSAGE_SECONDS = 120
_MONTHS = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
# A number that is part of a name, as in sda1 or md0, tells things apart and stays.
_VARYING = re.compile(rf"^(?:{_MONTHS}) +\d+|\b(?:0x[\da-f]+|(?=[a-f]*\d)[\da-f]{{8,}})\b|(?<![a-z\d])\d+".encode())


class InputError(ApplianceError):
    def __init__(self, name: str, cause: ApplianceError) -> None:
        super().__init__(f"the input {name} failed: {cause}")
        self.name = name


class NothingToDo(Exception):
    """An input has said so."""


async def gather(inputs: Mapping[str, Input], since: float, cwd: Path, folder: Path) -> None:
    """A command that fails must stop the task, since no output would be read as no trouble."""
    environment = {
        "APPLIANCE_SINCE": f"{datetime.fromtimestamp(since):%F %T}",
        "APPLIANCE_SINCE_EPOCH": str(int(since)),
    }
    environment["APPLIANCE"] = str(Path(sys.executable).with_name("appliance"))  # A unit has a PATH of its own.
    for name, each in inputs.items():
        with open(file := folder / (name if "." in name else f"{name}.txt"), "w+b") as output:
            try:
                ok_codes = (*each.ok_codes, *each.skip_codes)
                exit_code = await _run(each.command, cwd, environment, b"", output, each.seconds, ok_codes)
            except ApplianceError as error:
                raise InputError(name, error) from None
            if exit_code in each.skip_codes or (each.skip_if_empty and await asyncio.to_thread(_is_blank, output)):
                raise NothingToDo(f"the input {name} found nothing to do")
            output.seek(0)
            lines = await asyncio.to_thread(grouped, output) if each.group else None
        if lines is not None:
            file.write_bytes(lines)


def _is_blank(output: IO[bytes]) -> bool:
    output.seek(0)
    return not any(map(bytes.strip, output))


def grouped(lines: Iterable[bytes]) -> bytes:
    """The last of each kind of line with their count, the most frequent first."""
    kinds: dict[bytes, tuple[int, bytes]] = {}
    for line in filter(None, map(bytes.rstrip, lines)):
        kind = _VARYING.sub(b"#", line)
        kinds[kind] = (kinds.get(kind, (0,))[0] + 1, line)
    return b"".join(b"%d times: %b\n" % kind for kind in sorted(kinds.values(), key=lambda kind: -kind[0]))


def send(command: str, message: bytes, cwd: Path) -> None:
    asyncio.run(_run(command, cwd, {}, message, None, _MESSAGE_SECONDS, (0,)))


async def _run(
    command: str,
    cwd: Path,
    environment: Mapping[str, str],
    stdin: bytes,
    stdout: IO[bytes] | None,
    seconds: float,
    ok_codes: Iterable[int],
) -> int:
    # So that `journalctl | tail` and `journalctl; df` fail if journalctl does.
    argv = ["bash", "-e", "-o", "pipefail", "-c", "--", command]
    finished = await run_on_host(
        argv, cwd=cwd, environment=environment, stdin=stdin, seconds=seconds, stdout=stdout, most_mb=MOST_INPUT_MB
    )
    if finished.exit_code not in ok_codes:
        cause = f"it exited with {finished.exit_code}"
        said = " ".join(finished.stderr_tail.split())
        raise ApplianceError(f"{cause}: {said}" if said else cause)
    return finished.exit_code
