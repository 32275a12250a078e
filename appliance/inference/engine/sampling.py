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
_FEW = 100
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
            if len(best) <= _FEW:
                return int(best[self._draw_from_few(logits[best].tolist(), temperature)])
            return int(best[self._draw(logits[best], temperature)])
        return self._draw_from_all(logits, temperature)

    def _draw_from_all(self, logits: Logits, temperature: float) -> int:
        """As `_draw` does, but mostly at the cost of the few tokens that a trained model finds at all likely."""
        top = logits.max()
        if len(logits) <= _COLUMNS or not math.isfinite(top):
            return self._draw(logits, temperature)
        edge = np.float32(top - temperature * math.log(len(logits)))
        if np.count_nonzero(is_likely := logits >= edge) > len(logits) // 4:
            return self._draw(logits, temperature)
        likely = is_likely.nonzero()[0]
        below_top = logits[likely] - top
        weights = np.exp(below_top / np.float32(temperature))
        total = float(weights.sum())
        # Each other token weighs under 1/N of the best. It is offered a share of that size, and keeps its due part.
        while (share := self._random.random() * (total + 1)) >= total:
            token = self._random.randrange(len(logits))
            if not is_likely[token] and self._random.random() < math.exp((logits[token] - edge) / temperature):
                break
        else:
            token = int(likely[_pick(weights, share / total)])

        top_p, own = self._settings.top_p or 1, logits[token] - top
        likely_enough = math.exp(own) >= (self._settings.min_p or 0)
        # The other tokens only widen the nucleus, so they are added up only if it leaves this one out without them.
        if likely_enough and (top_p == 1 or (is_likely[token] and _in_nucleus(below_top, own, top_p))):
            return token
        whole = float(np.exp(logits - top).sum()) if top_p < 1 else None
        likelier = (logits > logits[token]).nonzero()[0]
        if likely_enough and whole and float(np.exp(logits[likelier] - top).sum()) < top_p * whole:
            return token
        return int(likelier[self._draw(logits[likelier], temperature, whole)])

    def _draw_from_few(self, logits: list[float], temperature: float) -> int:
        """As `_draw` does. For so few, each call of NumPy would cost more than the whole of this."""
        order = sorted(range(len(logits)), key=logits.__getitem__, reverse=True)
        if not math.isfinite(top := logits[order[0]]):
            return order[0]
        chances = [math.exp(logits[place] - top) for place in order]
        nucleus, least = (self._settings.top_p or 1) * sum(chances), self._settings.min_p or 0
        weights, likelier = [0.0] * len(logits), 0.0
        for place, chance in zip(order, chances, strict=True):
            if likelier >= nucleus or chance < least:
                break
            weights[place] = chance ** (1 / temperature)
            likelier += chance
        return self._random.choices(range(len(logits)), weights)[0]

    def _draw(self, logits: Logits, temperature: float, whole: float | None = None) -> int:
        """If these are only the likeliest tokens, `whole` is the chance of all, as a multiple of the best one's."""
        top_p, min_p, top = self._settings.top_p or 1, self._settings.min_p, logits.max()
        if not math.isfinite(top):
            return int(logits.argmax())
        logits = logits - top
        weights = np.exp(logits if temperature == 1 else logits / np.float32(temperature))
        chances = weights if temperature == 1 or top_p == 1 else np.exp(logits)
        nucleus = top_p * (whole or float(chances.sum())) if top_p < 1 else None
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


def _in_nucleus(below_top: Logits, own: np.float32, top_p: float) -> bool:
    chances = np.exp(below_top)
    return float(chances @ (below_top > own).astype(np.float32)) < top_p * float(chances.sum())


def largest(logits: Logits, count: int) -> NDArray[np.intp]:
    """Their places, in order."""
    if count * 8 <= _COLUMNS <= len(logits):
        # Laid out as a table, so many columns have a peak this high that nothing lower can be among them.
        peaks = logits[: len(logits) // _COLUMNS * _COLUMNS].reshape(-1, _COLUMNS).max(axis=0)
        peaks.partition(-count)
        places: NDArray[np.intp] = (logits >= peaks[-count]).nonzero()[0]
        if len(places) == count:
            return places
        if len(places) > count:
            return np.sort(places[logits[places].argpartition(-count)[-count:]])
    return np.sort(logits.argpartition(-count)[-count:])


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
