"""A person's message in a conversation: the files that came with it, and taking an earlier one back."""

import os
import shutil
from pathlib import Path

from appliance.agent.journal import Journal
from appliance.agent.state import RunState
from appliance.core.config.home import Home
from appliance.core.errors import ConflictError, UsageError
from appliance.core.events import Asked, Log
from appliance.core.stage import Stage
from appliance.runs.attachments import MOST_NAMED, destination, files_in
from appliance.runs.settling import settle


async def make_way(home: Home, sent: Path, journal: Journal, stage: Stage) -> tuple[str, ...]:
    """Returns the files of an upload that the run has already. Its own version of one would hide the new one."""
    settings, paths = journal.state.asked.settings, sorted(files_in(sent))
    place = destination(home, journal.state.id, settings)
    staged = {change.path for change in await stage.changes()} if settings.scratch else set()
    again = [path for path in paths if path in staged or os.path.lexists(place / path)]
    if staged:
        await stage.unstage(paths)
        await settle(journal, stage, "staged")
    return tuple(again[:MOST_NAMED])


async def take_back_files(journal: Journal, stage: Stage, message: int) -> None:
    """Put the stage back to where it was before this message, which is about to be replaced."""
    state = journal.state
    if message not in state.starts:
        raise UsageError(f"`replaces`: run {state.id} has no message at event {message}")
    before = state.starts[message].snapshot
    if state.applied and before < state.applied_snapshot:
        raise ConflictError("changes have been applied since that message; undo them first, or send a new message")
    if state.staged and before != stage.snapshot:
        await stage.rewind(before)
        await settle(journal, stage, "staged")


def drop_later_files(home: Home, log: Log, state: RunState, message: int) -> None:
    """The files that came only with the messages after this one leave the conversation with them."""
    asked = [event for event in log.events(state.id) if isinstance(event, Asked) and event.seq in state.starts]
    kept = {name for event in asked if event.seq <= message for name in event.files}
    folder = destination(home, state.id, state.asked.settings).resolve()
    for name in {name for event in asked for name in event.files} - kept:
        # A run may have left a link in its own folder, and this runs on the host.
        if (place := folder / name).resolve() != place or any(each.startswith(f"{name}/") for each in kept):
            continue
        if place.is_dir():
            shutil.rmtree(place)
        else:
            place.unlink(missing_ok=True)
