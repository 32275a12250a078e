"""Which guesses go into a step: from the text so far, or else from a drafter, and only as many as pay."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from appliance.inference.engine.drafters import MOST_GUESSES, Drafter
from appliance.inference.engine.drafts import MOST_STEP_TOKENS, Costs, Ledger, draft_lengths
from appliance.inference.engine.job import Job
from appliance.inference.engine.ngram_draft import Lookup, Record

Proposal = tuple[list[int], list[float]]
"""Tokens, each with the chance that it is right if those before it are."""
Guard = Callable[[Job], AbstractContextManager[None]]
"""Keeps a fault in one job's grammar from the others."""

_CATCH_UP_STEPS = 8
"""A drafter may spend this many steps' time on reading what it has missed."""
_FIRST_PAUSE, _LONGEST_PAUSE = 16, 1024
"""Steps after which a drafter that does not seem to pay is tried again."""


class Drafting:
    def __init__(self, costs: Costs, drafter: Drafter | None, *, hybrid: bool) -> None:
        self.costs = costs
        self.drafter = drafter
        self._hybrid = hybrid
        self._guesses = Record(memory=512)
        self._ledger = Ledger()
        self._mark_seconds = 0.0
        self._pause = _FIRST_PAUSE
        self._paused_for = 0

    def lookup(self, prompt: Sequence[int], limit: int) -> Lookup:
        return Lookup(prompt, limit, self._guesses)

    def note_mark(self, seconds: float) -> None:
        # Leaning to the quickest, since one slow copy would otherwise stop the drafts that could correct it.
        self._mark_seconds = min(seconds, 0.9 * self._mark_seconds + 0.1 * seconds)

    def note_step(self, replies: int, written: int, seconds: float) -> None:
        """For a step with no prompt in it. The time is that of the whole step, with the guessing and the sampling."""
        if self.costs.last_size is not None:
            self._ledger.note(replies, written, seconds, plain=self.costs.settled and self.costs.last_size == replies)

    def choose(self, plan: Sequence[tuple[Job, int]], guarded: Guard) -> dict[Job, list[int]]:
        certain = sum(count for _, count in plan)
        # llama.cpp computes a hybrid model's sequences together only while they are equally long.
        if certain >= MOST_STEP_TOKENS or (self._hybrid and len(plan) > 1):
            return {}
        able = [job for job, count in plan if _may_draft(job, count)]
        proposals: dict[Job, Proposal] = {job: ([], []) for job, _ in plan}
        for job in able:
            with guarded(job):
                proposals[job] = job.propose(MOST_STEP_TOKENS - certain)
        drafts = self._paying(proposals, certain, guarded)
        if self.drafter and len(plan) == len(able) == 1 and able[0].slot:
            (job,) = able
            found = proposals[job][1]
            if not drafts or found[0] < self.drafter.hit_rate:
                guessed = self._ask(self.drafter, job, certain)
                return self._paying({job: guessed}, certain, guarded, lasting=True) or drafts
        return drafts

    def _ask(self, drafter: Drafter, job: Job, certain: int) -> Proposal:
        most = min(MOST_GUESSES, MOST_STEP_TOKENS - certain, job.room_to_draft)
        each = self._in_steps(drafter.guess_seconds)
        (worth_guessing,) = draft_lengths(
            [[drafter.hit_rate] * most],
            certain,
            self.costs,
            self._rollback(),
            each,
            lasting=True,
            debt=self._ledger.debt,
        )
        if worth_guessing:
            self._pause = _FIRST_PAUSE
        elif self._paused_for < self._pause:
            self._paused_for += 1
            return [], []
        else:
            self._pause = min(self._pause * 2, _LONGEST_PAUSE)
        self._paused_for = 0
        return drafter.guess(job, worth_guessing or 1, _CATCH_UP_STEPS * self.costs.unit_seconds)

    def _paying(
        self, proposals: dict[Job, Proposal], certain: int, guarded: Guard, *, lasting: bool = False
    ) -> dict[Job, list[int]]:
        if not any(tokens for tokens, _ in proposals.values()):
            return {}
        legal: dict[Job, Proposal] = {}
        for job, (tokens, chances) in proposals.items():
            with guarded(job):
                count = job.turn.allowed(tokens) if tokens else 0
                legal[job] = tokens[:count], chances[:count]
        every = [chances for _, chances in legal.values()]
        lengths = draft_lengths(every, certain, self.costs, self._rollback(), lasting=lasting, debt=self._ledger.debt)
        return {job: legal[job][0][:length] for job, length in zip(legal, lengths, strict=True) if length}

    def _rollback(self) -> float | None:
        return self._in_steps(self._mark_seconds) if self._hybrid else None

    def _in_steps(self, seconds: float) -> float:
        return seconds / self.costs.unit_seconds if self.costs.unit_seconds else 0


def _may_draft(job: Job, count: int) -> bool:
    at_its_end = count == job.pending and job.computed + count not in job.stops
    return at_its_end and not job.deferred and job.room_to_draft > 0
