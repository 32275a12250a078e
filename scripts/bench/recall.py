"""How long the tool `recall` takes over many conversations, once they are indexed.

python -m scripts.bench.recall [--conversations 10000] [--embedder FOLDER]

The conversations are copies of one run's log, with words drawn by Zipf's law. With an embedder, their stored vectors
are random, which costs a search the same as real ones.
"""

import argparse
import json
import random
import sqlite3
import statistics
import tempfile
from contextlib import closing
from itertools import accumulate
from pathlib import Path

import numpy as np

from tests.box import Box
from tests.scripted import call

WORDS = [f"word{number}" for number in range(20_000)]
WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
DIMENSIONS = 384


def text(length: int) -> str:
    return " ".join(random.choices(WORDS, cum_weights=WEIGHTS, k=length))


def multiply(box: Box, count: int) -> None:
    first = box.run("ANSWER", task="QUESTION").id
    with closing(sqlite3.connect(box.home.database)) as db, db:
        kept = "SELECT seq, type, data FROM events WHERE type IN ('asked', 'answered', 'status')"
        events, (run,) = db.execute(kept).fetchall(), db.execute("SELECT * FROM runs").fetchall()
        for number in range(count):
            name, question, answer = f"{number:012x}", text(15), text(120)
            filled = [
                (name, *event, data.replace("QUESTION", question).replace("ANSWER", answer)) for *event, data in events
            ]
            db.executemany("INSERT INTO events VALUES (?, ?, ?, ?)", filled)
            row = [cell.replace(first, name) if isinstance(cell, str) else cell for cell in run]
            db.execute(f"INSERT INTO runs VALUES ({', '.join('?' * len(row))})", row)


def give_vectors(box: Box) -> None:
    with closing(sqlite3.connect(box.home.index)) as db, db:
        for id_, shelf in db.execute("SELECT id, shelf FROM exchanges WHERE vector IS NULL").fetchall():
            vector = (np.random.default_rng(id_).normal(size=DIMENSIONS) / DIMENSIONS**0.5).astype(np.float32)
            added = db.execute("INSERT INTO vectors VALUES (NULL, NULL, ?, ?)", (shelf, vector.tobytes()))
            db.execute("UPDATE exchanges SET vector = ? WHERE id = ?", (added.lastrowid, id_))


def milliseconds(box: Box) -> float:
    """As the run's log has it."""
    (finished,) = box.events(box.run(call("recall", query=text(4)), "Done."), "tool_finished")
    assert finished.output.startswith("A chat on"), finished.output
    return float(finished.seconds * 1000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--conversations", type=int, default=10_000)
    parser.add_argument("--embedder", help=f"One whose vectors have {DIMENSIONS} dimensions.")
    options = parser.parse_args()
    random.seed(0)
    with tempfile.TemporaryDirectory() as folder:
        box = Box(Path(folder))
        box.configure(f"[embedding]\nmodel = {json.dumps(options.embedder or 'absent')}")
        try:
            multiply(box, options.conversations)
            print(f"the first, which builds the index: {milliseconds(box):.0f} ms")
            if options.embedder:
                give_vectors(box)
                milliseconds(box)
            times = [milliseconds(box) for _ in range(20)]
            print(f"then: a median of {statistics.median(times):.0f} ms, and at most {max(times):.0f} ms")
        finally:
            box.stop()
            box.model.close()


if __name__ == "__main__":
    main()
