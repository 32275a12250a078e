"""What a daemon does now and then: take up stopped runs, and delete old ones."""

import asyncio
import logging
import time

from appliance.core.errors import ApplianceError
from appliance.runs import attachments
from appliance.runs.service import Runs

log = logging.getLogger(__name__)

_SECONDS = 10
_PRUNE_EVERY = 360


async def keep_up(runs: Runs) -> None:
    while True:
        try:
            await prune(runs)
        except (ApplianceError, OSError) as error:
            log.warning("old runs could not be deleted: %s", error)
        for _ in range(_PRUNE_EVERY):
            await asyncio.sleep(_SECONDS)
            # A run that a full disk stopped could not even record its failure, and goes on when there is room.
            runs.resume_interrupted()


async def prune(runs: Runs) -> None:
    services = runs.services
    before = time.time() - services.config.keep_days * 86_400
    for run_id in runs.log.stale(before) if services.config.keep_days else ():
        async with runs.at_rest(run_id) as journal:
            if journal.state.updated < before:
                await services.stages.remove(run_id, [services.home.scratch / run_id, services.home.inputs / run_id])
                runs.log.remove(run_id)
    await services.stages.prune()
    await asyncio.to_thread(attachments.drop_unclaimed, services.home)
