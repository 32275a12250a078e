"""The log probabilities of a reply's tokens, from the model's own logits, before any sampling or grammar."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from appliance.core.chat import ChosenToken, TokenChance
from appliance.core.value import JsonObject

_LEAST = -9999.0


class Logprobs:
    def __init__(self, rivals: int, piece: Callable[[int], bytes], whole: bool) -> None:
        """With `whole`, no token is left out."""
        self._rivals, self._piece, self._whole = rivals, piece, whole
        self._tokens: list[ChosenToken] = []

    def note(self, token: int, logits: NDArray[np.float32]) -> None:
        shifted = logits - logits.max()
        logprobs = shifted - np.log(np.exp(shifted).sum(dtype=np.float64))

        def chance(token: int) -> JsonObject:
            piece = self._piece(token)
            logprob = max(float(logprobs[token]), _LEAST)
            return {"token": piece.decode(errors="replace"), "logprob": logprob, "bytes": tuple(piece)}

        best = np.argpartition(-logprobs, self._rivals)[: self._rivals]
        rivals = tuple(TokenChance(**chance(int(rival))) for rival in best[np.argsort(-logprobs[best])])
        self._tokens.append(ChosenToken(**chance(token), top_logprobs=rivals))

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
