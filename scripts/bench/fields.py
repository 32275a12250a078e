"""How many fields the default model fills rightly, through the daemon of APPLIANCE_HOME, on made-up receipts.

python -m scripts.bench.fields --scratch DIR [--receipts 30] [--seed 0]

The receipts are photos and scans, so a figure covers OCR, the model and the check together.
"""

import argparse
import time
from collections import Counter
from pathlib import Path

from appliance.cli.connect import connected
from appliance.core.config.home import Home
from appliance.core.config.knowledge import CollectionConfig, FieldConfig
from appliance.inference.catalog import config_file
from scripts.bench import pages

_VERDICTS = ("right", "right and marked", "wrong and marked", "wrong", "lacking")
FIELDS = {
    "total": FieldConfig(type="number", about="The amount paid"),
    "date": FieldConfig(type="date", about="The day of the purchase"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scratch", type=lambda text: Path(text).resolve(), required=True)
    parser.add_argument("--receipts", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    folder, right = options.scratch / "receipts", dict[tuple[str, str], object]()
    folder.mkdir(parents=True, exist_ok=True)
    for seed in range(options.seed, options.seed + options.receipts):
        receipt, how = pages.receipt(seed), pages.SPOILINGS[seed % len(pages.SPOILINGS)]
        name = f"{seed}-{how}.jpg"
        if not (folder / name).exists():
            (folder / name).write_bytes(pages.spoilt(pages.drawn(receipt.rows, seed), how, seed))
        right |= {(name, "total"): float(receipt.total.replace(",", ".")), (name, "date"): str(receipt.day)}
    config_file.add_collection(Home.find(), "receipts", CollectionConfig(path=folder, fields=FIELDS))
    began, counts = time.monotonic(), Counter[tuple[str, str]]()
    with connected() as client:
        while (status := client.index(["receipts"], wait=30)).collections[0].working:
            if status.failure:
                raise SystemExit(status.failure)
        values = [value for value in client.fields("receipts") if (value.source, value.field) in right]
    for value in values:
        wanted = right[value.source, value.field]
        verdict = "right" if value.value == wanted else "lacking" if value.value is None else "wrong"
        verdict += " and marked" if value.doubt and value.value is not None else ""
        counts[value.field, verdict] += 1
        if verdict != "right":
            given = f"{value.value or value.lack}: {value.context or value.written}"
            print(f"{value.source}: {value.field} is {wanted}, and came out as {given}")
    for field in FIELDS:
        print(f"{field}: " + ", ".join(f"{counts[field, each]} {each}" for each in _VERDICTS))
    print(f"{options.receipts} receipts in {time.monotonic() - began:.0f} s")


if __name__ == "__main__":
    main()
