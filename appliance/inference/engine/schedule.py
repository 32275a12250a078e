"""Who goes next, and with how many tokens. These functions decide, and compute nothing."""

from collections.abc import Sequence

from appliance.inference.engine.drafts import MOST_STEP_TOKENS
from appliance.inference.engine.job import Job
from appliance.inference.engine.tokens import common_length

STARVED_SECONDS = 10.0
"""A job that others keep passing gets a step this often."""
_ALONE_SECONDS = 3.5
"""The aim for a step of prompt. It bounds how long a cancellation or a new request waits."""
_BESIDE_STREAMS_SECONDS = 0.5
_ATTENTION_TILE = 64
"""The CPU's fast attention kernel takes no fewer rows than this."""
_LEAST_CHUNK = 16


def rank(job: Job) -> tuple[bool, int]:
    """People first, then the order of arrival."""
    return job.background, job.id


def cells_needed(jobs: Sequence[Job]) -> int:
    """The cache's cells that these jobs take together, when what they have in common is shared."""
    return sum(
        len(job.tokens) - max((common_length(job.tokens, other.tokens) for other in jobs[:index]), default=0)
        for index, job in enumerate(jobs)
    )


def plan_step(seated: Sequence[Job], now: float, token_seconds: float, batch_size: int) -> list[tuple[Job, int]]:
    """The jobs of the next step, each with how many of its pending tokens to compute."""
    people = any(not job.background for job in seated)

    def starved(job: Job) -> bool:
        return now - job.stepped_at >= STARVED_SECONDS

    jobs = [job for job in seated if not (people and job.background) or starved(job)]
    streams = [job for job in jobs if job.prompted_at is not None and job.pending <= MOST_STEP_TOKENS]
    plan, room = [], batch_size
    for job in streams:
        if count := min(_until_stop(job), room):
            plan.append((job, count))
            room -= count

    if streams:
        # The step as a whole is kept to a multiple of four, which is what the CPU's kernels take at once.
        chunk = max(int(_BESIDE_STREAMS_SECONDS / token_seconds) // 4 * 4, _LEAST_CHUNK) - (batch_size - room) % 4
    else:
        chunk = max(round(_ALONE_SECONDS / token_seconds / _ATTENTION_TILE), 1) * _ATTENTION_TILE
        if (left := sum(map(_until_stop, jobs))) < chunk + _ATTENTION_TILE:
            chunk = left
    room = min(room, chunk)
    # The shortest prompt first, so that a quick question never waits behind a long document.
    for job in sorted((job for job in jobs if job not in streams), key=lambda job: (not starved(job), job.pending)):
        if count := min(_until_stop(job), room):
            plan.append((job, count))
            room -= count
    return plan


def _until_stop(job: Job) -> int:
    return min((stop for stop in job.stops if stop > job.computed), default=len(job.tokens)) - job.computed
