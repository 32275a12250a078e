"""Which requests hold a sequence of the context, and which wait for one."""

from collections.abc import Callable, Sequence

from appliance.inference.engine import schedule
from appliance.inference.engine.cache import WORTH_KEEPING, Cache, Slot
from appliance.inference.engine.job import Job
from appliance.inference.engine.llama_context import Context
from appliance.inference.engine.tokens import cells_together, common_length, past_image

_WORTH_WAITING = 16
_REPLY_ROOM = 64
"""Cells that each job should have free to be seated beside others."""
_LOOK_SECONDS = 1.0
"""While nothing comes or goes, it is seen this often whether a waiting job's turn has come."""


class Seating:
    def __init__(
        self, context: Context, cache: Cache, seats: int, clock: Callable[[], float], released: Callable[[Slot], None]
    ) -> None:
        self._context, self._cache, self._seats = context, cache, seats
        self._clock, self._released = clock, released
        self.waiting: list[Job] = []
        self.seated: list[Job] = []
        self._next_look = 0.0

    def add(self, job: Job) -> None:
        job.queued_at = job.stepped_at = self._clock()
        self.waiting.append(job)
        self._next_look = 0

    def remove(self, job: Job) -> None:
        if job.slot:
            self._unseat(job)
        self.waiting.remove(job)
        for other in self.waiting:
            other.crowded_out = False
        self._next_look = 0

    def crowd_out(self) -> None:
        """The cache is full, so the last in rank waits."""
        job = max(self.seated, key=schedule.rank)
        self._unseat(job)
        job.crowded_out = True

    def fill(self) -> None:
        if not self.waiting or (now := self._clock()) < self._next_look:
            return
        self._next_look = now + _LOOK_SECONDS
        if overdue := schedule.overdue_in_background(self.waiting, self.seated, now):
            overdue.background, overdue.promoted = False, True
        for job in sorted(self.waiting, key=schedule.rank):
            yielding = [other for other in self.seated if schedule.must_yield(other, job, now)]
            staying = [other for other in self.seated if other not in yielding]
            if job.crowded_out and staying and all(other.background != job.background for other in yielding):
                return
            if self._follows_another(job):
                self._next_look = 0
                continue
            if not self._fits(job, staying):
                return
            yielding.sort(key=lambda other: (other.background, other.written_in_seat))
            while not self._fits(job, self.seated):
                self._unseat(other := yielding.pop())
                if other.background == job.background:
                    other.queued_at = now
            self._seat(job)

    def _fits(self, job: Job, others: Sequence[Job]) -> bool:
        if not others or len(others) >= self._seats:
            return not others
        jobs = [*others, job]
        room = self._context.size - sum(min(one.limit - len(one.tokens), _REPLY_ROOM) for one in jobs)
        if sum(len(one.tokens) for one in jobs) <= room:
            return True
        people = {one.person for one in jobs}
        return sum(cells_together(one.tokens for one in jobs if one.person == person) for person in people) <= room

    def _follows_another(self, job: Job) -> bool:
        """Whether a seated job is about to compute a head that this one can then share."""
        available = None
        for other in self.seated:
            if other.person == job.person and other.background <= job.background and other.prompted_at is None:
                common = min(common_length(job.tokens, other.tokens), job.prompt_length - 1, other.prompt_length - 1)
                if common <= other.computed:
                    continue
                available = self._cache.available(job.tokens, job.person) if available is None else available
                if common - available >= _WORTH_WAITING:
                    if self._context.kind != "plain" and common not in other.stops:
                        other.stops.append(common)
                    return True
        return False

    def _seat(self, job: Job) -> None:
        started = self._clock()
        ends = [min(end, job.prompt_length - 1) for end in job.turn.boundaries] or [job.prompt_length - 1]
        known = job.tokens if job.prompted_at else job.tokens[: job.prompt_length]
        slot, reuse = self._cache.acquire(known, ends[0], job.person)
        job.slot, job.stepped_at, job.crowded_out = slot, started, False
        job.took_seat_at, job.length_when_seated, job.writing_since = started, len(job.tokens), None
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
        self.waiting.remove(job)
        self.seated.append(job)

    def _unseat(self, job: Job) -> None:
        """Its tokens stay cached, so it later goes on from where it was."""
        assert job.slot
        self._cache.release(job.slot)
        self._released(job.slot)
        job.slot = None
        self.seated.remove(job)
        self.waiting.append(job)
