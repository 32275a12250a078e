"""The log probabilities of a reply's tokens, from the model's own logits, before any sampling or grammar."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from appliance.core.chat import ChatRequest, ChosenToken, TokenChance
from appliance.core.value import JsonObject
from appliance.inference.engine.sampling import largest

_LEAST = -9999.0


class Logprobs:
    def __init__(self, request: ChatRequest, piece: Callable[[int], bytes]) -> None:
        self._rivals, self._piece = request.top_logprobs or 0, piece
        self._whole = request.dictated is not None
        self.of_forced = not request.cheap_logprobs
        """Even a token that the grammar forces needs the logits before it."""
        self._tokens: list[ChosenToken] = []

    def note(self, token: int, logits: NDArray[np.float32]) -> None:
        top = logits.max()
        whole = float(top) + math.log(np.exp(logits - top).sum())
        best = sorted(largest(logits, self._rivals).tolist() if self._rivals else [], key=lambda rival: -logits[rival])
        rivals = tuple(TokenChance(**self._chance(rival, float(logits[rival]) - whole)) for rival in best)
        self._tokens.append(ChosenToken(**self._chance(token, float(logits[token]) - whole), top_logprobs=rivals))

    def note_certain(self, token: int) -> None:
        self._tokens.append(ChosenToken(**self._chance(token, 0)))

    def _chance(self, token: int, logprob: float) -> JsonObject:
        piece = self._piece(token)
        return {"token": piece.decode(errors="replace"), "logprob": max(logprob, _LEAST), "bytes": tuple(piece)}

    def within(self, text: str) -> tuple[ChosenToken, ...]:
        """The tokens that spell this part of the reply."""
        if self._whole:
            return tuple(self._tokens)
        pieces, wanted = [bytes(token.bytes or ()) for token in self._tokens], text.encode()
        start, end, kept = max(b"".join(pieces).rfind(wanted), 0), 0, []
        for token, piece in zip(self._tokens, pieces, strict=True):
            end += len(piece)
            kept += [token] * (start < end and end - len(piece) < start + len(wanted))
        return tuple(kept)
