"""A search: keywords and meaning, fused, and then reranked if there is a reranker."""

from collections.abc import Collection, Sequence

from appliance.core.errors import ModelError
from appliance.core.knowledge import MOST_COUNTED, Found, Passage, SearchRequest
from appliance.knowledge import lookup, ranking, relevance
from appliance.knowledge.database import Database
from appliance.knowledge.embedding.embedder import Embedder
from appliance.knowledge.embedding.encoders import keywords_only
from appliance.knowledge.keywords import words

_DEPTH = 100
_SAMPLED = 3
_RERANKED = 20
_NEAREST = 3


class Search:
    def __init__(self, db: Database, embedder: Embedder) -> None:
        self._db, self._embedder, self._keywords = db, embedder, lookup.Keywords()

    async def find(
        self, request: SearchRequest, within: Collection[int], everywhere: bool, files: set[int] | None
    ) -> Found:
        """`within` are collections, and `files` those of theirs that the request's filters leave."""
        wanted = request.offset + request.k
        depth, embedder = max(_DEPTH, 2 * wanted), self._embedder
        scope = None if everywhere else lookup.Scope("collection", within)
        scope = scope if files is None else lookup.Scope("file", files)
        keywords: dict[int, float] = {}
        if request.method != "meaning":
            keywords = await self._db.read(self._keywords.best, words(request.query), scope, depth)
        scores, notice, reranks = ranking.fuse(keywords, {}, 0, 0), embedder.notice, embedder.reranks
        alike: float | None = None
        try:
            if request.method != "keywords" and embedder.encoder:
                fused, alike = await self._fused(request.query, keywords, within, files, depth)
                scores = fused or scores
        except ModelError as error:
            notice, reranks = keywords_only(error), False
        is_fused = request.method == "fused"
        if is_fused and relevance.is_unlike(alike) and not await self._has_words(request, keywords, scope):
            return Found(results=(), notice=_joined("nothing in the documents matches", notice))
        best = sorted(scores, key=lambda chunk: (-scores[chunk], chunk))[: max(3 * wanted + _RERANKED, _DEPTH)]
        found = await self._ranked(best, scores)
        try:
            if is_fused and reranks and found:
                found = await self._reranked(request.query, found, max(wanted, _RERANKED))
        except ModelError as error:
            notice = f"the results are not reranked: {error}"
        if weak := is_fused and relevance.is_weak(request.query, found[:_RERANKED], alike):
            found, notice = found[:_NEAREST], _joined("nothing matches well, and these are only the nearest", notice)
        matching = None
        if request.count:
            telling = [] if weak else relevance.telling(request.query)
            shown = {(passage.collection, passage.source) for passage in found[:wanted]}
            matching = max(len(shown), await self._db.read(lookup.matching_files, telling, scope))
        return Found(results=tuple(found[request.offset : wanted]), notice=notice, matching=matching, weak=weak)

    async def beginnings(self, request: SearchRequest, files: Sequence[int]) -> Found:
        """With no words to look for, the first passage of each file, in their order."""
        firsts = await self._db.read(lookup.first_chunks, files)
        page = firsts[request.offset : request.offset + request.k]
        passages = await self._db.read(lookup.passages, page)
        results = tuple(passages[id_] for id_ in page if id_ in passages)
        return Found(results=results, matching=min(len(firsts), MOST_COUNTED) if request.count else None)

    async def _has_words(self, request: SearchRequest, keywords: dict[int, float], scope: lookup.Scope | None) -> bool:
        telling = relevance.telling(request.query)
        if not keywords or telling == words(request.query):
            return bool(keywords)
        return bool(await self._db.read(self._keywords.best, telling, scope, 1))

    async def _ranked(self, chunks: list[int], scores: dict[int, float]) -> list[Passage]:
        passages = await self._db.read(lookup.passages, chunks)
        return ranking.varied(
            passages[id_].model_copy(update={"score": scores[id_]}) for id_ in chunks if id_ in passages
        )

    async def _fused(
        self, query: str, keywords: dict[int, float], within: Collection[int], files: set[int] | None, depth: int
    ) -> tuple[dict[int, float], float | None]:
        """The scores, and how like the query the nearest chunk is."""
        vector_of = await self._db.read(lookup.vectors_of, keywords)
        # Until a first vector is stored the embedder is still loading, and nobody should wait for that.
        if not vector_of and not await self._db.read(lookup.any_vector):
            return {}, None
        sample = await self._db.read(lookup.passages, list(keywords)[:_SAMPLED])
        near = await self._embedder.ask(
            "nearest",
            query=query,
            collections=list(within),
            count=depth,
            files=None if files is None else list(files),
            also=list(vector_of.values()),
            like=" ".join([query[:1000], *(passage.text for passage in sample.values())]),
        )
        similarity = dict(near["similarities"])
        vector_of |= await self._db.read(lookup.chunks_of, similarity, files)
        meaning = {chunk: similarity[vector] for chunk, vector in vector_of.items() if vector in similarity}
        floor = min(near["mean"], max(meaning.values(), default=0) - 0.01)
        alike = relevance.likeness(max(meaning.values()), near["unrelated"]) if meaning else None
        return ranking.fuse(keywords, meaning, floor, ranking.trust(near["pieces"]) if keywords else 1), alike

    async def _reranked(self, query: str, found: list[Passage], count: int) -> list[Passage]:
        texts = [f"{passage.heading or ''}\n{passage.text}".strip() for passage in found[:count]]
        scores = await self._embedder.ask("rerank", query=query, texts=texts)
        rescored = (passage.model_copy(update={"score": score}) for passage, score in zip(found, scores, strict=False))
        return sorted(rescored, key=lambda passage: -passage.score)


def _joined(*notices: str | None) -> str:
    return "; ".join(filter(None, notices))
