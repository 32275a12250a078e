"""Choosing a token from logits, with llama.cpp's order of filters: penalties, top-k, top-p, min-p, temperature.

llama.cpp's samplers build a record for each token of the vocabulary, and sort them. Nothing here does either.
"""

import math
import random
from collections import Counter, deque
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from appliance.core.chat import Sampling
from appliance.inference.engine.tokens import IMAGE

Logits = NDArray[np.float32]

_COLUMNS = 2048
_REPEAT_WINDOW = 64


class Sampler:
    def __init__(self, settings: Sampling, prompt: Sequence[int] = ()) -> None:
        self._settings = settings
        self._random = random.Random(settings.seed)
        self._seen: Counter[int] = Counter()
        self._recent = deque((token for token in prompt[-_REPEAT_WINDOW:] if token < IMAGE), maxlen=_REPEAT_WINDOW)

    def note(self, token: int) -> None:
        """Count a token of the reply, for the penalties."""
        self._seen[token] += 1
        self._recent.append(token)

    def choose(self, logits: Logits, mask: NDArray[np.uint8] | None = None) -> int:
        if self._recent and (repeat := self._settings.repeat_penalty or 1) != 1:
            logits, recent = logits.copy(), np.fromiter(set(self._recent), np.intp)
            logits[recent] = np.where(logits[recent] > 0, logits[recent] / repeat, logits[recent] * repeat)
        presence, frequency = self._settings.presence_penalty or 0, self._settings.frequency_penalty or 0
        if self._seen and (presence or frequency):
            logits = logits.copy()
            counts = np.fromiter(self._seen.values(), np.float32)
            logits[np.fromiter(self._seen, np.intp)] -= presence + frequency * counts
        if mask is None:
            return self._among(logits)
        legal = np.unpackbits(mask, count=len(logits), bitorder="little").view(np.bool_).nonzero()[0]
        return int(legal[self._among(logits[legal])]) if len(legal) else 0

    def _among(self, logits: Logits) -> int:
        settings = self._settings
        temperature = 1.0 if settings.temperature is None else settings.temperature
        if temperature < 1e-6 or settings.top_p == 0:
            return int(logits.argmax())
        if settings.top_k and settings.top_k < len(logits):
            best = largest(logits, settings.top_k)
            return int(best[self._draw(logits[best], temperature)])
        return self._draw(logits, temperature)

    def _draw(self, logits: Logits, temperature: float) -> int:
        top_p, min_p, top = self._settings.top_p or 1, self._settings.min_p, logits.max()
        if not math.isfinite(top):
            return int(logits.argmax())
        logits = logits - top
        weights = np.exp(logits if temperature == 1 else logits / np.float32(temperature))
        chances = weights if temperature == 1 or top_p == 1 else np.exp(logits)
        nucleus = top_p * float(chances.sum()) if top_p < 1 else None
        if min_p:
            weights = weights * (logits >= np.float32(math.log(min_p)))
        # A token is in the nucleus if the likelier ones do not fill it. If they do, the next draw is among those.
        while True:
            token = _pick(weights, self._random.random())
            if nucleus is None:
                return token
            likelier = logits > logits[token]
            if float(chances @ likelier.astype(np.float32)) < nucleus:
                return token
            weights = weights * likelier


def largest(logits: Logits, count: int) -> NDArray[np.intp]:
    """Their places, in order."""
    places = None
    if count * 8 <= _COLUMNS <= len(logits):
        # Laid out as a table, they lie in the columns with the highest peaks, or in what is left over.
        whole = len(logits) // _COLUMNS * _COLUMNS
        columns = logits[:whole].reshape(-1, _COLUMNS).max(axis=0).argpartition(-count)[-count:]
        places = np.append(np.arange(0, whole, _COLUMNS)[:, None] + columns, np.arange(whole, len(logits)))
        logits = logits[places]
    best = logits.argpartition(-count)[-count:]
    return np.sort(best if places is None else places[best])


def _pick(weights: NDArray[np.floating], share: float) -> int:
    """The place at which the running total passes this share of the whole."""
    if len(weights) <= _COLUMNS:
        totals = weights.cumsum(dtype=np.float64)
        return int(totals.searchsorted(min(share, 1 - 1e-12) * totals[-1], "right"))
    # A running total is many times slower than a sum, so first find the block.
    blocks = np.add.reduceat(weights, np.arange(0, len(weights), _COLUMNS)).astype(np.float64)
    block = _pick(blocks, share)
    within = max(share * blocks.sum() - blocks[:block].sum(), 0) / blocks[block]
    return block * _COLUMNS + _pick(weights[block * _COLUMNS :][:_COLUMNS], within)
