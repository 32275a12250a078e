import argparse
import tempfile
import time
from pathlib import Path

from scripts.faults import apply_kills, breakage, drives, kills, load
from tests.box import Box

PARTS = {
    "kills": kills.kills,
    "apply-kills": apply_kills.apply_kills,
    "drives": drives.drives,
    "disk": breakage.full_disk,
    "engine": breakage.engine,
    "stall": breakage.stalled_server,
    "runaway": breakage.runaway_commands,
    "load": load.many_runs,
    "idle": load.idle,
    "streams": load.streams,
    "api": load.fuzzed_api,
}
_COUNTED = ("kills", "apply-kills", "load")


def main() -> None:
    parser = argparse.ArgumentParser(description="Each part prints its figures, or stops at what is wrong.")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; by default all")
    parser.add_argument("--count", type=int, help=f"how many kills or runs, for {', '.join(_COUNTED)}")
    options = parser.parse_args()
    for name in options.parts or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            box, began = Box(Path(scratch)), time.monotonic()
            count = [options.count] if options.count and name in _COUNTED else []
            try:
                print(f"{name}: {PARTS[name](box, *count)} ({time.monotonic() - began:.0f} s)", flush=True)
            finally:
                box.stop(kill=True)
                box.model.close()


if __name__ == "__main__":
    main()
