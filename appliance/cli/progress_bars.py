"""Progress on standard error: a bar on a terminal, and a line for each tenth in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from appliance.cli.output import note, one_line

_QUIET_BELOW = 16 * 2**20


class Bars:
    def note(self, text: str) -> None:
        note(text)

    def step(self, label: str, total: int, done: int = 0) -> AbstractContextManager[Callable[[int], None]]:
        label = one_line(label)
        if 0 < done < total:
            note(f"{label}: resuming at {100 * done // total}%")
        show = _bar if sys.stderr.isatty() and total >= _QUIET_BELOW else _lines
        return show(label, total, done)


@contextmanager
def _bar(label: str, total: int, done: int) -> Iterator[Callable[[int], None]]:
    from rich import console, progress

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=console.Console(stderr=True),
    ) as bars:
        task = bars.add_task(label, total=total, completed=done)
        yield lambda done: bars.update(task, completed=done)


@contextmanager
def _lines(label: str, total: int, done: int) -> Iterator[Callable[[int], None]]:
    told, told_at = done, time.monotonic()

    def advance(done: int) -> None:
        nonlocal told, told_at
        if done - told >= total / 10 and time.monotonic() - told_at >= 2:
            told, told_at = done, time.monotonic()
            note(f"{label}: {100 * done // max(total, 1)}%")

    if total >= _QUIET_BELOW:
        note(f"{label} ({total / 1e6:,.0f} MB)")
    yield advance
