"""Having the box's daemon run a task, as a timer does, and waiting for its result."""

import asyncio
import time
from contextlib import suppress

from appliance.cli.connect import connected_on_box
from appliance.client.discovery import local_url
from appliance.core.config.home import Home
from appliance.core.config.schema import Config
from appliance.core.errors import ApplianceError, UnreachableError
from appliance.core.io.host_inputs import own_shell
from appliance.core.tasks import as_told
from appliance.core.value import JsonObject
from appliance.store.config import load_config
from appliance.tasks import results, state
from appliance.tasks.lending import call_runner
from appliance.tasks.push.outbox import Outbox
from appliance.tasks.task_file import find_task

_RESTART_SECONDS = 20
_MOST_RECONNECTS = 5


def run_task(home: Home, name: str) -> JsonObject | None:
    """The result, or None if the task is running already."""
    find_task(home, name)
    started, begun = time.time(), list[str]()
    try:
        for _ in range(_MOST_RECONNECTS):
            with suppress(UnreachableError):
                return _call(home, name, begun)
            # Its service will restart it. Failing that, one is started for the duration.
            give_up = time.monotonic() + _RESTART_SECONDS
            time.sleep(1)  # A daemon that is dying still seems to be up.
            while not local_url(home) and time.monotonic() < give_up:
                time.sleep(0.2)
        return _call(home, name, begun)
    except (ApplianceError, OSError) as error:
        return asyncio.run(_report_no_daemon(home, results.WithoutRun.failure(home, name, started, error)))


def _call(home: Home, name: str, begun: list[str]) -> JsonObject | None:
    with connected_on_box(home) as client:
        try:
            return call_runner(home, name, next(iter(begun), None), begun.append)
        except KeyboardInterrupt:
            if not begun:
                raise
            return as_told(client.cancel(begun[0]))


async def _report_no_daemon(home: Home, ended: results.WithoutRun) -> JsonObject:
    """The one failure that the daemon cannot tell anyone of."""
    config, outbox = Config(), Outbox(home)
    with suppress(ApplianceError):
        config = load_config(home)
    with suppress(ApplianceError, OSError):
        state.note_result(home, ended.result)
    if ended.message:
        outbox.add(config, ended.message)
    with suppress(OSError):
        await outbox.send_due(config, None)
    return ended.as_told() | {"problem": await results.tell(home, config.tasks, ended.as_told(), own_shell)}
