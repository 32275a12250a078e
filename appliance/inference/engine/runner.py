"""Continuous batching: seat the waiting jobs, compute one step for all that are seated, and hand out the text."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from time import perf_counter

from appliance.core.chat import Piece, Sampling, Started
from appliance.core.errors import ContextError, ModelError
from appliance.inference.engine import schedule
from appliance.inference.engine.cache import WORTH_KEEPING, Cache
from appliance.inference.engine.drafts import MOST_STEP_TOKENS, Costs, draft_lengths
from appliance.inference.engine.job import Job
from appliance.inference.engine.llama_context import Context, Span, State
from appliance.inference.engine.logprobs import Logprobs
from appliance.inference.engine.ngram_draft import Lookup, Record
from appliance.inference.engine.sampling import Sampler
from appliance.inference.engine.tokens import common_length
from appliance.inference.turn import Turn

Emit = Callable[[int, Piece | Exception], None]
"""Takes a job's id and its next piece, or the error that ended it."""

_WORTH_WAITING = 16
_REPLY_ROOM = 64
"""Cells that each job should have free to be seated beside others."""


class Runner:
    def __init__(self, context: Context, cache: Cache, emit: Emit, *, seats: int, costs: Costs | None) -> None:
        """With no `costs`, nothing is drafted."""
        self._context = context
        self._cache = cache
        self._emit = emit
        self._seats = seats
        self._costs = costs
        self._guesses = Record(memory=512)
        self._waiting: list[Job] = []
        self._seated: list[Job] = []
        self._reseat = False
        self._token_seconds = 1.0
        self._save_seconds = 0.0

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._seated)

    def submit(
        self,
        id_: int,
        turn: Turn,
        sampling: Sampling,
        max_tokens: int | None,
        background: bool,
        chances: Logprobs | None = None,
    ) -> None:
        prompt, size = list(turn.prompt), self._context.size
        if len(prompt) >= size:
            raise ContextError(f"the prompt has {len(prompt)} tokens, and the model's context holds {size}")
        if not prompt:
            raise ModelError("the model's template rendered an empty prompt")
        limit = size if max_tokens is None else min(size, len(prompt) + max(max_tokens, 0))
        lookup = Lookup(prompt, limit, self._guesses) if self._costs else None
        job = Job(id_, turn, Sampler(sampling), lookup, prompt, len(prompt), limit, background, chances)
        job.take_forced()
        self._waiting.append(job)
        self._reseat = True
        self._emit(id_, Started())

    def cancel(self, id_: int) -> None:
        for job in self._waiting + self._seated:
            if job.id == id_:
                self._remove(job)

    def step(self) -> None:
        """Raises only when the context can no longer be trusted."""
        if self._reseat:
            self._reseat = False
            self._seat_waiting()
        plan = schedule.plan_step(self._seated, perf_counter(), self._token_seconds, self._context.batch_size)
        if not plan:
            return
        drafts = self._draft(plan)
        if any(job not in self._seated for job, _ in plan):
            return
        spans = [_span(job, count, drafts.get(job, [])) for job, count in plan]
        before = {job: self._save(job) for job in drafts if self._context.kind == "hybrid"}

        started = perf_counter()
        while (logits := self._context.compute(spans)) is None:
            if not self._cache.evict():
                self._crowd_out()
                return
            started = perf_counter()
        now = perf_counter()
        self._observe(spans, now - started)

        for (job, count), span, rows in zip(plan, spans, logits, strict=True):
            job.stepped_at = now
            right = 0
            with self._failing_alone(job):
                if span.outputs:
                    job.prompted_at = job.prompted_at or now
                    right = job.advance(rows, drafts.get(job, []))
            if job.slot:
                self._settle(job, span, count + right, before.get(job))
                with self._failing_alone(job):
                    self._deliver(job, now)

    def _seat_waiting(self) -> None:
        for job in sorted(self._waiting, key=schedule.rank):
            if job.crowded_out and any(other.background <= job.background for other in self._seated):
                return
            if self._follows_another(job):
                self._reseat = True
                continue
            peers = [other for other in self._seated if other.background <= job.background]
            if not self._fits(job, peers):
                return
            while not self._fits(job, self._seated):
                self._unseat(max(self._seated, key=schedule.rank))
            self._seat(job)

    def _fits(self, job: Job, others: Sequence[Job]) -> bool:
        if not others or len(others) >= self._seats:
            return not others
        jobs = [*others, job]
        growth = sum(min(one.limit - len(one.tokens), _REPLY_ROOM) for one in jobs)
        return schedule.cells_needed(jobs) + growth <= self._context.size

    def _follows_another(self, job: Job) -> bool:
        """Whether a seated job is about to compute a head that this one can then share."""
        for other in self._seated:
            if other.background <= job.background and other.prompted_at is None:
                common = min(common_length(job.tokens, other.tokens), job.prompt_length - 1, other.prompt_length - 1)
                if common > other.computed and common - self._cache.available(job.tokens) >= _WORTH_WAITING:
                    if self._context.kind != "plain" and common not in other.stops:
                        other.stops.append(common)
                    return True
        return False

    def _seat(self, job: Job) -> None:
        started = perf_counter()
        ends = [min(end, job.prompt_length - 1) for end in job.turn.boundaries] or [job.prompt_length - 1]
        known = job.tokens if job.prompted_at else job.tokens[: job.prompt_length]
        slot, reuse = self._cache.acquire(known, head=ends[0])
        job.slot, job.stepped_at, job.crowded_out = slot, started, False
        if job.reuse is None:
            job.reuse, job.seated_at = reuse, started
            # A new head, with any worked examples, is likely to come again. So is a place where prompts have parted.
            likely = {end for end in (ends[0], *ends[-2:-1]) if end > reuse.length and not reuse.continued}
            if reuse.common - reuse.length >= WORTH_KEEPING:
                likely.add(min(reuse.common, job.prompt_length - 1))
            slot.shared |= likely
            if self._context.kind != "plain":
                job.stops = sorted(likely | set(ends[-2:]))
        self._waiting.remove(job)
        self._seated.append(job)

    def _unseat(self, job: Job) -> None:
        """Its tokens stay cached, so it later goes on from where it was."""
        assert job.slot
        self._cache.release(job.slot)
        job.slot = None
        self._seated.remove(job)
        self._waiting.append(job)

    def _crowd_out(self) -> None:
        job = max(self._seated, key=schedule.rank)
        if len(self._seated) == 1:
            self._remove(job)
            self._emit(job.id, ModelError("llama.cpp found no room in its cache for the only request"))
        else:
            self._unseat(job)
            job.crowded_out = True

    def _remove(self, job: Job) -> None:
        if job.slot:
            self._unseat(job)
        self._waiting.remove(job)
        for other in self._waiting:
            other.crowded_out = False
        self._reseat = True
        if self._costs:
            self._costs.interrupt()

    def _draft(self, plan: Sequence[tuple[Job, int]]) -> dict[Job, list[int]]:
        certain = sum(count for _, count in plan)
        if not self._costs or certain >= MOST_STEP_TOKENS:
            return {}
        proposals = {}
        for job, count in plan:
            if count == job.pending and job.computed + count not in job.stops:
                with self._failing_alone(job):
                    proposals[job] = job.propose(MOST_STEP_TOKENS - certain)
        rollback = None
        if self._context.kind == "hybrid":
            rollback = self._save_seconds / self._costs.unit_seconds if self._costs.unit_seconds else 0
        lengths = draft_lengths([chances for _, chances in proposals.values()], certain, self._costs, rollback)
        return {job: proposals[job][0][:length] for job, length in zip(proposals, lengths, strict=True) if length}

    def _save(self, job: Job) -> State | None:
        assert job.slot
        started = perf_counter()
        state = self._context.save(job.slot.id, partial=True) if job.computed else None
        # Leaning to the quickest, since one slow save would otherwise stop the drafts that could correct it.
        took = perf_counter() - started
        self._save_seconds = min(took, 0.9 * self._save_seconds + 0.1 * took)
        return state

    def _settle(self, job: Job, span: Span, good: int, before: State | None) -> None:
        """Keep the span's good tokens in the job's slot, and take back the rest."""
        assert job.slot
        if good < len(span.tokens):
            if self._context.kind == "hybrid":
                # The good tokens stay pending, and ride along with the next step.
                good = 0
                if before is not None and not self._context.restore(span.sequence, before, partial=True):
                    raise ModelError("llama.cpp could not take back a draft")
            self._context.cut(span.sequence, span.position + good)
        job.slot.tokens += span.tokens[:good]
        if good and job.computed in job.stops:
            self._cache.checkpoint(job.slot)

    def _deliver(self, job: Job, now: float) -> None:
        if job.prompted_at is None:
            return
        pieces: Sequence[Piece] = job.unsent
        if job.ended:
            pieces = job.finish(now)
            self._remove(job)
        job.unsent = []
        for piece in pieces:
            self._emit(job.id, piece)

    def _observe(self, spans: Sequence[Span], seconds: float) -> None:
        size = sum(len(span.tokens) for span in spans)
        if size >= 16:
            self._token_seconds = seconds / size
        if self._costs:
            self._costs.observe(size, seconds)

    @contextmanager
    def _failing_alone(self, job: Job) -> Iterator[None]:
        """A fault in one reply's grammar or parser ends that job, and not those beside it."""
        try:
            yield
        except Exception as error:
            if job.slot:
                self._cache.clear(job.slot)
            self._remove(job)
            self._emit(job.id, error)


def _span(job: Job, count: int, draft: list[int]) -> Span:
    assert job.slot
    tokens = job.tokens[job.computed : job.computed + count] + draft
    return Span(job.slot.id, job.computed, tokens, 1 + len(draft) if count == job.pending else 0)
