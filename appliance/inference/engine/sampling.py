"""Choosing a token from logits, with llama.cpp's order of filters: penalties, top-k, top-p, min-p, temperature.

llama.cpp's samplers first build a record for each token of the vocabulary. Here a threshold leaves a short list.
"""

import math
import random
from collections import Counter

import numpy as np
from numpy.typing import NDArray

from appliance.core.chat import Sampling

Logits = NDArray[np.float32]
Ids = NDArray[np.intp]

_NEGLIGIBLE = 1e-5
"""Tokens that together hold less than this share of the probability are never drawn."""
_BLOCK = 256


class Sampler:
    def __init__(self, settings: Sampling) -> None:
        self._settings = settings
        self._random = random.Random(settings.seed)
        self._seen: Counter[int] = Counter()

    def note(self, token: int) -> None:
        """Count a token of the reply, for the penalties."""
        self._seen[token] += 1

    def choose(self, logits: Logits, mask: NDArray[np.uint8] | None = None) -> int:
        ids, weights = self.distribution(logits, mask)
        if len(ids) == 1:
            return int(ids[0])
        totals = np.cumsum(weights)
        return int(ids[min(int(np.searchsorted(totals, self._random.random() * totals[-1], "right")), len(ids) - 1)])

    def distribution(self, logits: Logits, mask: NDArray[np.uint8] | None = None) -> tuple[Ids, NDArray[np.float64]]:
        """The tokens that may be drawn, in the vocabulary's order, with weights in proportion to their chances."""
        settings = self._settings
        logits = self._adjusted(logits, mask)
        temperature = 1.0 if settings.temperature is None else settings.temperature
        best = int(logits.argmax())
        top = float(logits[best])
        if temperature < 1e-6 or not math.isfinite(top):
            return np.array([best]), np.ones(1)

        # Each filter keeps some number of the likeliest tokens, so together they are one floor under the logits.
        floor = top + temperature * math.log(_NEGLIGIBLE / len(logits))
        if settings.min_p:
            floor = max(floor, top + math.log(settings.min_p))
        contenders = logits
        if settings.top_k and settings.top_k < len(logits):
            contenders = _largest(logits, settings.top_k)
            floor = max(floor, float(contenders.min()))
        if settings.top_p is not None and settings.top_p < 1:
            floor = max(floor, _nucleus_floor(contenders, top, settings.top_p))
        ids = np.flatnonzero(logits >= np.float32(floor))
        return ids, np.exp((logits[ids] - np.float32(top)) / np.float32(temperature)).astype(np.float64)

    def _adjusted(self, logits: Logits, mask: NDArray[np.uint8] | None) -> Logits:
        presence, frequency = self._settings.presence_penalty or 0, self._settings.frequency_penalty or 0
        if self._seen and (presence or frequency):
            logits = logits.copy()
            counts = np.fromiter(self._seen.values(), np.float32)
            logits[np.fromiter(self._seen, np.intp)] -= presence + frequency * counts
        if mask is not None:
            allowed = np.unpackbits(mask, count=len(logits), bitorder="little").view(np.bool_)
            logits = np.where(allowed, logits, np.float32(-np.inf))
        return logits


def _largest(logits: Logits, count: int) -> Logits:
    # The best of each column are distinct tokens, so the count-th best of those is a floor that spares most sorting.
    columns = 8 * _BLOCK
    if count <= _BLOCK and len(logits) >= columns:
        peaks = logits[: len(logits) // columns * columns].reshape(-1, columns).max(axis=0)
        logits = logits[logits >= np.partition(peaks, -count)[-count]]
    return np.partition(logits, -count)[-count:]


def _nucleus_floor(logits: Logits, top: float, share: float) -> float:
    """The least logit among the fewest tokens that hold this share of the probability."""
    wanted = share * float(np.exp(logits - np.float32(top)).sum())
    for depth in (4, 8, 12, math.inf):
        near = np.sort(logits[logits >= np.float32(top - depth)])[::-1]
        totals = np.cumsum(np.exp(near - np.float32(top)), dtype=np.float64)
        if totals[-1] >= wanted:
            break
    return float(near[min(int(np.searchsorted(totals, wanted)), len(near) - 1)])
