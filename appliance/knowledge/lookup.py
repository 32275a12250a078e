"""Reading the index for a search."""

import json
from bisect import bisect_right
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from itertools import accumulate, islice, takewhile
from math import log
from sqlite3 import Connection
from typing import Literal, NamedTuple

from appliance.core.formats.folding import plain
from appliance.core.knowledge import MOST_COUNTED, Passage
from appliance.knowledge.keywords import any_of
from appliance.knowledge.records import spelt

MOST_SCORED = 6000
"""FTS5 scores every row that matches, so only the rarest words, up to this many rows, bring rows in."""
_MOST_WORDS = 256
_MOST_KEPT_WORDS = 32
_MOST_COPIES = 20
_STEM = 6
_IN = "IN (SELECT value FROM json_each(?))"


class Scope(NamedTuple):
    """Part of the index."""

    column: Literal["collection", "file"]
    ids: Collection[int]


class Keywords:
    def __init__(self) -> None:
        self._common: dict[str, int] = {}
        self._size = 0

    def best(self, db: Connection, words: list[str], within: Scope | None, count: int) -> dict[int, float]:
        """BM25 by chunk id, for the best stretches."""
        size = db.execute("SELECT count(*) FROM words_docsize").fetchone()[0]
        if abs(size - self._size) > self._size / 10:
            self._common, self._size = {}, size
        rows = {word: self._rows(db, word) for word in words[:_MOST_WORDS]}
        ordered = sorted(filter(rows.get, rows), key=rows.__getitem__)[:_MOST_KEPT_WORDS]
        fitting = bisect_right(list(accumulate(rows[word] for word in ordered)), MOST_SCORED)
        rare = ordered[: max(fitting, 1)]
        # BM25 gives no weight to a word that is in half the rows.
        common = [word for word in ordered[len(rare) :] if rows[word] < size / 2]
        scores = _scored(db, any_of(rare), within, count) if rare else {}
        if common:
            scores |= _scored(db, f"({any_of(rare)}) AND ({any_of(common)})", within, count)
        if len(scores) < count and len(rare) < len(ordered) and within is not None:
            # The rare words may all lie in other collections.
            scores = _scored(db, any_of(ordered), within, count)
        worth = {word[:_STEM]: log(1 + size / rows[word]) for word in ordered}
        best = sorted(scores.items(), key=lambda item: -item[1])[:count]
        return {chunk: score * share for first, score in best for chunk, share in _shares(db, first, worth)}

    def _rows(self, db: Connection, word: str) -> int:
        if (rows := self._common.get(word)) is None:
            rows = db.execute("SELECT count(*) FROM words WHERE words MATCH ?", (any_of([word]),)).fetchone()[0]
            if rows > MOST_SCORED:
                self._common[word] = rows
        return rows


def matching_files(db: Connection, words: list[str], within: Scope | None) -> int:
    """How many files hold one of the words."""
    limited = f"AND {within.column} {_IN}" if within is not None else ""
    query = f"SELECT DISTINCT file FROM words JOIN chunks ON id = words.rowid WHERE words MATCH ? {limited} LIMIT ?"
    scope = [json.dumps(list(within.ids))] if within is not None else []
    return len(db.execute(query, (any_of(words[:_MOST_WORDS]), *scope, MOST_COUNTED)).fetchall()) if words else 0


def _scored(db: Connection, match: str, within: Scope | None, count: int) -> dict[int, float]:
    limited = f"AND (SELECT {within.column} FROM chunks WHERE id = words.rowid) {_IN}" if within is not None else ""
    query = f"SELECT rowid, -bm25(words) AS score FROM words WHERE words MATCH ? {limited} ORDER BY score DESC LIMIT ?"
    return dict(db.execute(query, (match, *([json.dumps(list(within.ids))] if within is not None else []), count)))


def _shares(db: Connection, first: int, worth: Mapping[str, float]) -> list[tuple[int, float]]:
    """A stretch's chunks, each with how much of the query it holds beside the one that holds most."""
    with closing(db.execute("SELECT id, stretch, text FROM chunks WHERE id >= ? ORDER BY id", (first,))) as following:
        chunks = [(id_, text) for id_, _, text in takewhile(lambda row: row[1] == first, following)]
    texts = {id_: plain(text) for id_, text in chunks} if len(chunks) > 1 else {}
    held = {id_: sum(weight for stem, weight in worth.items() if stem in text) for id_, text in texts.items()}
    most = max(held.values(), default=0)
    return [(id_, (share / most) ** 0.5) for id_, share in held.items() if share] or [(first, 1)]


def vectors_of(db: Connection, chunks: Collection[int]) -> dict[int, int]:
    """By chunk id. A chunk that is not yet embedded has none."""
    query = f"SELECT chunks.id, vectors.id FROM chunks JOIN vectors USING (digest, collection) WHERE chunks.id {_IN}"
    return dict(db.execute(query, (json.dumps(list(chunks)),)))


def chunks_of(db: Connection, vectors: Collection[int], files: Collection[int] | None) -> dict[int, int]:
    """The vector of each chunk that has one of these, and lies in one of the files if any are given."""
    query = "SELECT chunks.id, file FROM vectors JOIN chunks USING (digest, collection) WHERE vectors.id = ?"
    found: dict[int, int] = {}
    for vector in vectors:
        with closing(db.execute(query, (vector,))) as rows:
            chunks = (chunk for chunk, file in rows if files is None or file in files)
            found |= dict.fromkeys(islice(chunks, _MOST_COPIES), vector)
    return found


def first_chunks(db: Connection, files: Sequence[int]) -> list[int]:
    """Of those files that have any text."""
    firsts = dict(db.execute(f"SELECT file, min(id) FROM chunks WHERE file {_IN} GROUP BY file", (json.dumps(files),)))
    return [firsts[file] for file in files if file in firsts]


def passages(db: Connection, chunks: Sequence[int]) -> dict[int, Passage]:
    rows = db.execute(
        "SELECT chunks.id, files.path, name, heading, page, line, text FROM chunks JOIN files ON files.id = file "
        f"JOIN collections ON collections.id = chunks.collection WHERE chunks.id {_IN}",
        (json.dumps(list(chunks)),),
    )
    return {
        id_: Passage(source=spelt(path), collection=name, heading=heading, page=page, line=line, text=text)
        for id_, path, name, heading, page, line, text in rows
    }


def any_vector(db: Connection) -> bool:
    return db.execute("SELECT 1 FROM vectors LIMIT 1").fetchone() is not None
