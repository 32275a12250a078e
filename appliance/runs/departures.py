"""What happens to the runs of a person who has been removed."""

import asyncio
import shutil

from appliance.core.config.schema import Config
from appliance.core.errors import ConflictError
from appliance.runs import attachments, retention
from appliance.runs.service import Runs


async def stop_orphans(runs: Runs, config: Config) -> None:
    """A run that waits is left, since the owner may still want its changes."""
    for run in runs.log.runs("running"):
        if run.person is not None and run.person not in config.people:
            await runs.cancel(run.id, f"{run.person} was removed from the box")


async def delete_data(runs: Runs, person: str) -> int:
    """Their runs, with what those staged and were sent, and their folder. Returns the count of runs."""
    services, home = runs.services, runs.services.home
    if person in services.config.people:
        raise ConflictError(f"{person} still uses this box; `appliance people remove {person}` comes first")
    own = runs.log.runs(wanted=lambda run: run.person == person)
    for run in own:
        await runs.cancel(run.id)
        async with runs.at_rest(run.id):
            await retention.erase(runs, run.id)
    for folder in (home.folder_of(person), *attachments.folders_of_person(home, person)):
        if folder.exists():
            await asyncio.to_thread(shutil.rmtree, folder)
    return len(own)
