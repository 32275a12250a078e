"""One order from the two kinds of score. Pure."""

from collections import Counter
from collections.abc import Iterable, Mapping

from appliance.core.knowledge import Passage

_FLUENT, _FOREIGN = (1.12, 0.5), (1.2, 0.2)
"""Tokens for each short word, and the weight that meaning gets there."""
_AGAIN = 0.6


def trust(pieces: float) -> float:
    """The weight of meaning. An embedder that must spell out a text's short words was not trained on its language."""
    share = min(1.0, max(0.0, (pieces - _FLUENT[0]) / (_FOREIGN[0] - _FLUENT[0])))
    return _FLUENT[1] + share * (_FOREIGN[1] - _FLUENT[1])


def fuse(keywords: Mapping[int, float], meaning: Mapping[int, float], floor: float, weight: float) -> dict[int, float]:
    """Each score is scaled so that its best is 1. A chunk with no vector yet is judged by its keywords alone."""
    best_words = max(keywords.values(), default=0) or 1
    span = max(meaning.values(), default=floor) - floor
    fused = {}
    for chunk in keywords.keys() | meaning.keys():
        words = keywords.get(chunk, 0) / best_words
        sense = max(0, meaning[chunk] - floor) / span if chunk in meaning and span > 0 else words
        fused[chunk] = (1 - weight) * words + weight * sense
    return fused


def varied(passages: Iterable[Passage]) -> list[Passage]:
    """Best first, with each further passage of one file counting for less, so that one file does not fill the list."""
    seen: Counter[tuple[str, str]] = Counter()
    spread = []
    for passage in sorted(passages, key=lambda passage: -passage.score):
        earlier = seen[passage.collection, passage.source]
        seen[passage.collection, passage.source] += 1
        spread.append(passage.model_copy(update={"score": round(passage.score * (_AGAIN if earlier else 1), 6)}))
    return sorted(spread, key=lambda passage: -passage.score)
