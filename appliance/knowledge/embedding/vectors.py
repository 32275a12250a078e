"""The index's vectors in memory, kept level with the database by reading only what is new."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
_BLOCK = 32_768
_GONE = -1
_OF_FILES = """
    SELECT vectors.id FROM json_each(?) CROSS JOIN chunks ON file = value CROSS JOIN vectors USING (digest, collection)
"""


class _Block(NamedTuple):
    ids: NDArray[np.int64]
    collections: NDArray[np.int64]
    rows: Floats


class Vectors:
    def __init__(self, database: str) -> None:
        self._db = sqlite3.connect(database, timeout=30, isolation_level=None)
        self._blocks: list[_Block] = []
        self._last = 0
        self._last_dropped = self._db.execute("SELECT coalesce(max(id), 0) FROM dropped").fetchone()[0]

    def nearest(
        self, query: Floats, collections: Collection[int], count: int, also: Sequence[int], files: Sequence[int] | None
    ) -> tuple[list[tuple[int, float]], float]:
        """The ids of the nearest and of those in `also`, each with its similarity. And the mean similarity of all."""
        self._refresh()
        if not self._blocks:
            return [], 0
        wanted = np.isin(np.concatenate([block.collections for block in self._blocks]), list(collections))
        ids = np.concatenate([block.ids for block in self._blocks])
        if files is not None:
            wanted &= np.isin(ids, [id_ for (id_,) in self._db.execute(_OF_FILES, (json.dumps(files),))])
        ids = ids[wanted]
        scores = np.concatenate([block.rows @ query for block in self._blocks])[wanted]
        if not len(ids):
            return [], 0
        best = np.argpartition(-scores, min(count, len(ids)) - 1)[:count]
        asked = np.minimum(np.searchsorted(ids, np.array(also, dtype=np.int64)), len(ids) - 1)
        picked = np.concatenate([best, asked[ids[asked] == also]])
        return list(zip(ids[picked].tolist(), scores[picked].tolist(), strict=True)), float(scores.mean())

    def _refresh(self) -> None:
        dropped = self._db.execute("SELECT id, vector FROM dropped WHERE id > ?", (self._last_dropped,)).fetchall()
        if dropped:
            self._last_dropped = max(id_ for id_, _ in dropped)
            for block in self._blocks:
                block.collections[np.isin(block.ids, [vector for _, vector in dropped])] = _GONE
            self._blocks = [_compacted(block) for block in self._blocks if (block.collections != _GONE).any()]
        cursor = self._db.execute("SELECT id, collection, vector FROM vectors WHERE id > ? ORDER BY id", (self._last,))
        while rows := cursor.fetchmany(_BLOCK):
            ids, collections, vectors = zip(*rows, strict=True)
            matrix = np.frombuffer(b"".join(vectors), dtype=np.float32).reshape(len(rows), -1)
            self._add(_Block(np.array(ids), np.array(collections), matrix))
            self._last = ids[-1]

    def _add(self, block: _Block) -> None:
        # Joining blocks of like size keeps them few, without copying the large ones at every edit.
        while self._blocks and len(self._blocks[-1].ids) < min(2 * len(block.ids), _BLOCK):
            pairs: Iterable[Any] = zip(self._blocks.pop(), block, strict=True)
            block = _Block(*map(np.concatenate, pairs))
        self._blocks.append(block)


def _compacted(block: _Block) -> _Block:
    live = block.collections != _GONE
    return block if live.mean() > 0.75 else _Block(block.ids[live], block.collections[live], block.rows[live])
