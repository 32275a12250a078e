"""The daemon's own time for one turn of a conversation, as the conversation grows. The model is a script."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from tests.box import Box


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=500)
    turns = parser.parse_args().turns
    with tempfile.TemporaryDirectory() as folder:
        box = Box(Path(folder))
        box.spawn()
        try:
            run, seconds = box.run(task="Hello"), []
            for turn in range(1, turns + 1):
                began = time.perf_counter()
                box.run(task=f"What comes after {turn}?", continues=run.id)
                seconds.append(time.perf_counter() - began)
                if turn in (50, turns // 2, turns):
                    print(f"turn {turn}: {1000 * statistics.median(seconds[-40:]):.0f} ms")
        finally:
            box.stop()
            box.model.close()


if __name__ == "__main__":
    main()
