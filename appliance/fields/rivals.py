"""The sign of doubt: another value in the document that the model nearly gave instead. Pure."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from appliance.core.chat import ChosenToken, TokenChance

RIVALS = 5
"""How many of the likeliest tokens are looked at, at each place."""
_DOUBTFUL = 0.1
"""The share of the probability that other values must have together."""


def rival(tokens: Sequence[ChosenToken], key: str, others: Mapping[str, str], digits_only: bool) -> str:
    """The likeliest other value for this key of the reply, or nothing if the model was sure.

    `others` has each way to spell such a value, with that value as it is written. A token that leads to none of them
    is no sign of doubt, since it only begins the same value in another form.
    """
    noise = re.compile(r"\D" if digits_only else r"[\W_]")

    def bare(text: str) -> str:
        return noise.sub("", text.casefold())

    spellings = {bare(spelling): value for spelling, value in others.items()}
    steps = list(_steps(tokens, key))
    said = bare("".join(steps[-1][:2])) if steps else ""
    chances, kept = defaultdict[str, float](float), 1.0
    for before, _, token in steps:
        leads = [
            (value, math.exp(other.logprob))
            for other in token.top_logprobs
            if not said.startswith(start := bare(before + other.token))
            if (value := next((value for spelling, value in spellings.items() if spelling.startswith(start)), None))
        ]
        if total := math.exp(token.logprob) + sum(chance for _, chance in leads):
            for value, chance in leads:
                chances[value] += kept * chance / total
            kept *= math.exp(token.logprob) / total
    return max(chances, key=chances.__getitem__) if 1 - kept >= _DOUBTFUL else ""


def _steps(tokens: Sequence[ChosenToken], key: str) -> Iterator[tuple[str, str, ChosenToken]]:
    """Each token of the key's value, after the part of the value before it and its own part."""
    reply, end = b"".join(map(_bytes, tokens)), 0
    found = re.search(b'"%s"\\s*:\\s*"?((?<=")[^"]*|[^",}]*)' % re.escape(key.encode()), reply)
    for token in tokens if found else ():
        assert found
        start, end = end, end + len(_bytes(token))
        if start < found.end(1) and end > found.start(1):
            before, own = reply[found.start(1) : start], reply[max(start, found.start(1)) : min(end, found.end(1))]
            yield before.decode(errors="ignore"), own.decode(errors="ignore"), token


def _bytes(token: TokenChance) -> bytes:
    return token.token.encode(errors="replace") if token.bytes is None else bytes(each & 255 for each in token.bytes)
