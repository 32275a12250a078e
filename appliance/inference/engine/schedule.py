"""Who goes next, and with how many tokens. These functions decide, and compute nothing."""

from collections.abc import Sequence

from appliance.inference.engine.drafts import MOST_STEP_TOKENS
from appliance.inference.engine.job import Job

STARVED_SECONDS = 10.0
"""A job that others keep passing gets a step this often."""
TURN_TOKENS = 512
"""A reply may write this much before it yields its seat to a job that is starved of one."""
_OVERDUE_SECONDS = 60.0
_ALONE_SECONDS = 3.5
"""The aim for a step of prompt. It bounds how long a cancellation or a new request waits."""
_BESIDE_STREAMS_SECONDS = 0.5
_ATTENTION_TILE = 64
"""The CPU's fast attention kernel takes no fewer rows than this."""
_LEAST_CHUNK = 16


def rank(job: Job) -> tuple[bool, float, int]:
    """People first, then the order of arrival. A job that has yielded its seat to an equal has arrived anew."""
    return job.background, job.queued_at, job.id


def must_yield(seated: Job, waiting: Job, now: float) -> bool:
    if seated.background != waiting.background:
        return seated.background
    if seated.writing_since is None or seated.written_in_seat < TURN_TOKENS or not _starved(waiting, now):
        return False
    # Coming back may cost it as long as starting did, which must stay the smaller part of its time.
    return now - seated.writing_since >= max(STARVED_SECONDS, 2 * (seated.writing_since - seated.took_seat_at))


def overdue_in_background(waiting: Sequence[Job], seated: Sequence[Job], now: float) -> Job | None:
    """Where people have filled every seat for long, one background job at a time takes its turn among them."""
    if any(job.background for job in seated) or any(job.promoted for job in (*waiting, *seated)):
        return None
    overdue = (job for job in waiting if job.background and now - job.stepped_at >= _OVERDUE_SECONDS)
    return min(overdue, key=rank, default=None)


def _starved(job: Job, now: float) -> bool:
    return now - job.stepped_at >= STARVED_SECONDS


def _due(seated: Sequence[Job], now: float) -> list[Job]:
    people = any(not job.background for job in seated)
    return [job for job in seated if not (people and job.background) or _starved(job, now)]


def next_to_see(seated: Sequence[Job], now: float) -> Job | None:
    """The job whose image is computed before the next step, if any has come to one."""
    if not any(job.image_starts for job in seated):
        return None
    at_images = (job for job in _due(seated, now) if job.computed in job.image_starts)
    return min(at_images, key=rank, default=None)


def plan_step(seated: Sequence[Job], now: float, token_seconds: float | None, batch_size: int) -> list[tuple[Job, int]]:
    """The jobs of the next step, each with how many of its pending tokens to compute.

    With no `token_seconds`, a prompt fills the batch. That is for a GPU: any weights that are off the card cross to it
    once for each batch, so a small one takes about as long as a full one.
    """
    jobs = _due(seated, now)
    streams = [job for job in jobs if job.prompted_at is not None and job.pending <= MOST_STEP_TOKENS]
    plan, room = [], batch_size
    for job in streams:
        if count := min(_until_stop(job), room):
            plan.append((job, count))
            room -= count
    if len(streams) == len(jobs):
        return plan

    if token_seconds is None:
        chunk = room
    elif streams:
        # The step as a whole is kept to a multiple of four, which is what the CPU's kernels take at once.
        chunk = max(int(_BESIDE_STREAMS_SECONDS / token_seconds) // 4 * 4, _LEAST_CHUNK) - (batch_size - room) % 4
    else:
        chunk = max(round(_ALONE_SECONDS / token_seconds / _ATTENTION_TILE), 1) * _ATTENTION_TILE
        if (left := sum(map(_until_stop, jobs))) < chunk + _ATTENTION_TILE:
            chunk = left
    room = min(room, chunk)
    # The shortest prompt first, so that a quick question never waits behind a long document.
    prompts = (job for job in jobs if job not in streams)
    for job in sorted(prompts, key=lambda job: (not _starved(job, now), job.pending)):
        if count := min(_until_stop(job), room):
            plan.append((job, count))
            room -= count
    return plan


def _until_stop(job: Job) -> int:
    computed = job.computed
    checkpoint = min((stop for stop in job.stops if stop > computed), default=len(job.tokens))
    image = min((start for start in job.image_starts if start >= computed), default=len(job.tokens))
    return min(checkpoint, image) - computed
