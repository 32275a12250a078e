"""Finding a person's facts and earlier conversations, by their words and, with an embedder, by their meaning."""

import asyncio
import json
import re
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from datetime import date
from itertools import islice
from typing import NamedTuple

from appliance.core.errors import ModelError
from appliance.core.events import Log
from appliance.core.knowledge import Fact
from appliance.core.memory import Exchange
from appliance.core.run import RunSummary
from appliance.knowledge import keywords, past_runs, ranking, relevance
from appliance.knowledge.database import Database
from appliance.knowledge.embedding.embedder import Embedder
from appliance.knowledge.embedding.encoders import Encoder
from appliance.knowledge.memory.household import HouseholdMemory
from appliance.knowledge.past_runs import MaySee

_FACTS, _EXCHANGES = 5, 4
_DEPTH = 50
_FACTS_BY_MEANING = 500
"""The newest. They have no stored vectors, so a worker that has just started embeds them while a person waits."""
_EMBEDDED_AT_ONCE = 32
_EMBEDDED_CHARACTERS = 2000
_SHOWN_CHARACTERS = 800
_PAUSE_SECONDS = 120


class _Hit(NamedTuple):
    id: int
    vector: int | None
    at: float
    text: str


class Recall:
    def __init__(self, db: Database, embedder: Embedder, log: Log, household: HouseholdMemory) -> None:
        self._db, self._embedder, self._log, self._household = db, embedder, log, household

    async def find(
        self, person: str | None, may_see: MaySee, query: str, staged: Mapping[str, bytes | None]
    ) -> tuple[list[Fact], list[Exchange]]:
        """The best of each, expired facts too. `staged` stands in for the folder's files, and None is deleted."""
        if not (terms := relevance.telling(query)[: past_runs.MOST_WORDS]):
            return [], []
        facts = await asyncio.to_thread(self._household.of(person).as_staged, staged)
        texts = [f"{fact.title or fact.name}: {fact.text}" for fact in facts]
        await past_runs.catch_up(self._db, self._log)

        def own(run: RunSummary) -> bool:
            return run.person == person and may_see(run)

        shelf = past_runs.shelf_of(person)
        fact_scores = await asyncio.to_thread(_keyword_scores, texts, terms)
        found = await self._db.read(_by_words, terms, shelf, own)
        hits, scores = {hit.id: hit for hit in found}, {hit.id: score for hit, score in found.items()}
        with suppress(ModelError):  # Keywords still work, and `index status` tells of the failure.
            if encoder := await self._embedder.ready():
                await self._embed_some(encoder)
                known = [hit.vector for hit in hits.values() if hit.vector]
                of_vectors, of_texts = await self._likeness(query, shelf, known, texts[:_FACTS_BY_MEANING])
                near = await self._db.read(_by_vectors, of_vectors, own)
                hits |= {hit.id: hit for hit in near}
                scores = _fused(scores, {hit.id: of_vectors[hit.vector or 0] for hit in near})
                fact_scores = _fused(fact_scores, dict(enumerate(of_texts)))
        best = sorted(scores, key=lambda id_: (-scores[id_], -hits[id_].at))[:_EXCHANGES]
        return (
            [facts[at] for at in sorted(fact_scores, key=lambda at: (-fact_scores[at], at))[:_FACTS]],
            [Exchange(date.fromtimestamp(hits[id_].at), _excerpt(hits[id_].text, terms)) for id_ in best],
        )

    async def keep_up(self) -> None:
        """So that a search finds little left to do."""
        while True:
            await asyncio.sleep(_PAUSE_SECONDS)
            await past_runs.catch_up(self._db, self._log)
            with suppress(ModelError):
                while await self._db.read(_unembedded, 1) and (encoder := await self._embedder.ready()):
                    await self._embedder.give_way()
                    await self._embed_some(encoder)

    async def _embed_some(self, encoder: Encoder) -> None:
        if waiting := await self._db.read(_unembedded, _EMBEDDED_AT_ONCE):
            vectors, _ = await self._embedder.embed([encoder.passage_prefix + text for text in waiting.values()])
            await self._db.write(_save_vectors, dict(zip(waiting, vectors, strict=True)))

    async def _likeness(
        self, query: str, shelf: int, also: list[int], texts: Sequence[str]
    ) -> tuple[dict[int, float], list[float]]:
        """How like the query the shelf's nearest vectors are, and those in `also`, and each of the texts."""
        texts = [text[:_EMBEDDED_CHARACTERS] for text in texts]
        near = await self._embedder.ask(
            "nearest", query=query, collections=[shelf], count=_DEPTH, also=also, texts=texts
        )
        return (
            {vector: relevance.likeness(each, near["unrelated"]) for vector, each in near["similarities"]},
            [relevance.likeness(each, near["unrelated"]) for each in near["texts"]],
        )


