"""Noticing that a reply has begun to repeat itself, so that it can be cut long before the length limit."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from appliance.agent.prompts.phrases import phrase
from appliance.core.chat import Message, Piece, Reply, TextDelta, Usage

_PROBE = 24
_LEAST_ROUNDS = 5
_LEAST_CHARACTERS = 500
_LONGEST_ROUND = 1500
_CHARACTERS_PER_TOKEN = 4


def repeats_itself(text: str) -> bool:
    """Whether the text ends in the same passage, many times over."""
    probe, before = text[-_PROBE:], len(text) - 1
    while (found := text.rfind(probe, max(0, len(text) - _PROBE - _LONGEST_ROUND), before)) >= 0:
        period = len(text) - _PROBE - found
        stretch = max(period * _LEAST_ROUNDS, _LEAST_CHARACTERS)
        if stretch > len(text):
            return False
        if text[-stretch:-period] == text[period - stretch :]:
            return True
        before = found + _PROBE - 1
    return False


async def cutting_repeats(pieces: AsyncGenerator[Piece, None]) -> AsyncGenerator[Piece, None]:
    """Ends a reply that repeats itself as a malformed one. Its text is dropped, since it would only be copied."""
    text, checked = "", 0
    async with aclosing(pieces):
        async for piece in pieces:
            yield piece
            if not isinstance(piece, TextDelta):
                continue
            text += piece.text
            if len(text) < max(_LEAST_CHARACTERS, checked + 50):
                continue
            checked = len(text)
            if repeats_itself(text):
                break
        else:
            return
    usage = Usage(completion_tokens=len(text) // _CHARACTERS_PER_TOKEN)
    yield Reply(message=Message(role="assistant"), finish="stop", usage=usage, malformed=phrase("repeating"))
