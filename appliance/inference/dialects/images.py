"""Carrying an image through a chat template, as text that spells its tokens between two lone surrogates.

Outside text cannot do the same, since `Vocabulary.guard` takes every surrogate out of it.
"""

import re
from array import array
from collections.abc import Callable, Sequence

from appliance.core.chat import Image
from appliance.core.errors import UsageError

ImageTokens = Callable[[Image], Sequence[int]]

_OPEN, _CLOSE = "\udffc", "\udffd"
_SPELLED = re.compile(f"{_OPEN}((?:[0-9a-f]{{8}})*){_CLOSE}")


def without_projector(image: Image) -> Sequence[int]:
    raise UsageError("this model cannot see images; give it a `projector` in config.toml")


def spell(tokens: Sequence[int]) -> str:
    return _OPEN + array("i", tokens).tobytes().hex() + _CLOSE


def encode_with_images(text: str, encode_text: Callable[[str], list[int]]) -> list[int]:
    tokens: list[int] = []
    for index, part in enumerate(_SPELLED.split(text)):
        tokens += array("i", bytes.fromhex(part)) if index % 2 else encode_text(part)
    return tokens
