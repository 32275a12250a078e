"""Noticing that a model is going round in a circle, long before its length limit. Pure."""

_PROBE = 24
_LEAST_ROUNDS = 4
_LEAST_CHARACTERS = 6000
"""A refrain, or a line that someone wants a hundred times, is shorter."""
_LONGEST_ROUND = 6000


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
