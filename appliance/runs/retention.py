"""Deleting old runs, undo data and uploads."""

import asyncio
import logging
import time

from appliance.agent.state import RunState
from appliance.core.errors import ConflictError
from appliance.runs import attachments, mirrors
from appliance.runs.attempts.trying import remove_stages
from appliance.runs.service import Runs

log = logging.getLogger(__name__)

_PRUNE_SECONDS = 3600


async def keep_pruning(runs: Runs) -> None:
    while True:
        await prune(runs)
        await asyncio.sleep(_PRUNE_SECONDS)


async def prune(runs: Runs) -> None:
    services = runs.services
    before = time.time() - services.config.keep_days * 86_400
    for run_id in runs.log.stale(before) if services.config.keep_days else ():
        try:
            async with runs.at_rest(run_id) as journal:
                if journal.state.updated < before and not _holds_saved_files(journal.state):
                    await erase(runs, run_id)
        except Exception as error:  # Whatever is wrong with one run must not keep the others.
            log.warning("the old run %s could not be deleted: %s", run_id, error)
    await services.stages.prune()
    await asyncio.to_thread(attachments.drop_unclaimed, services.home)
    unsettled = [run.laptop for run in (*runs.log.runs("running"), *runs.log.runs("waiting")) if run.laptop]
    needed = {laptop.mirror for laptop in unsettled}
    await asyncio.to_thread(mirrors.drop_unused, services.home, services.config.server.mirror_days, needed)


async def delete(runs: Runs, run_id: str, force: bool) -> None:
    async with runs.at_rest(run_id) as journal:
        if (journal.state.status == "waiting" or journal.state.staged) and not force:
            raise ConflictError(f"run {run_id} is not settled; apply or discard it first, or delete it with --force")
        await erase(runs, run_id)


def _holds_saved_files(state: RunState) -> bool:
    """A chat with no folder has the only copy of what it saved. Facts, with their absolute paths, lie elsewhere."""
    saved = (change for change in state.applied if change.kind != "deleted" and not change.path.startswith("/"))
    return state.asked.settings.scratch and any(saved)


async def erase(runs: Runs, run_id: str) -> None:
    home = runs.services.home
    await remove_stages(runs.services.stages, run_id)
    await runs.services.stages.remove(run_id, [home.scratch / run_id, home.inputs / run_id])
    await runs.log.remove(run_id)
