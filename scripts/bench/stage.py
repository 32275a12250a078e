"""Times what staging adds to a run that edits one file of a large workspace.

python -m scripts.bench.stage [--files 100000] [--per-folder 100] [--rounds 5]
"""

import argparse
import asyncio
import os
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Awaitable
from pathlib import Path
from typing import TypeVar

from appliance.core.config.home import Home
from appliance.core.config.sandbox import SandboxConfig
from appliance.core.config.schema import PermissionsConfig
from appliance.core.stage import Access, Command
from appliance.sandbox.stages import StageFolder

T = TypeVar("T")

TARGET = "0/0/file-0.txt"


def fill(workspace: Path, files: int, per_folder: int) -> None:
    for number in range(files):
        folder = workspace / str(number // per_folder // 30) / str(number // per_folder)
        if number % per_folder == 0:
            folder.mkdir(parents=True)
        (folder / f"file-{number}.txt").write_text(f"{number}\n")
    (workspace / ".env").write_text("KEY=1\n")
    # A workspace is normally at rest: on the disk, and with no folder changed in the last moments.
    os.sync()
    time.sleep(2.1)


async def one_run(home: Home, workspace: Path, name: str) -> dict[str, float]:
    times: dict[str, float] = {}

    async def timed(step: str, work: Awaitable[T]) -> T:
        began = time.perf_counter()
        result = await work
        times[step] = time.perf_counter() - began
        return result

    stages = StageFolder(home, SandboxConfig(staging="overlay"))
    stage = await timed("open", stages.open(name, workspace, Access(hidden=PermissionsConfig().secrets)))
    await timed("first read", stage.run(Command(["cat", TARGET])))
    await timed("edit", stage.run(Command(["sh", "-c", f"echo {name} >> {TARGET}"], view="write")))
    seen = await timed("second read", stage.run(Command(["cat", TARGET])))
    await timed("diff", stage.diff())
    await timed("apply", stage.apply())
    await timed("release", stage.release())
    if seen.stdout != (workspace / TARGET).read_bytes() or name.encode() not in seen.stdout:
        raise SystemExit("the edit did not arrive")
    return times | {"whole run": sum(times.values())}


def main() -> None:
    parser = argparse.ArgumentParser(description="Time what staging adds to a run that edits one file.")
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--per-folder", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    samples = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        fill(root / "workspace", options.files, options.per_folder)
        for number in range(options.rounds):
            times = asyncio.run(one_run(Home(root / "home", root / "home"), root / "workspace", f"run-{number}"))
            for step, seconds in times.items():
                samples[step].append(seconds * 1000)
    for step, values in samples.items():
        print(f"{step:12} median {statistics.median(values):5.0f} ms   slowest {max(values):5.0f} ms")


if __name__ == "__main__":
    main()