def _fused(by_words: Mapping[int, float], likeness: Mapping[int, float]) -> dict[int, float]:
    """What shares no word with the query must be like it."""
    meaning = {id_: alike for id_, alike in likeness.items() if id_ in by_words or not relevance.is_unlike(alike)}
    return ranking.fuse(by_words, meaning, 0, 0.5)


def _keyword_scores(texts: Iterable[str], terms: list[str]) -> dict[int, float]:
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f"CREATE VIRTUAL TABLE texts USING fts5 (text, tokenize = '{keywords.TOKENIZER}')")
        db.executemany("INSERT INTO texts (rowid, text) VALUES (?, ?)", enumerate(map(keywords.indexed, texts)))
        return dict(db.execute("SELECT rowid, -rank FROM texts WHERE texts MATCH ?", (keywords.any_of(terms),)))


def _excerpt(text: str, terms: list[str]) -> str:
    """Of a long exchange, its beginning and the sentences that best match, in their order."""
    if len(text) <= _SHOWN_CHARACTERS:
        return text
    pieces = [piece[: _SHOWN_CHARACTERS // 3] for piece in re.split(r"\n+|(?<=[.!?]) +", text)]
    scores, room, kept = _keyword_scores(pieces, terms), _SHOWN_CHARACTERS, set()
    for at in sorted(range(len(pieces)), key=lambda at: (at > 0, -scores.get(at, 0))):
        if (room := room - len(pieces[at])) < 0:
            break
        kept.add(at)
    return " ".join(pieces[at] + ("" if at + 1 in kept else " […]") for at in sorted(kept))


def _by_words(db: sqlite3.Connection, terms: list[str], shelf: int, may_see: MaySee) -> dict[_Hit, float]:
    query = (
        "SELECT run, -rank, id, vector, at, exchanges.text FROM run_words JOIN exchanges ON id = run_words.rowid "
        "WHERE run_words MATCH ? AND shelf = ? ORDER BY rank"
    )
    visible = past_runs.visible_runs(db, may_see)
    rows = (row for row in db.execute(query, (keywords.any_of(terms), shelf)) if visible(row[0]))
    return {_Hit(*hit): score for _, score, *hit in islice(rows, _DEPTH)}


def _by_vectors(db: sqlite3.Connection, vectors: Iterable[int], may_see: MaySee) -> list[_Hit]:
    query = (
        "SELECT run, id, vector, at, text FROM exchanges "
        "WHERE shelf IS NOT NULL AND vector IN (SELECT value FROM json_each(?))"
    )
    visible = past_runs.visible_runs(db, may_see)
    return [_Hit(*hit) for run_id, *hit in db.execute(query, (json.dumps(list(vectors)),)) if visible(run_id)]


def _unembedded(db: sqlite3.Connection, most: int) -> dict[int, str]:
    query = "SELECT id, substr(text, 1, ?) FROM exchanges WHERE shelf IS NOT NULL AND vector IS NULL"
    return dict(db.execute(f"{query} ORDER BY id DESC LIMIT ?", (_EMBEDDED_CHARACTERS, most)))


def _save_vectors(db: sqlite3.Connection, vectors: Mapping[int, bytes]) -> None:
    """An exchange may have been deleted meanwhile, or embedded by another search."""
    insert = "INSERT INTO vectors SELECT NULL, NULL, shelf, ? FROM exchanges WHERE id = ? AND vector IS NULL"
    for id_, vector in vectors.items():
        if (added := db.execute(insert, (vector, id_))).rowcount:
            db.execute("UPDATE exchanges SET vector = ? WHERE id = ?", (added.lastrowid, id_))
