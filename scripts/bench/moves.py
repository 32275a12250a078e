"""Measures moves: a large folder that is moved, applied and undone, and a command after many staged moves.

python -m scripts.bench.moves [--gigabytes 20] [--files 2000] [--home FOLDER]

The files are sparse, since a move never reads them. `--home` on another file system measures moves without hard links.
"""

import argparse
import asyncio
import os
import resource
import statistics
import tempfile
import time
from collections.abc import Awaitable
from pathlib import Path

import psutil

from appliance.core.config.home import Home
from appliance.core.config.sandbox import SandboxConfig
from appliance.core.stage import Access, Command, Stage
from appliance.sandbox.stages import StageFolder

_ROUNDS = 9


def cpu_seconds() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


async def cost(work: Awaitable[object]) -> tuple[float, float, int]:
    """Seconds, CPU seconds, and the bytes that this process wrote."""
    began, cpu, written = time.perf_counter(), cpu_seconds(), psutil.Process().io_counters().write_chars
    await work
    return time.perf_counter() - began, cpu_seconds() - cpu, psutil.Process().io_counters().write_chars - written


async def staged(home: Path, workspace: Path, files: int, size: int) -> Stage:
    (workspace / "in").mkdir(parents=True)
    for number in range(files):
        with (workspace / f"in/photo-{number}.jpg").open("wb") as file:
            file.write(b"%d" % number)
            file.truncate(size)
    time.sleep(2.1)  # A workspace is normally at rest, with no folder changed in the last moments.
    return await StageFolder(Home(home, home), SandboxConfig(staging="overlay")).open(
        workspace.name, workspace, Access()
    )


async def large_folder(home: Path, workspace: Path, gigabytes: int, files: int) -> None:
    stage = await staged(home, workspace, files, gigabytes * 2**30 // files)
    inode = os.stat(workspace / "in").st_ino
    steps = {
        "move": lambda: stage.move("in", "archive/2020"),
        "next command": lambda: stage.run(Command(["ls", "archive/2020"])),
        "apply": stage.apply,
        "undo": stage.undo,
    }
    for name, step in steps.items():
        seconds, cpu, written = await cost(step())
        print(
            f"{gigabytes} GB in {files} files, {name}: {seconds:.2f} s, {cpu:.2f} CPU s, {written / 1e6:.1f} MB written"
        )
    if os.stat(workspace / "in").st_ino != inode:
        raise SystemExit("the folder did not come back")


async def after_moves(home: Path, workspace: Path, moves: int) -> dict[str, tuple[float, float]]:
    stage = await staged(home, workspace, moves + _ROUNDS, 16)
    sorting = f"""import os
for n in range({moves}):
    os.makedirs(f"sorted/{{n % 12}}", exist_ok=True)
    os.rename(f"in/photo-{{n}}.jpg", f"sorted/{{n % 12}}/{{n}}.jpg")"""
    outcome = await stage.run(Command(["python", "-c", sorting], view="write", seconds=600))
    if sum(bool(change.moved_from) for change in outcome.changed) != moves:
        raise SystemExit(f"the moves were not staged: {outcome.stdout!r}")
    commands = {
        "read": lambda n: Command(["cat", "sorted/0/0.jpg"]),
        "write": lambda n: Command(["sh", "-c", f"echo {n} > note"], view="write"),
        "one more move": lambda n: Command(["mv", f"in/photo-{moves + n}.jpg", "sorted/1"], view="write"),
    }
    medians = {}
    for name, command in commands.items():
        costs = [await cost(stage.run(command(number))) for number in range(_ROUNDS)]
        medians[name] = statistics.median(each[0] for each in costs), statistics.median(each[1] for each in costs)
    return medians


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure what moves cost.")
    parser.add_argument("--gigabytes", type=int, default=20)
    parser.add_argument("--files", type=int, default=2000)
    parser.add_argument("--home", help="Keep the stages under this folder.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as files, tempfile.TemporaryDirectory(dir=options.home) as home:
        asyncio.run(large_folder(Path(home), Path(files, "large"), options.gigabytes, options.files))
        few, many = (asyncio.run(after_moves(Path(home), Path(files, f"w{count}"), count)) for count in (500, 5000))
    for name in few:
        wall, cpu = (
            f"{few[name][n] * 1000:.0f} -> {many[name][n] * 1000:.0f} ms ({many[name][n] / few[name][n]:.1f}x)"
            for n in (0, 1)
        )
        print(f"{name} after 500 -> 5,000 moves: {wall}; CPU {cpu}")


if __name__ == "__main__":
    main()
