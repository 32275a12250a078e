"""Time of two queries of a generated bank export, through a daemon: `python -m scripts.bench.tables [MEGABYTES]`."""

import random
import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

from tests.box import Box
from tests.scripted import call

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
    megabytes = int(sys.argv[1]) if len(sys.argv) > 1 else 300
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        box = Box(Path(folder))
        box.start()
        cents = write_export(box.workspace / "export.csv", megabytes)
        print(f"{megabytes} MB, whose sum is {cents / 100:.2f}")
        for sql in ("select sum(betrag) from t", "select count(*) from t where datum >= '2025-01-01'"):
            began = time.monotonic()
            box.run(call("query_table", path="export.csv", sql=sql), "Done.", task="Go on.")
            print(f"{time.monotonic() - began:.2f} s for the run: {box.model.results()[-1]}")
        box.stop()
        box.model.close()


if __name__ == "__main__":
    main()
