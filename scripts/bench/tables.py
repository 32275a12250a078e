"""Time and memory of one query over a generated bank export: `python -m scripts.bench.tables [MEGABYTES]`."""

import os
import random
import resource
import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

from appliance.tables.delimited import delimited_grid
from appliance.tables.query import answer

_PAYEES = ("Bäckerei am Markt", "Stadtwerke", "Tankstelle Nord", "Supermarkt", "Apotheke", "Versicherung")


def write_export(path: Path, megabytes: int) -> int:
    """Gives the sum of its amounts, in cents."""
    draw, total, number = random.Random(0), 0, 0
    days = [f"{date(2016, 1, 1) + timedelta(days=day):%d.%m.%Y}" for day in range(3650)]
    with path.open("w", encoding="utf-8") as file:
        file.write("Datum;Empfänger;Verwendungszweck;Betrag\n")
        while file.tell() < megabytes * 10**6:
            for _ in range(10_000):
                cents, number = draw.randrange(1, 50_000), number + 1
                total += cents
                payment = f"{draw.choice(_PAYEES)};Kartenzahlung Beleg {number}"
                file.write(f"{draw.choice(days)};{payment};{cents // 100},{cents % 100:02}\n")
    return total


def main() -> None:
    megabytes = int(sys.argv[1]) if len(sys.argv) > 1 else 500
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SQLITE_TMPDIR"] = folder
        path = Path(folder, "export.csv")
        cents = write_export(path, megabytes)
        began = time.process_time()
        result = answer([delimited_grid(lambda: path.open(encoding="utf-8"))], "select sum(betrag) from t")
        seconds = time.process_time() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{megabytes} MB: {result} (expected {cents / 100:.2f}), {seconds:.1f} CPU seconds, {peak:.0f} MB at most")


if __name__ == "__main__":
    main()
