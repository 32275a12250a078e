"""Guessing a reply's next tokens with a small model, or with the model's own MTP layer.

A drafter follows one reply at a time, in a small context of its own, and reads what it has missed only when it is asked
to guess. It need not see the whole prompt: a poorer guess costs time, and never changes the reply.
"""

from collections import deque
from time import perf_counter

import llama_cpp
import numpy as np

from appliance.core.errors import ModelError
from appliance.inference.engine.job import Job
from appliance.inference.engine.llama_context import Context, Rows, Span
from appliance.inference.engine.ngram_draft import Evidence, Record
from appliance.inference.engine.sampling import largest
from appliance.inference.engine.tokens import common_length

MOST_GUESSES = 7
_LEAST_SURVIVAL = 0.25
"""Once a draft is less likely than this to be right so far, no more is added to it."""
_CANDIDATES = 10
_LEAST_READING = 64
_FIRST_READING = 256
_MOST_SIZE_DIFFERENCE = 128
"""Models of one family pad the same vocabulary to different sizes."""


class Drafter:
    def __init__(self, context: Context, target: Context) -> None:
        self.hit_rate = 0.75
        """The share of its recent guesses that were right."""
        self.guess_seconds = 0.0
        self._context, self._target = context, target
        self._vocabulary_size = min(context.vocabulary_size, target.vocabulary_size)
        self._room = context.size - MOST_GUESSES
        self._held = 0
        self._reading_seconds = 0.0
        self._record = Record(memory=256)
        self._unscored: list[tuple[int, Evidence]] = []
        self._guessed_at = 0

    def follow(self, job: Job, start: int, good: int) -> None:
        """Learn from a step that this job had to itself, in which `good` tokens from `start` on were the reply's."""
        for (guess, evidence), token in zip(self._unscored, job.tokens[self._guessed_at :], strict=False):
            self._record.note(evidence, guess == token)
            self.hit_rate += 0.05 * ((guess == token) - self.hit_rate)
            if guess != token:
                break
        self._unscored = []

    def guess(self, job: Job, most: int, patience: float) -> tuple[list[int], list[float]]:
        """Tokens that may come next, each with its chance. Catching up may take about `patience` seconds."""
        self._unscored, self._guessed_at = [], len(job.tokens)
        reading = int(patience / self._reading_seconds) if self._reading_seconds else _FIRST_READING
        missed, hidden = self._missed(job, min(max(reading, _LEAST_READING), self._room * 3 // 4))
        if not missed:
            return [], []
        started = perf_counter()
        logits = self._read(missed, hidden)
        if len(missed) >= _LEAST_READING // 4:
            self._reading_seconds = (perf_counter() - started) / len(missed)
            started = 0
        mark = self._context.mark(0, self._held)
        chances: list[float] = []
        while True:
            token, confidence = _likeliest(logits[: self._vocabulary_size])
            evidence = (int(confidence * 5), False)
            self._unscored.append((token, evidence))
            chances.append(self._record.chance(evidence, prior=0.9 * confidence, weight=8))
            if len(chances) >= most or np.prod(chances) < _LEAST_SURVIVAL:
                break
            logits = self._read([token], None if hidden is None else self._context.hidden()[-1:])
        self._context.rewind(mark)
        self._held = mark.position
        if started:
            # Leaning to the quickest, since one slow guess would otherwise stop those that could correct it.
            took = (perf_counter() - started) / len(chances)
            self.guess_seconds = min(took, 0.8 * (self.guess_seconds or took) + 0.2 * took)
        return [token for token, _ in self._unscored], chances

    def _missed(self, job: Job, most: int) -> tuple[list[int], Rows | None]:
        """What to read in order to reach the reply's end: at most this many tokens, with any hidden states."""
        raise NotImplementedError

    def _forget(self) -> None:
        self._context.cut(0, 0)
        self._held = 0

    def _read(self, tokens: list[int], hidden: Rows | None) -> Rows:
        size = self._context.batch_size
        for start in range(0, len(tokens), size):
            states = None if hidden is None else hidden[start : start + size]
            span = Span(0, self._held, tokens[start : start + size], int(start + size >= len(tokens)), states)
            if (logits := self._context.compute([span])) is None:
                raise ModelError("the drafter found no room in its cache")
            self._held += len(span.tokens)
        assert logits
        last: Rows = logits[0][0]
        return last


class ModelDrafter(Drafter):
    def __init__(self, context: Context, target: Context) -> None:
        super().__init__(context, target)
        self._followed: list[int] = []
        sizes_differ = abs(context.vocabulary_size - target.vocabulary_size) > _MOST_SIZE_DIFFERENCE
        text = llama_cpp.llama_vocab_get_text
        sample = range(5, self._vocabulary_size - _MOST_SIZE_DIFFERENCE, 13)
        if sizes_differ or any(text(context.vocabulary, token) != text(target.vocabulary, token) for token in sample):
            raise ModelError("`draft_model` has another vocabulary than the model; choose one of the same family")

    def _missed(self, job: Job, most: int) -> tuple[list[int], None]:
        behind = len(job.tokens) - len(self._followed)
        goes_on = common_length(self._followed, job.tokens) == len(self._followed)
        if goes_on and 0 < behind <= min(most, self._room - self._held):
            missed = job.tokens[-behind:]
            self._followed += missed
        else:
            self._forget()
            missed, self._followed = job.tokens[-most:], list(job.tokens)
        return [token for token in missed if token < self._vocabulary_size], None


class MtpDrafter(Drafter):
    """The layer takes the model's hidden state at one token, with the token after it, and predicts a third."""

    def __init__(self, context: Context, target: Context) -> None:
        super().__init__(context, target)
        target.keep_hidden()
        context.keep_hidden()
        self._unread: deque[tuple[int, Rows]] = deque(maxlen=self._room)
        self._job: Job | None = None
        self._sequence = -1
        self._next = 0
        """The index of the job's first token whose hidden state is not yet paired."""

    def follow(self, job: Job, start: int, good: int) -> None:
        super().follow(job, start, good)
        assert job.slot
        if job is not self._job:
            # The next turn of a conversation comes in the same sequence, and what was read of it is still of use.
            if job.slot.id != self._sequence or start == 0:
                self._forget()
                self._unread.clear()
            self._job, self._sequence, self._next = job, job.slot.id, start
        hidden = self._target.hidden()
        end = min(start + good, len(job.tokens) - 1)
        for index in range(max(start, self._next), end):
            if job.tokens[index + 1] < self._vocabulary_size:
                self._unread.append((job.tokens[index + 1], hidden[index - start]))
        self._next = max(self._next, end)

    def _missed(self, job: Job, most: int) -> tuple[list[int], Rows | None]:
        if job is not self._job or self._next != len(job.tokens) - 1 or not self._unread:
            return [], None
        pairs = list(self._unread)[-most:]
        self._unread.clear()
        if self._held + len(pairs) > self._room:
            self._forget()
        return [token for token, _ in pairs], np.stack([hidden for _, hidden in pairs])


def _likeliest(logits: Rows) -> tuple[int, float]:
    """The token, and its share of the likeliest few."""
    candidates = largest(logits, _CANDIDATES)
    best = logits[candidates]
    return int(candidates[best.argmax()]), float(np.nan_to_num(1 / np.exp(best - best.max()).sum()))
