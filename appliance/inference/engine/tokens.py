"""Comparing runs of tokens."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Tokens = Sequence[int] | NDArray[np.uint32]


def common_length(one: Tokens, other: Tokens) -> int:
    """The length of the prefix that they share."""
    if isinstance(one, np.ndarray) and isinstance(other, np.ndarray):
        length = min(len(one), len(other))
        differences = np.flatnonzero(one[:length] != other[:length])
        return int(differences[0]) if len(differences) else length
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (left, right) in pairs if left != right), min(len(one), len(other)))
