"""The owner's own commands for a task, run on the host: its inputs, and its messages."""

import asyncio
import re
import sys
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import nullcontext
from datetime import datetime
from pathlib import Path
from typing import IO

from appliance.core.errors import ApplianceError
from appliance.core.io.host_command import run_on_host
from appliance.core.tasks import Input
from appliance.core.value import Value

MOST_INPUT_MB = 256
_MONTHS = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
# A number that is part of a name, as in sda1 or md0, tells things apart and stays.
_VARYING = re.compile(rf"^(?:{_MONTHS}) +\d+|\b(?:0x[\da-f]+|(?=[a-f]*\d)[\da-f]{{8,}})\b|(?<![a-z\d])\d+".encode())


class InputError(ApplianceError):
    def __init__(self, name: str, cause: ApplianceError) -> None:
        super().__init__(f"the input {name} failed: {cause}")
        self.name = name


class NothingToDo(Exception):
    """An input has said so."""


class ShellCommand(Value):
    line: str
    cwd: Path
    seconds: float
    environment: Mapping[str, str] = {}
    stdin: str = ""
    output: Path | None = None
    ok_codes: tuple[int, ...] = (0,)


Shell = Callable[[ShellCommand], Awaitable[int]]
"""Returns the exit code. Raises `ApplianceError` if the command fails."""


async def own_shell(command: ShellCommand) -> int:
    """Runs it under this process, and so with the rights of this process."""
    # So that `journalctl | tail` and `journalctl; df` fail if journalctl does.
    argv = ["bash", "-e", "-o", "pipefail", "-c", "--", command.line]
    with command.output.open("w+b") if command.output else nullcontext() as output:
        finished = await run_on_host(
            argv,
            cwd=command.cwd,
            environment=command.environment,
            stdin=command.stdin.encode(),
            seconds=command.seconds,
            stdout=output,
            most_mb=MOST_INPUT_MB,
        )
    if finished.exit_code not in command.ok_codes:
        cause = f"it exited with {finished.exit_code}"
        said = " ".join(finished.stderr_tail.split())
        raise ApplianceError(f"{cause}: {said}" if said else cause)
    return finished.exit_code


async def gather(inputs: Mapping[str, Input], since: float, cwd: Path, folder: Path, shell: Shell = own_shell) -> None:
    """A command that fails must stop the task, since no output would be read as no trouble."""
    environment = {
        "APPLIANCE_SINCE": f"{datetime.fromtimestamp(since):%F %T}",
        "APPLIANCE_SINCE_EPOCH": str(int(since)),
        "APPLIANCE": str(Path(sys.executable).with_name("appliance")),  # A unit has a PATH of its own.
    }
    for name, each in inputs.items():
        file, ok_codes = folder / (name if "." in name else f"{name}.txt"), (*each.ok_codes, *each.skip_codes)
        command = ShellCommand(
            line=each.command, cwd=cwd, seconds=each.seconds, environment=environment, output=file, ok_codes=ok_codes
        )
        with file.open("w+b") as output:
            try:
                exit_code = await shell(command)
            except ApplianceError as error:
                raise InputError(name, error) from None
            if exit_code in each.skip_codes or (each.skip_if_empty and await asyncio.to_thread(_is_blank, output)):
                raise NothingToDo(f"the input {name} found nothing to do")
            output.seek(0)
            lines = await asyncio.to_thread(grouped, output) if each.group else None
        if lines is not None:
            file.write_bytes(lines)


def _is_blank(output: IO[bytes]) -> bool:
    return not any(map(bytes.strip, output))


def grouped(lines: Iterable[bytes]) -> bytes:
    """The last of each kind of line with their count, the most frequent first."""
    kinds: dict[bytes, tuple[int, bytes]] = {}
    for line in filter(None, map(bytes.rstrip, lines)):
        kind = _VARYING.sub(b"#", line)
        kinds[kind] = (kinds.get(kind, (0,))[0] + 1, line)
    return b"".join(b"%d times: %b\n" % kind for kind in sorted(kinds.values(), key=lambda kind: -kind[0]))
