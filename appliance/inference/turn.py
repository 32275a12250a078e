"""The seam inside the worker: the engine computes tokens, and a `Turn` knows what they mean."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from appliance.core.chat import Reply, TextDelta


def shared_length(first: Sequence[object], second: Sequence[object]) -> int:
    """How many items they have in common at their start."""
    differences = (index for index, (one, other) in enumerate(zip(first, second, strict=False)) if one != other)
    return next(differences, min(len(first), len(second)))


class Turn(Protocol):
    """One reply in the making, in the language of one model family."""

    @property
    def prompt(self) -> Sequence[int]: ...

    @property
    def boundaries(self) -> Sequence[int]:
        """Lengths of the prompt's prefixes at which a later prompt is likely to part from it, ascending.

        The first is the end of the fixed head: instructions and tools.
        """

    @property
    def done(self) -> bool: ...

    def forced(self) -> list[int]:
        """The tokens that must come next, if any. Each is then given to `accept`."""

    def guess(self) -> list[int]:
        """Tokens that are allowed and likely but not forced, such as the rest of a call's opening: a good draft."""

    def bias(self) -> Mapping[int, float]:
        """What to add to these tokens' logits before choosing the next token. Nearly always empty."""

    def is_plain(self, token: int) -> bool:
        """Whether it is allowed, and accepting it can neither end the reply nor force or forbid any token."""

    def allowed(self, tokens: Sequence[int]) -> int:
        """How many of these could come next. Cheap, so test a sampled token before asking for a mask."""

    def mask(self) -> NDArray[np.uint8] | None:
        """A bit for each token that may come next, lowest bit first, or None if any may."""

    def accept(self, token: int) -> list[TextDelta]: ...

    def finish(self) -> tuple[list[TextDelta], Reply]:
        """Text that was held back, and the reply without its usage. Before `done`, the reply ends as `length`."""
