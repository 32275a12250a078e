"""Builds the daemon from its parts, and runs it."""

import asyncio
import logging
import signal
from collections.abc import Iterator, Mapping
from contextlib import AsyncExitStack, closing, contextmanager, suppress
from functools import partial
from typing import IO

import uvicorn
from fastapi import FastAPI

from appliance.agent.assembly import Workshop
from appliance.agent.equipment import Equipment
from appliance.agent.hooks import hook_programs
from appliance.agent.permissions import check_rules, unreadable
from appliance.agent.review import recover
from appliance.agent.runs import Runs
from appliance.core.errors import ApplianceError
from appliance.core.home import Home
from appliance.core.knowledge import Passage, Skill
from appliance.core.run import Settings
from appliance.core.tool import Tool
from appliance.inference.models import ModelSet
from appliance.knowledge.library import Library
from appliance.knowledge.memory.folder import Memory
from appliance.knowledge.skills import read_skills
from appliance.sandbox import environments
from appliance.sandbox.stages import StageFolder
from appliance.server.api import build_api
from appliance.server.duration import until_unneeded
from appliance.server.listening import announce, claim, listen, url_of
from appliance.store.config import load_config
from appliance.store.database import open_database
from appliance.store.keys import Keys
from appliance.store.log import EventLog
from appliance.tools.knowledge import memory_tools, search_tool, skill_tool
from appliance.tools.toolbox import tool_names, toolbox

log = logging.getLogger(__name__)

_UPKEEP_SECONDS = 30
_PRUNE_EVERY = 120


class _Server(uvicorn.Server):
    def __init__(self, api: FastAPI) -> None:
        super().__init__(
            uvicorn.Config(
                api, lifespan="off", ws="none", log_config=None, access_log=False, timeout_graceful_shutdown=2
            )
        )

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # uvicorn would raise the signal again on leaving, before the caches are saved.


def serve(home: Home, for_the_duration: bool = False) -> None:
    async def until_signalled() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await run_daemon(home, stop, for_the_duration)

    asyncio.run(until_signalled())


async def run_daemon(home: Home, stop: asyncio.Event, for_the_duration: bool = False) -> None:
    config = load_config(home)
    check_rules(config.permissions, tool_names(toolbox(home.tools)))
    async with AsyncExitStack() as stack:
        users = stack.enter_context(home.users_file.open("a")) if for_the_duration else None
        claimed = stack.enter_context(claim(home))
        # Nobody else is told of a daemon started for one command, so it needs no particular port.
        sockets = stack.enter_context(listen(["127.0.0.1:0"] if for_the_duration else config.server.listen))
        db = stack.enter_context(closing(open_database(home.database)))
        keys = Keys(db)
        keys.ensure_owner(home.owner_key)

        models = ModelSet(home, config)
        stack.push_async_callback(models.close)
        if not for_the_duration and models.default and not config.models[models.default].fallback:
            models.check(models.default)
        stages = StageFolder(home, config.sandbox, hook_programs(config.hooks, home.config))
        library = Library(home, config, partial(unreadable, config.permissions), partial(_computing, models))
        stack.push_async_callback(library.close)
        await library.start()
        equipment, find_env = _equipment(home, library), partial(environments.locate, home)
        runs = Runs(Workshop(home, config, models, stages, equipment, find_env), EventLog(db))
        stack.push_async_callback(runs.close)
        await stages.recover()
        await recover(runs)
        runs.resume_interrupted()

        server = _Server(build_api(keys.verify, models, runs, library))
        serving = asyncio.create_task(server.serve(sockets))
        chores = [_upkeep(runs), _stop_when_unneeded(users, runs, stop) if users else _warm_up(models)]
        for chore in chores:
            stack.callback(asyncio.create_task(chore).cancel)
        announce(claimed, sockets[0])
        log.info("listening on %s", ", ".join(map(url_of, sockets)))
        await stop.wait()
        runs.audience.dismiss()
        server.should_exit = True
        await serving


def _equipment(home: Home, library: Library) -> Equipment:
    memory = Memory(home.memory)

    def skills() -> dict[str, Skill]:
        return read_skills(home.skills)[0]

    def tools(run_id: str, settings: Settings, retrieved: Mapping[int, Passage]) -> dict[str, Tool]:
        search = search_tool(library, settings.collections, retrieved)
        made = (search, *memory_tools(memory, run_id), skill_tool(skills))
        return toolbox(home.tools) | {tool.spec.name: tool for tool in made}

    return Equipment(tools, library, memory, skills)


def _computing(models: ModelSet) -> bool:
    return any(status.kind == "embedded" and status.requests for status in models.statuses())


async def _stop_when_unneeded(users: IO[str], runs: Runs, stop: asyncio.Event) -> None:
    await until_unneeded(users, lambda: runs.working > 0)
    stop.set()


async def _warm_up(models: ModelSet) -> None:
    try:
        await models.get(None).info()
    except ApplianceError as error:
        log.warning("%s", error)


async def _upkeep(runs: Runs) -> None:
    while True:
        for _ in range(_PRUNE_EVERY):
            await asyncio.sleep(_UPKEEP_SECONDS)
            # A run that a full disk stopped could not even record its failure, and goes on when there is room.
            runs.resume_interrupted()
        with suppress(ApplianceError, OSError):
            await runs.workshop.stages.prune()
