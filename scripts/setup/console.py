"""Telling the user what happens, and running programs. Everything goes to standard error."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections import deque
from collections.abc import Sequence
from pathlib import Path

YES = "APPLIANCE_SETUP_YES"

_LINES_OF_CAUSE = 6
_LARGE_DOWNLOAD = re.compile(r"\s*Downloading (?:\S*/)?(\w+)-\S+ \((\d{3}(?:\.\d)? MB|[\d.]+ GB)\)")

Command = Sequence[str | Path]


class SetupError(Exception):
    """One line that names the cause and the remedy."""


def say(text: str) -> None:
    print(f"setup: {text}", file=sys.stderr, flush=True)


def shown(command: Command) -> str:
    return shlex.join(map(str, command))


def agrees(question: str) -> bool:
    """Nobody at a terminal means no, unless the answer was given in advance."""
    if os.environ.get(YES) == "1":
        say(f"{question} Yes, since {YES}=1.")
        return True
    if not attended():
        say(f"{question} To say yes, run this again with {YES}=1.")
        return False
    print(f"setup: {question} [y/N] ", end="", file=sys.stderr, flush=True)
    with open("/dev/tty", encoding="utf-8", errors="replace") as terminal:
        return terminal.readline().strip().lower() in ("y", "yes")


def attended() -> bool:
    if os.environ.get("CI") or not sys.stderr.isatty():
        return False
    return os.access("/dev/tty", os.R_OK)


def output(command: Command, seconds: float = 60) -> str | None:
    """What the program printed, or None if it is missing, fails or hangs."""
    try:
        done = subprocess.run(command, capture_output=True, errors="replace", timeout=seconds, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout


def run(command: Command, failure: str) -> None:
    if subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.stderr).returncode != 0:
        raise SetupError(failure)


def run_logged(command: Command, log: Path, failure: str) -> None:
    """Its output goes to the log, but for a line about each large download."""
    last: deque[str] = deque(maxlen=_LINES_OF_CAUSE)
    piped = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with log.open("a", encoding="utf-8", buffering=1) as record:
        record.write(f"$ {shown(command)}\n")
        with subprocess.Popen(command, **piped, errors="replace") as process:  # type: ignore[call-overload]
            for line in process.stdout:
                record.write(line)
                last.append(line)
                if large := _LARGE_DOWNLOAD.match(line):
                    say(f"  downloading {large[1]}, {large[2]}")
    if process.returncode != 0:
        print("".join(last), end="", file=sys.stderr)
        raise SetupError(f"{failure}; all that it printed is in {log}. Run this again to go on from here")


def run_as_root(command: Command) -> None:
    if os.geteuid() != 0:
        tool = next(filter(shutil.which, ("sudo", "doas")), None)
        if tool is None:
            raise SetupError(f"there is no sudo here; run this as root, then try again: {shown(command)}")
        say(f"using {tool} to run: {shown(command)}")
        # -n fails at once where nobody could type a password.
        elevated = [tool, *([] if attended() else ["-n"]), *command]
    else:
        say(f"running: {shown(command)}")
        elevated = list(command)
    run(elevated, f"this failed; run it as root, then try again: {shown(command)}")
