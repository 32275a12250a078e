"""Printing. Results go to standard output and progress to standard error, and neither can drive the terminal."""

import json
import re
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Annotated

import typer

JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON.")]

# Control characters but tab and newline, and the marks that reorder text on screen.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(text: str) -> str:
    """Spell out control characters, so that what a person approves is what they see."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, width: int = 100) -> str:
    line = " ".join(safe(text[: width * 4]).split())
    return line if len(line) <= width else line[: width - 1] + "…"


def emit(data: object) -> None:
    print(json.dumps(data, indent=2), flush=True)


def say(text: str) -> None:
    print(safe(text), flush=True)


def note(text: str, colour: str | None = None) -> None:
    typer.secho(safe(text), err=True, fg=colour)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [list(headers), *([one_line("" if cell is None else str(cell), 200) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def interactive() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def when(timestamp: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(timestamp))
