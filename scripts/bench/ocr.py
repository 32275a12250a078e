"""How many totals and dates OCR reads exactly from made-up receipts, and what a page costs.

python -m scripts.bench.ocr [--pages 4] [--seed 0] [--sandboxed]
"""

import argparse
import asyncio
import re
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

from appliance.core.config.home import Home
from appliance.core.config.knowledge import IndexConfig, SpeechConfig
from appliance.core.documents import UnreadableError
from appliance.documents.extraction import extract
from appliance.documents.reader import SandboxedReader
from appliance.sandbox.process.own_python import OwnPython
from scripts.bench import pages


def _sandboxed(content: bytes) -> str:
    """As `read_file` does it: a new process, and an empty cache."""
    with tempfile.TemporaryDirectory() as name:
        home, config = Home(Path(name), Path(name)), IndexConfig()
        reader = SandboxedReader(OwnPython(home, config.memory_mb), home, config, SpeechConfig)
        return asyncio.run(reader.read("page.jpg", content)).text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=4, help="For each way of spoiling a page.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sandboxed", action="store_true", help="Give the time on the clock, with the start-up.")
    options = parser.parse_args()
    clock = time.monotonic if options.sandboxed else time.process_time
    print(f"| Pages | Totals | Beside their label | Dates | Median {'' if options.sandboxed else 'CPU '}seconds |")
    for kind, how in enumerate(pages.SPOILINGS):
        totals, labelled, dates, seconds = 0, 0, 0, []
        for number in range(options.pages):
            seed = options.seed + kind * options.pages + number
            receipt = pages.receipt(seed)
            content = pages.spoilt(pages.drawn(receipt.rows, seed), how, seed)
            began, text = clock(), ""
            with suppress(UnreadableError):
                text = _sandboxed(content) if options.sandboxed else extract(content, "page.jpg").text
            seconds.append(clock() - began)
            totals += receipt.total in text.split()
            labelled += re.search(rf"(?m)^{re.escape(receipt.label)} +{re.escape(receipt.total)}$", text) is not None
            dates += receipt.written_date in text
        print(f"| {options.pages} {how} | {totals} | {labelled} | {dates} | {median(seconds):.1f} |", flush=True)


if __name__ == "__main__":
    main()
