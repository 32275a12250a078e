"""How many totals and dates the default model fills rightly, through the daemon of APPLIANCE_HOME, on receipts.

python -m scripts.bench.fields --scratch DIR [--receipts 30] [--seed 0]
python -m scripts.bench.fields --labelled DIR [--quiet]

Made-up receipts are photos and scans, so a figure covers OCR, the model and the check together. A labelled folder has
its own receipts, and a labels.json such as {"a.jpg": {"total": 12.3, "date": "2025-03-04"}}.
"""

import argparse
import json
import time
from collections import Counter
from pathlib import Path

from appliance.cli.connect import connected
from appliance.core.config.home import Home
from appliance.core.config.knowledge import CollectionConfig
from appliance.fields.asking import paper_fields
from appliance.inference.catalog import config_file
from scripts.bench import pages

_VERDICTS = ("right", "right and marked", "wrong and marked", "wrong", "lacking")
_ROUNDING = 0.05
Labels = dict[str, dict[str, object]]


def made_up(folder: Path, seeds: range) -> Labels:
    folder.mkdir(parents=True, exist_ok=True)
    labels = Labels()
    for seed in seeds:
        receipt, how = pages.receipt(seed), pages.SPOILINGS[seed % len(pages.SPOILINGS)]
        name = f"{seed}-{how}.jpg"
        if not (folder / name).exists():
            (folder / name).write_bytes(pages.spoilt(pages.drawn(receipt.rows, seed), how, seed))
        labels[name] = {"total": float(receipt.total.replace(",", ".")), "date": str(receipt.day)}
    return labels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--scratch", type=lambda text: Path(text).resolve())
    source.add_argument("--labelled", type=lambda text: Path(text).resolve())
    parser.add_argument("--receipts", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--quiet", action="store_true", help="Print only the counts, for receipts that are held out.")
    options = parser.parse_args()
    if folder := options.labelled:
        labels = json.loads((folder / "labels.json").read_text())
    else:
        labels = made_up(folder := options.scratch / "receipts", range(options.seed, options.seed + options.receipts))
    right = {(name, field): value for name, values in labels.items() for field, value in values.items()}
    collection = CollectionConfig(path=folder, fields=paper_fields(), exclude=("labels.json",))
    config_file.add_collection(Home.find(), "receipts", collection)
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
        if isinstance(value.value, float) and value.value != wanted:
            counts[value.field, "near"] += abs(value.value - wanted) <= _ROUNDING
        if verdict != "right" and not options.quiet:
            given = f"{value.value or value.lack}: {value.context or value.written}"
            print(f"{value.source}: {value.field} is {wanted}, and came out as {given}")
    for field in ("total", "date"):
        print(f"{field}: " + ", ".join(f"{counts[field, each]} {each}" for each in _VERDICTS))
    print(f"{counts['total', 'near']} of the wrong totals are within {_ROUNDING}, as before a till's rounding")
    print(f"{len(labels)} receipts in {time.monotonic() - began:.0f} s")


if __name__ == "__main__":
    main()
