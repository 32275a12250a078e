"""Starting tasks when their files arrive. The watcher only says when to look."""

import asyncio
import logging
from collections.abc import Collection
from contextlib import aclosing, suppress

from appliance.core.config.home import Home
from appliance.core.errors import ApplianceError, ConflictError
from appliance.core.io.watching import WatchError, watch
from appliance.core.tasks import Task
from appliance.tasks import state
from appliance.tasks.inbox import Inbox
from appliance.tasks.patterns import Matcher
from appliance.tasks.runner import Runner

log = logging.getLogger(__name__)

_IDLE_SECONDS = 60
"""Between looks that nothing has prompted. A network mount reports no change that another machine makes."""
_IDLE_SHARE = 0.002
"""Of one core, for those looks of all the triggers together. Large folders are looked at less often."""
_MISSING_SECONDS = 3
_BUSY_SECONDS = 1
_GATHER_SECONDS = 0.2


class Triggers:
    def __init__(self, home: Home, runner: Runner) -> None:
        self._home, self._runner = home, runner
        self.problems: dict[str, str] = {}
        self._folders: dict[asyncio.Event, frozenset[tuple[str, int]]] = {}
        """For each inbox, its folders with their devices, so that one is watched anew when a drive is mounted there."""
        self._outdated = asyncio.Event()

    async def keep_looking(self, name: str, task: Task) -> None:
        inbox = self._runner.inbox(name, task)
        assert inbox
        try:
            while True:
                inbox.woken.clear()
                try:
                    pause = await self._look(name, inbox)
                    self.problems.pop(name, None)
                except (ApplianceError, OSError) as error:
                    self.problems[name], pause = f"its files cannot be watched: {error}", _IDLE_SECONDS / 4
                    self._want(inbox.woken, ())
                with suppress(TimeoutError):
                    # Not `wait_for`, which on Python 3.11 loses a cancellation that comes with the event.
                    async with asyncio.timeout(pause):
                        await inbox.woken.wait()
        finally:
            self._want(inbox.woken, ())
            self.problems.pop(name, None)

    async def _look(self, name: str, inbox: Inbox) -> float:
        """Returns how long to wait for the next look."""
        sighting = await inbox.look()
        self._want(inbox.woken, [(str(sighting.workspace / path), device) for path, device in sighting.devices.items()])
        wait = None if state.Pause.read(self._home, name).paused else inbox.seconds_to_run()
        if wait is not None and wait <= 0:
            with suppress(ConflictError):
                await self._runner.start(name, triggered=True)
        # However busy the folder is, looking at it takes a tenth of a core at most.
        await asyncio.sleep(10 * sighting.seconds)
        idle = max(_IDLE_SECONDS, sighting.seconds * len(self._folders) / _IDLE_SHARE)
        if not Matcher(inbox.task.on_change).is_complete(sighting):
            idle = max(_MISSING_SECONDS, 100 * sighting.seconds)
        waits = (each if each > 0 else _BUSY_SECONDS for each in (wait, inbox.seconds_to_settle()) if each is not None)
        return min([idle, *waits])

    async def keep_watching(self) -> None:
        """One process watches the folders of every trigger."""
        while True:
            await self._outdated.wait()
            await asyncio.sleep(_GATHER_SECONDS)
            self._outdated.clear()
            if folders := sorted({path for path, _ in self._wanted()}):
                async with asyncio.TaskGroup() as group:
                    watching = group.create_task(self._watch(folders))
                    await self._outdated.wait()
                    watching.cancel()

    async def _watch(self, folders: list[str]) -> None:
        try:
            async with aclosing(watch(folders)) as bursts:
                async for paths in bursts:
                    for woken, own in self._folders.items():
                        if any(f"{path}/".startswith(f"{folder}/") for folder, _ in own for path in paths):
                            woken.set()
        except WatchError as error:
            log.warning("the triggers' folders are looked at only once a minute, since %s", error)
            await asyncio.sleep(_IDLE_SECONDS)
        for woken in self._folders:
            woken.set()
        self._outdated.set()

    def _want(self, woken: asyncio.Event, folders: Collection[tuple[str, int]]) -> None:
        before = self._wanted()
        self._folders[woken] = frozenset(folders)
        if not folders:
            del self._folders[woken]
        if self._wanted() != before:
            self._outdated.set()

    def _wanted(self) -> set[tuple[str, int]]:
        return {folder for folders in self._folders.values() for folder in folders}
