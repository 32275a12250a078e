"""Runs of tokens, which may hold images.

An image takes one token for each cell that it fills in the model's cache. Those tokens lie above every vocabulary, and
are made from a hash of the image. So whatever compares or stores prompts tells images apart by their content.
"""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

Tokens = Sequence[int] | NDArray[np.uint32]

IMAGE = 1 << 30
"""The least token of an image."""
_INSIDE = 1 << 29
"""Set in all but an image's first token. An image is computed whole, so nothing may begin or end there."""
_NO_POSITION = 1 << 28
"""Qwen's models place an image's cells on a grid, which takes fewer positions than it has cells."""
_BLOCK = 256


def image_tokens(key: bytes, cells: int, positions: int) -> list[int]:
    tokens = np.frombuffer(hashlib.shake_128(key).digest(4 * cells), np.uint32) % _NO_POSITION | IMAGE
    tokens[1:] |= _INSIDE
    tokens[positions:] |= _NO_POSITION
    return [int(token) for token in tokens]


def image_starts(tokens: Sequence[int]) -> list[int]:
    if max(tokens, default=0) < IMAGE:
        return []
    return [index for index, token in enumerate(tokens) if token & IMAGE and not token & _INSIDE]


def past_image(tokens: Sequence[int], length: int) -> int:
    """This length, or the end of the image that it would cut."""
    while length < len(tokens) and tokens[length] & _INSIDE:
        length += 1
    return length


def position_after(tokens: Sequence[int], length: int) -> int:
    """llama.cpp's position for what follows this many of the tokens."""
    first = tokens[:length]
    if max(first, default=0) < IMAGE:
        return length
    return length - sum(1 for token in first if token & _NO_POSITION)


def common_length(one: Tokens, other: Tokens) -> int:
    """The length of the prefix that they share, which never ends inside an image."""
    most = min(len(one), len(other))
    if isinstance(one, np.ndarray) or isinstance(other, np.ndarray):
        differences = np.flatnonzero(np.not_equal(one[:most], other[:most]))
        length = int(differences[0]) if len(differences) else most
    else:
        length = 0
        while length + _BLOCK <= most and one[length : length + _BLOCK] == other[length : length + _BLOCK]:
            length += _BLOCK
        while length < most and one[length] == other[length]:
            length += 1
    longer = one if len(one) > len(other) else other
    while 0 < length < len(longer) and longer[length] & _INSIDE:
        length -= 1
    return length


def cells_together(sequences: Iterable[list[int]]) -> int:
    """The cache's cells that these take, when what they have in common is held once."""
    ordered = sorted(sequences)
    return sum(map(len, ordered)) - sum(map(common_length, ordered, ordered[1:]))
