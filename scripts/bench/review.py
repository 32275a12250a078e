"""Takes many changes through a real daemon: stage, review, push, apply and undo. The model is scripted.

    python -m scripts.bench.review [--files 5000 50000] [--shell]

One folder is moved with the `move` tool, and 30 files are deleted. With `--shell`, a script sorts each file by itself.
All the while `/healthz` is asked from another process.
"""

import argparse
import multiprocessing
import tempfile
import time
import urllib.request
from pathlib import Path

import psutil

from appliance.core.run import Run
from appliance.tasks.push.wording import about_run
from tests.box import Box
from tests.scripted import call, shell

DELETED = 30
SORT = """python -c 'import os
for year in range(2000, 2025): os.makedirs(f"Bills/{year}")
for folder in os.listdir("in"):
    for name in os.listdir(f"in/{folder}"):
        os.rename(f"in/{folder}/{name}", f"Bills/{2000 + int(name[:-4]) % 25}/{name}")'
"""


def watch(url, slowest):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    while True:
        began = time.perf_counter()
        opener.open(f"{url}/healthz").close()
        slowest.value = max(slowest.value, time.perf_counter() - began)
        time.sleep(0.05)


def measure(folder, files, by_shell):
    """For each step, its seconds, the daemon's CPU seconds, and the slowest answer of `/healthz`."""
    box, costs = Box(folder), {}
    box.write({f"in/{n // 500}/{n}.txt": f"bill {n}" for n in range(files)})
    box.write({f"old/{n}.txt": f"old {n}" for n in range(DELETED)})
    box.configure("[sandbox]\nseconds = 600")
    box.spawn()
    slowest, daemon = multiprocessing.Value("d", 0), psutil.Process(box.process.pid)
    watcher = multiprocessing.get_context("fork").Process(target=watch, args=(box.client.url, slowest), daemon=True)

    def step(name, work):
        slowest.value, began, cpu = 0, time.perf_counter(), sum(daemon.cpu_times()[:2])
        result = work()
        costs[name] = time.perf_counter() - began, sum(daemon.cpu_times()[:2]) - cpu, slowest.value
        return result

    def ask(method, action=""):
        return box.http(method, f"/v1/runs/{run.id}{action}").raise_for_status().content

    try:
        box.run("Hello.")
        watcher.start()
        moves = shell(SORT) if by_shell else call("move", source="in", destination="Bills/2026")
        run = step("stage", lambda: box.run(moves, shell("rm old/*"), "Done.", mode="review"))
        if run.standing.staged.counts != {"deleted": DELETED, "moved": files}:
            raise SystemExit(f"the changes were not staged: {run.account}")
        shown = step("show", lambda: ask("GET"))
        step("review", lambda: ask("GET", "/review"))
        step("push", lambda: about_run(Run.model_validate_json(shown), None, []))
        step("apply", lambda: ask("POST", "/apply"))
        applied = sum(1 for _ in box.workspace.glob("Bills/**/*.txt"))
        step("undo", lambda: ask("POST", "/undo"))
        if (applied, sum(1 for _ in box.workspace.glob("in/*/*.txt"))) != (files, files):
            raise SystemExit("the files did not go and come back")
    finally:
        if watcher.is_alive():
            watcher.kill()
        box.stop()
        box.model.close()
    return costs


def main():
    parser = argparse.ArgumentParser(description="Measure a review of many changes.")
    parser.add_argument("--files", type=int, nargs="+", default=[5000, 50_000])
    parser.add_argument("--shell", action="store_true")
    options, first = parser.parse_args(), None
    for files in options.files:
        with tempfile.TemporaryDirectory() as folder:
            costs = measure(Path(folder), files, options.shell)
        for name, (seconds, cpu, slowest) in costs.items():
            print(f"{files:6,} files, {name:8} {seconds:6.2f} s, {cpu:6.2f} CPU s, /healthz {slowest * 1000:4.0f} ms")
        total = sum(cpu for _, cpu, _ in costs.values())
        first = first or (files, total)
        print(f"{files:6,} files, in all {total:.2f} CPU s: {total / first[1]:.1f} times that of {first[0]:,} files")


if __name__ == "__main__":
    main()
