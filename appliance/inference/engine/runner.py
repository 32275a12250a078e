"""Continuous batching: seat the waiting jobs, compute one step for all that are seated, and hand out the text."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from time import perf_counter

from appliance.core.chat import Piece, Sampling, Started
from appliance.core.errors import ContextError, ModelError
from appliance.inference.engine import schedule
from appliance.inference.engine.cache import WORTH_KEEPING, Cache
from appliance.inference.engine.drafting import Drafting
from appliance.inference.engine.job import Job, Viewer
from appliance.inference.engine.llama_context import Context, Mark, Span
from appliance.inference.engine.logprobs import Logprobs
from appliance.inference.engine.packing import Packing
from appliance.inference.engine.sampling import Sampler
from appliance.inference.engine.tokens import cells_together, common_length, past_image
from appliance.inference.turn import Turn

Emit = Callable[[int, Piece | Exception], None]
"""Takes a job's id and its next piece, or the error that ended it."""

_WORTH_WAITING = 16
_REPLY_ROOM = 64
"""Cells that each job should have free to be seated beside others."""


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
    ) -> None:
        """On a GPU, a step's text is emitted while the card computes the next step, and `flush_on_gpu` sends it."""
        self._context = context
        self._cache = cache
        self._emit = emit
        self._seats = seats
        self._drafting = drafting
        self._flush = flush_on_gpu
        # A CPU passes over the cells of other sequences.
        self._packing = Packing(cache) if flush_on_gpu else None
        self._waiting: list[Job] = []
        self._seated: list[Job] = []
        self._reseat = False
        self._token_seconds = None if flush_on_gpu else 1.0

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
        viewer: Viewer | None = None,
    ) -> None:
        prompt, size = list(turn.prompt), self._context.size
        if len(prompt) >= size:
            raise ContextError(f"the prompt has {len(prompt)} tokens, and the model's context holds {size}")
        if not prompt:
            raise ModelError("the model's template rendered an empty prompt")
        limit = size if max_tokens is None else min(size, len(prompt) + max(max_tokens, 0))
        lookup = self._drafting.lookup(prompt, limit) if self._drafting else None
        job = Job(id_, turn, Sampler(sampling, prompt), lookup, prompt, len(prompt), limit, background, chances, viewer)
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
        if self._packing and len(self._seated) == 1 and (alone := self._seated[0]).slot:
            self._packing.before_step(alone.slot, alone.pending)
        if seeing := schedule.next_to_see(self._seated, perf_counter()):
            with self._failing_alone(seeing):
                self._see(seeing)
        plan = schedule.plan_step(self._seated, perf_counter(), self._token_seconds, self._context.batch_size)
        if not plan:
            return
        drafts = self._drafting.choose(plan, self._failing_alone) if self._drafting else {}
        if any(job.slot is None for job, _ in plan):
            return
        spans = [_span(job, count, drafts.get(job, [])) for job, count in plan]
        marks = {job: self._mark(job) for job in drafts}

        started = perf_counter()
        while (logits := self._context.compute(spans, self._flush and self._send_text)) is None:
            if not self._cache.evict():
                self._crowd_out()
                return
            started = perf_counter()
        now = perf_counter()
        self._observe(spans, now - started)

        drafter = self._drafting.drafter if self._drafting and len(plan) == 1 else None
        for (job, count), span, rows in zip(plan, spans, logits, strict=True):
            job.stepped_at = now
            with self._failing_alone(job):
                right = 0
                if span.outputs:
                    job.prompted_at = job.prompted_at or now
                    right = job.advance(rows, drafts.get(job, []))
                if drafter:
                    drafter.follow(job, job.computed, count + right)
            if job.slot:
                self._settle(job, span, count + right, marks.get(job))
                with self._failing_alone(job):
                    self._deliver(job, now)

    def _see(self, job: Job) -> None:
        """Compute the image that the job has come to."""
        assert job.slot and job.viewer
        self._send_text()
        start, position = job.computed, job.position
        if job.viewer(job.tokens[start], job.slot.id, position):
            job.slot.tokens += job.tokens[start : past_image(job.tokens, start + 1)]
            job.stepped_at = perf_counter()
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
        return cells_together(one.tokens for one in jobs) + growth <= self._context.size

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
                # Another question about the same image should not have to look at it again.
                seen = {past_image(job.tokens, start + 1) for start in job.image_starts[-1:]}
                job.stops = sorted(likely | seen | set(ends[-2:]))
        self._waiting.remove(job)
        self._seated.append(job)

    def _unseat(self, job: Job) -> None:
        """Its tokens stay cached, so it later goes on from where it was."""
        assert job.slot
        self._cache.release(job.slot)
        if self._packing:
            self._packing.note_release(job.slot)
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
        if self._drafting:
            self._drafting.costs.interrupt()

    def _mark(self, job: Job) -> Mark:
        assert job.slot and self._drafting
        started = perf_counter()
        mark = self._context.mark(job.slot.id, job.position)
        self._drafting.note_mark(perf_counter() - started)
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
        for job in self._seated + self._waiting:
            if job.prompted_at is not None:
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
