"""Time search on a large synthetic index, and a sync of unchanged files, through a daemon and HTTP.

Chunks are 120 words drawn by Zipf's law from 50,000, with random vectors. Queries are 10 words drawn likewise, so
most hold several words that are in most chunks. The query is embedded by the real embedder.
"""

import argparse
import json
import os
import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from itertools import product
from pathlib import Path

import numpy as np

from appliance.cli.connect import connected
from appliance.client import Client

_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprtv" for vowel in "aiou"]
_WORDS = np.array(["".join(parts) for parts in product(_SYLLABLES, repeat=3)][:50_000])
_SHARES = np.cumsum(1 / np.arange(1, len(_WORDS) + 1))
_RANDOM = np.random.default_rng(0)
_BATCH = 10_000


def texts(count: int, words: int) -> list[str]:
    drawn = np.searchsorted(_SHARES, _RANDOM.random((count, words)) * _SHARES[-1])
    return [" ".join(row) for row in _WORDS[drawn].tolist()]


def grow(database: Path, chunks: int) -> None:
    """Straight into the tables, as further chunks of the files that are there."""
    with closing(sqlite3.connect(database)) as db:
        files = db.execute("SELECT id, collection FROM files").fetchall()
        size = db.execute("SELECT length(vector) / 4 FROM vectors").fetchone()[0]
        while (last := db.execute("SELECT max(id) FROM chunks").fetchone()[0]) < chunks:
            new = list(enumerate(texts(min(_BATCH, chunks - last), 120), last + 1))
            vectors = _RANDOM.standard_normal((len(new), size), dtype=np.float32) / np.float32(size**0.5)
            rows = [(id_, *files[id_ % len(files)], id_.to_bytes(16), text) for id_, text in new]
            with db:
                db.executemany("INSERT INTO chunks VALUES (?1, ?2, ?3, ?4, NULL, NULL, NULL, ?5, '', ?1)", rows)
                db.executemany("INSERT INTO words (rowid, name, text) VALUES (?, '', ?)", new)
                db.executemany(
                    "INSERT INTO vectors VALUES (NULL, ?, ?, ?)",
                    ((row[3], row[2], vector.tobytes()) for row, vector in zip(rows, vectors, strict=True)),
                )


def sync(client: Client) -> float:
    began = time.perf_counter()
    client.sync()
    while (status := client.index(wait=30)).collections[0].working:
        if status.failure:
            raise SystemExit(status.failure)
    return time.perf_counter() - began


def search(client: Client, query: str) -> float:
    began = time.perf_counter()
    found = client.search(query)
    if found.notice or len(found.results) != 10:
        raise SystemExit(f"the search was not whole: {found.notice}")
    return 1000 * (time.perf_counter() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("embedder", type=Path, help="its folder")
    parser.add_argument("--files", type=int, default=10_000)
    parser.add_argument("--chunks", type=int, nargs="+", default=[100_000, 1_000_000])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        home, folder = Path(scratch, "home"), Path(scratch, "docs")
        home.mkdir()
        for number in range(options.files):
            (folder / str(number // 100)).mkdir(parents=True, exist_ok=True)
            (folder / str(number // 100) / f"{number}.txt").write_text(f"note {number % 10}")
        embedding = f"[embedding]\nmodel = {json.dumps(str(options.embedder.resolve()))}\n"
        (home / "config.toml").write_text(f"{embedding}[collections.docs]\npath = {json.dumps(str(folder))}\n")
        os.environ["APPLIANCE_HOME"] = str(home)
        with connected() as client:
            print(f"indexing {options.files} short files: {sync(client):.1f} s")
            print(f"syncing them unchanged: {statistics.median(sync(client) for _ in range(5)):.2f} s")
            for chunks in options.chunks:
                grow(home / "index.db", chunks)
                first, *times = (search(client, query) for query in texts(101, 10))
                median, slow = statistics.median(times), sorted(times)[94]
                print(f"{chunks} chunks: first {first:.0f} ms, median {median:.0f} ms, 95th percentile {slow:.0f} ms")


if __name__ == "__main__":
    main()
