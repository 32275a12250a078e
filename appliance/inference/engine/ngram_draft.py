"""Guessing a reply's next tokens from what followed the same tokens earlier, and learning how often that is right."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from appliance.inference.engine.tokens import IMAGE

Evidence = tuple[int, bool]
"""The bit length of the number of tokens that match, and whether every such match goes on in the same way."""

_LONGEST_MATCH = 63
_RESUMING_CREDIT = 3
"""A match just past the place where a copy stopped is as good as one so many tokens longer."""
_HINT_BEGINS, _HINT_GOES_ON = (0, False), (0, True)


@dataclass
class Record:
    """How guesses have fared, with older ones fading."""

    memory: float
    _counts: defaultdict[Evidence, list[float]] = field(default_factory=lambda: defaultdict(lambda: [0.0, 0.0]))

    def note(self, evidence: Evidence, right: bool) -> None:
        counts = self._counts[evidence]
        fade = 1 - 1 / self.memory
        counts[:] = counts[0] * fade + right, counts[1] * fade + 1

    def chance(self, evidence: Evidence, prior: float, weight: float) -> float:
        right, total = self._counts[evidence]
        return (right + prior * weight) / (total + weight)


class Lookup:
    """Follows one reply. Every token scores the guess made for it, drafted or not, so learning costs nothing."""

    def __init__(self, prompt: Sequence[int], capacity: int, overall: Record) -> None:
        prompt = [token for token in prompt if token < IMAGE]
        self._overall = overall
        self._own = Record(memory=32)
        self._tokens = np.empty(capacity, np.int32)
        self._length = max(len(prompt) - 16, 0)
        self._tokens[: self._length] = prompt[: self._length]
        # Each earlier place where the text ended as it does now, and for how many tokens.
        self._places = self._matched = np.empty(0, np.intp)
        self._copying_from = 0
        self._guess: tuple[int, int, bool] | None = None
        self._hint: list[int] = []
        self._hint_evidence = _HINT_BEGINS
        for token in prompt[self._length :]:
            self.add(token, chosen=False)

    def add(self, token: int, *, chosen: bool) -> None:
        """`chosen` is false for a token that the model had no say in."""
        if self._hint:
            right = self._hint[0] == token
            self._note(self._hint_evidence, right)
            self._hint, self._hint_evidence = self._hint[1:] if right else [], _HINT_GOES_ON
        if self._guess:
            at, matched, agreed = self._guess
            right = bool(self._tokens[at] == token)
            if chosen:
                self._note(_evidence(matched, agreed), right)
            if right and matched >= 4:
                self._copying_from = at

        tokens = self._tokens
        places = np.flatnonzero(tokens[: self._length] == token)
        matched_now = np.ones(len(places), np.intp)
        going_on = tokens[self._places + 1] == token
        matched_now[np.searchsorted(places, self._places[going_on] + 1)] += self._matched[going_on]
        self._places, self._matched = places, matched_now
        tokens[self._length] = token
        self._length += 1
        self._guess = self._best_guess()

    def expects(self, token: int) -> bool:
        return self._guess is not None and bool(self._tokens[self._guess[0]] == token)

    def propose(self, most: int, hint: Sequence[int] = (), least: float = 0) -> tuple[list[int], list[float]]:
        """Tokens that may come next, each with the chance that it is right if those before it are.

        A hint is the dialect's own guess, such as a call's next key. It goes before anything found in the text,
        which ends where the chance that it is all right falls below `least`.
        """
        self._hint, self._hint_evidence = list(hint), _HINT_BEGINS
        if hint:
            chances = [self._chance(_HINT_BEGINS)] + [self._chance(_HINT_GOES_ON)] * (len(hint) - 1)
            return self._hint[:most], chances[:most]
        if not self._guess:
            return [], []
        at, matched, agreed = self._guess
        chances = []
        survival, last_kind, chance = 1.0, None, 0.0
        for index in range(most):
            if (kind := _evidence(matched + index, agreed or index > 0)) != last_kind:
                last_kind, chance = kind, self._chance(kind)
            if (survival := survival * chance) < least:
                break
            chances.append(chance)
        # A match near the end runs into the draft itself, as when a line is repeated.
        source = self._tokens[at : min(at + len(chances), self._length)].tolist()
        return [source[index % len(source)] for index in range(len(chances))], chances

    def _best_guess(self) -> tuple[int, int, bool] | None:
        if not len(self._places):
            return None
        matched = int(self._matched.max())
        nexts = self._places[self._matched == matched] + 1
        # After an edit a copy most likely resumes a little past where it stopped. Otherwise the latest match is best.
        resumed = nexts[(nexts > self._copying_from) & (nexts <= self._copying_from + 32)]
        at = int(nexts[-1])
        if self._copying_from and len(resumed):
            at, matched = int(resumed[0]), matched + _RESUMING_CREDIT
        return at, matched, bool((self._tokens[nexts] == self._tokens[at]).all())

    def _note(self, evidence: Evidence, right: bool) -> None:
        self._own.note(evidence, right)
        self._overall.note(evidence, right)

    def _chance(self, evidence: Evidence) -> float:
        bits, agreed = evidence
        prior = (1 - 0.7 * 0.55 ** (bits - 1)) * (1 if agreed else 0.6) if bits else 0.95 if agreed else 0.8
        return self._own.chance(evidence, self._overall.chance(evidence, prior, weight=16), weight=4)


def _evidence(matched: int, agreed: bool) -> Evidence:
    return min(matched, _LONGEST_MATCH).bit_length(), agreed
