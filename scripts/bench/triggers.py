"""The processor time of an idle daemon with many triggers, and how soon one of them starts its task."""

import argparse
import tempfile
import time
from pathlib import Path

import psutil

from tests.box import Box, until


def cpu_seconds(daemon: psutil.Process) -> float:
    """With its workers, both those that live and those that have ended."""
    return sum(sum(each.cpu_times()[:4]) for each in (daemon, *daemon.children(recursive=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--triggers", type=int, default=50)
    parser.add_argument("--files", type=int, default=200, help="In each trigger's folder.")
    parser.add_argument("--seconds", type=float, default=120)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        box = Box(Path(folder))
        box.write({f"{at}/{number}.pdf": "" for at in range(options.triggers) for number in range(options.files)})
        time.sleep(0.1)
        task = 'prompt = "Look."\nworkspace = "files"\non_change = "{}/*.pdf"'
        box.write({f"t{at}.toml": task.format(at) for at in range(options.triggers)}, box.home.tasks)
        box.spawn()
        try:
            time.sleep(15)
            daemon = psutil.Process(box.process.pid)
            before = cpu_seconds(daemon)
            time.sleep(options.seconds)
            print(f"idle: {(cpu_seconds(daemon) - before) / options.seconds:.2%} of a core")
            if options.triggers:
                box.write({"0/new.pdf": "new"})
                dropped = time.time()
                (run,) = until(box.client.runs)
                print(f"the run began {run.created - dropped:.1f} s after its file arrived")
        finally:
            box.stop()
            box.model.close()


if __name__ == "__main__":
    main()
