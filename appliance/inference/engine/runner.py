"""Continuous batching: seat the waiting jobs, compute one step for all that are seated, and hand out the text."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from time import perf_counter

from appliance.core.chat import Piece, Sampling, Started
from appliance.core.errors import ContextError, ModelError
from appliance.inference.engine import schedule
from appliance.inference.engine.cache import Cache
from appliance.inference.engine.drafting import Drafting
from appliance.inference.engine.job import Job, Viewer
from appliance.inference.engine.llama_context import Context, Mark, Span
from appliance.inference.engine.logprobs import Logprobs
from appliance.inference.engine.packing import Packing
from appliance.inference.engine.sampling import Sampler
from appliance.inference.engine.seating import Seating
from appliance.inference.engine.tokens import past_image
from appliance.inference.turn import Turn

Emit = Callable[[int, Piece | Exception], None]
"""Takes a job's id and its next piece, or the error that ended it."""


class Runner:
    def __init__(
        self,
        context: Context,
        cache: Cache,
        emit: Emit,
        *,
        seats: int,
        drafting: Drafting | None,
        flush_on_gpu: Callable[[], None] | None = None,
        clock: Callable[[], float] = perf_counter,
    ) -> None:
        """On a GPU, a step's tokens are parsed and emitted during the next step, and `flush_on_gpu` sends them."""
        self._context = context
        self._cache = cache
        self._emit = emit
        self._clock = clock
        self._drafting = drafting
        self._flush = flush_on_gpu
        # A CPU passes over the cells of other sequences.
        self._packing = Packing(cache) if flush_on_gpu else None
        released = self._packing.note_release if self._packing else lambda slot: None
        self._seating = Seating(context, cache, seats, clock, released)
        self._token_seconds = None if flush_on_gpu else 1.0

    @property
    def busy(self) -> bool:
        return bool(self._seating.waiting or self._seating.seated)

    def submit(
        self,
        id_: int,
        turn: Turn,
        sampling: Sampling,
        max_tokens: int | None,
        background: bool,
        chances: Logprobs | None = None,
        viewer: Viewer | None = None,
        person: str | None = None,
    ) -> Job:
        prompt, size = list(turn.prompt), self._context.size
        if len(prompt) >= size:
            raise ContextError(f"the prompt has {len(prompt)} tokens, and the model's context holds {size}")
        if not prompt:
            raise ModelError("the model's template rendered an empty prompt")
        limit = size if max_tokens is None else min(size, len(prompt) + max(max_tokens, 0))
        lookup = self._drafting.lookup(prompt, limit) if self._drafting else None
        sampler = Sampler(sampling, prompt)
        job = Job(id_, turn, sampler, lookup, prompt, len(prompt), limit, background, chances, viewer, person)
        job.take_forced()
        self._seating.add(job)
        self._emit(id_, Started())
        return job

    def cancel(self, id_: int) -> None:
        for job in self._seating.waiting + self._seating.seated:
            if job.id == id_:
                self._remove(job)

    def step(self) -> None:
        """Raises only when the context can no longer be trusted."""
        self._seating.fill()
        if self._packing and len(self._seating.seated) == 1 and (alone := self._seating.seated[0]).slot:
            self._packing.before_step(alone.slot, alone.pending)
        if seeing := schedule.next_to_see(self._seating.seated, self._clock()):
            with self._failing_alone(seeing):
                self._see(seeing)
        plan = schedule.plan_step(self._seating.seated, self._clock(), self._token_seconds, self._context.batch_size)
        if not plan:
            return
        began, lengths = self._clock(), [len(job.tokens) for job, _ in plan]
        only_writing = all(job.writing_since is not None for job, _ in plan)
        drafts = self._drafting.choose(plan, self._failing_alone) if self._drafting else {}
        if any(job.slot is None for job, _ in plan):
            return
        spans = [_span(job, count, drafts.get(job, [])) for job, count in plan]
        marks = {job: self._mark(job) for job in drafts}

        started = self._clock()
        while (logits := self._context.compute(spans, self._flush and self._send_text)) is None:
            if not self._cache.evict():
                self._crowd_out()
                return
            started = self._clock()
        now = self._clock()
        self._observe(spans, now - started)

        drafter = self._drafting.drafter if self._drafting and len(plan) == 1 else None
        for (job, count), span, rows in zip(plan, spans, logits, strict=True):
            job.stepped_at = now
            with self._failing_alone(job):
                right = 0
                if span.outputs:
                    job.prompted_at = now if job.prompted_at is None else job.prompted_at
                    may_defer = bool(self._flush) and not drafter and job.writing_since is not None
                    right = job.advance(rows, drafts.get(job, []), may_defer=may_defer)
                    job.writing_since = now if job.writing_since is None else job.writing_since
                if drafter:
                    drafter.follow(job, job.computed, count + right)
            if job.slot:
                self._settle(job, span, count + right, marks.get(job))
                with self._failing_alone(job):
                    self._deliver(job, now)
        if self._drafting and only_writing:
            written = sum(len(job.tokens) for job, _ in plan) - sum(lengths)
            self._drafting.note_step(len(plan), written, self._clock() - began)

    def _see(self, job: Job) -> None:
        """Compute the image that the job has come to."""
        assert job.slot and job.viewer
        self._send_text()
        start, position = job.computed, job.position
        if job.viewer(job.tokens[start], job.slot.id, position):
            job.slot.tokens += job.tokens[start : past_image(job.tokens, start + 1)]
            job.stepped_at = self._clock()
            if job.computed in job.stops:
                self._cache.checkpoint(job.slot)
            return
        # Part of the image may be in the sequence, and only a plain one can be cut.
        if self._context.kind == "plain":
            self._context.cut(job.slot.id, position)
        else:
            self._cache.clear(job.slot)
        if not self._cache.evict_all():
            self._crowd_out()

    def _crowd_out(self) -> None:
        if len(self._seating.seated) > 1:
            self._seating.crowd_out()
            return
        self._remove(job := self._seating.seated[0])
        self._emit(job.id, ModelError("llama.cpp found no room in its cache for the only request"))

    def _remove(self, job: Job) -> None:
        self._seating.remove(job)
        if self._drafting:
            self._drafting.costs.interrupt()

    def _mark(self, job: Job) -> Mark:
        assert job.slot and self._drafting
        started = self._clock()
        mark = self._context.mark(job.slot.id, job.position)
        self._drafting.note_mark(self._clock() - started)
        return mark

    def _settle(self, job: Job, span: Span, good: int, mark: Mark | None) -> None:
        """Keep the span's good tokens in the job's slot, and take back the rest."""
        assert job.slot
        if mark and good < len(span.tokens):
            if self._context.kind == "hybrid":
                # The good tokens stay pending, and ride along with the next step.
                good = 0
                self._context.rewind(mark)
            else:
                self._context.cut(span.sequence, span.position + good)
        job.slot.tokens += span.tokens[:good]
        if good and job.computed in job.stops:
            self._cache.checkpoint(job.slot)

    def _deliver(self, job: Job, now: float) -> None:
        if job.prompted_at is None:
            return
        if job.ended:
            pieces = job.finish(now)
            self._remove(job)
            for piece in pieces:
                self._emit(job.id, piece)
        elif not self._flush or job.prompted_at == now:
            self._emit_text(job)

    def _send_text(self) -> None:
        for job in self._seating.seated + self._seating.waiting:
            if job.prompted_at is not None:
                job.catch_up()
                self._emit_text(job)
        if self._flush:
            self._flush()

    def _emit_text(self, job: Job) -> None:
        pieces, job.unsent = job.unsent, []
        for piece in pieces:
            self._emit(job.id, piece)

    def _observe(self, spans: Sequence[Span], seconds: float) -> None:
        size = sum(len(span.tokens) for span in spans)
        if size >= 16 and self._token_seconds:
            self._token_seconds = seconds / size
        if self._drafting:
            self._drafting.costs.observe(size, seconds)
        if self._packing:
            self._packing.note_step(size)
            self._cache.note_reading(size, seconds)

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
    return Span(job.slot.id, job.position, tokens, 1 + len(draft) if count == job.pending else 0)
