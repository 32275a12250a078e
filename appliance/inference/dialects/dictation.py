"""A reply that is given, so that only its probability is left to the model."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from appliance.core.chat import Message, Reply, TextDelta
from appliance.inference.dialects.prompt import Prompt
from appliance.inference.dialects.vocabulary import Vocabulary
from appliance.inference.turn import shared_length


class DictatedTurn:
    """Implements `Turn`."""

    def __init__(self, prompt: Prompt, framing: list[int], tokens: list[int], vocabulary: Vocabulary) -> None:
        self.prompt, self.boundaries, self.done = [*prompt.tokens, *framing], prompt.boundaries, not tokens
        self._left, self._vocabulary = tokens, vocabulary

    def forced(self) -> list[int]:
        return []

    def guess(self) -> list[int]:
        return self._left[:-1]

    def bias(self) -> Mapping[int, float]:
        return {}

    def is_plain(self, token: int) -> bool:
        return False

    def allowed(self, tokens: Sequence[int]) -> int:
        return shared_length(tokens, self._left)

    def mask(self) -> NDArray[np.uint8]:
        legal = np.zeros(self._vocabulary.size, np.bool_)
        legal[self._left[:1]] = True
        return np.packbits(legal, bitorder="little")

    def accept(self, token: int) -> list[TextDelta]:
        self._left = self._left[1:]
        self.done = not self._left
        return []

    def finish(self) -> tuple[list[TextDelta], Reply]:
        return [], Reply(message=Message(role="assistant"), finish="stop" if self.done else "length")
