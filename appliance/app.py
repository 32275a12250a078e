"""Builds the daemon from its parts, and runs it."""

import asyncio
import gc
import logging
import shlex
import signal
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from appliance.agent.gate.hooks import host_programs
from appliance.agent.gate.permissions import check_rules, holds_back, unreadable
from appliance.connectors.configured import ConfiguredConnectors
from appliance.connectors.connector import Connector
from appliance.core.async_tasks import supervised
from appliance.core.config.home import Home
from appliance.core.config.live import LiveConfig
from appliance.core.config.schema import Config
from appliance.core.errors import ApplianceError
from appliance.core.io.heap import keep_trimming
from appliance.core.knowledge import Skill
from appliance.core.rights import Rights
from appliance.core.run import Settings
from appliance.core.tool import Tool
from appliance.diagnosis import Doctor
from appliance.documents.reader import SandboxedReader
from appliance.inference.models import ModelSet
from appliance.knowledge.library import Library
from appliance.knowledge.memory.household import HouseholdMemory
from appliance.knowledge.memory.recall import Recall
from appliance.knowledge.skills import read_skills
from appliance.runs.assembly import Services
from appliance.runs.assistant import Assistant
from appliance.runs.departures import stop_orphans
from appliance.runs.retention import keep_pruning
from appliance.runs.review import recover
from appliance.runs.service import Runs
from appliance.runs.toolset import Toolset
from appliance.sandbox.mounts import environments
from appliance.sandbox.process.mcp_server import sandboxed
from appliance.sandbox.process.own_python import OwnPython
from appliance.sandbox.stages import StageFolder
from appliance.server.api import build_api
from appliance.server.daemon import Daemon
from appliance.server.health import VERSION
from appliance.server.home_lock import announce, claim
from appliance.server.listeners import Listeners, tls_context
from appliance.server.mcp_mount import McpMount
from appliance.server.temporary_daemon import until_unneeded
from appliance.store.config_watch import ConfigWatch
from appliance.store.keys import Keys
from appliance.store.log import EventLog
from appliance.store.migrating import open_after_backup
from appliance.store.tallies import Tallies
from appliance.store.writer import Writer
from appliance.tasks.reporter import Reporter
from appliance.tasks.scheduler import Scheduler
from appliance.tasks.sd_notify import Supervisor
from appliance.tasks.task_file import host_commands
from appliance.tasks.tools import task_tools
from appliance.tools.http_request import http_tools
from appliance.tools.knowledge import skill_tool
from appliance.tools.library import library_tools
from appliance.tools.toolbox import tool_names, toolbox

log = logging.getLogger(__name__)


def serve(home: Home, for_the_duration: bool = False) -> None:
    async def until_signalled() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await run_daemon(home, stop, for_the_duration)

    # Old garbage is collected only once the old objects have grown by a quarter, so the modules must not count.
    gc.freeze()
    gc.set_threshold(20_000)  # With a large stage in memory, frequent collections would stall every request.
    asyncio.run(until_signalled())


async def run_daemon(home: Home, stop: asyncio.Event, for_the_duration: bool = False) -> None:
    watch, supervisor = ConfigWatch(home), Supervisor()
    live, config = watch.live, watch.live.current
    _check_rules(home, config)
    watch.require(partial(_check_rules, home))
    async with AsyncExitStack() as stack:
        users = stack.enter_context(home.users_file.open("a")) if for_the_duration else None
        claimed = stack.enter_context(claim(home))
        # Nobody else is told of a daemon started for one command, so it needs no particular port.
        listeners = (
            Listeners((), None) if users else Listeners(config.server.listen, tls_context(config.server, home.config))
        )
        stack.push_async_callback(listeners.close)
        listeners.bind()
        db = stack.enter_context(closing(open_after_backup(home)))
        writer = stack.enter_context(closing(Writer(home.database)))
        keys = Keys(db)
        keys.ensure_owner(home.owner_key)

        reader = SandboxedReader(
            OwnPython(home, config.index.memory_mb), home, config.index, lambda: live.current.speech
        )
        models = ModelSet(home, config, Tallies(db, writer), reader)
        stack.push_async_callback(models.close)
        if not for_the_duration:
            models.check_default(config)
            watch.require(models.check_default)
        live.follow(models.reconfigure)
        stages = StageFolder(home, config.sandbox, _HostPrograms(home, live), reader)
        live.follow(stages.reconfigure)
        library = Library(home, config, reader, partial(_hidden, live), partial(_computing, models), models.get)
        stack.push_async_callback(library.close)
        await library.start()
        live.follow(library.reconfigure)
        memory, connectors = HouseholdMemory(home), ConfiguredConnectors(config, partial(_mcp_command, home, live))
        stack.push_async_callback(connectors.close)
        live.follow(connectors.reconfigure)
        events = EventLog(db, writer)
        recall = Recall(library.database, library.embedder, events, memory)
        assistant = Assistant(home, live, events, keys.named, memory.of, recall.find, library.calendars)
        toolset, find_env = (
            _toolset(home, live, library, assistant, connectors.by_name),
            partial(environments.for_run, home),
        )
        runs = Runs(
            Services(
                home,
                live,
                models,
                stages,
                toolset,
                find_env,
                partial(environments.describe, home),
                partial(environments.lack, home),
                assistant,
            ),
            events,
            lambda state: scheduler.runner.rested(state),
        )
        reporter = Reporter(runs, keys.all, (lambda: None) if users else partial(_box_url, listeners))
        scheduler: Scheduler = Scheduler(runs, reporter, stays=not for_the_duration)
        stack.push_async_callback(reporter.close)
        stack.push_async_callback(runs.close)
        live.follow(partial(stop_orphans, runs))
        await stages.recover()
        await recover(runs)
        await runs.resume_interrupted()

        mcp = McpMount()
        stack.push_async_callback(mcp.close)
        stack.push_async_callback(listeners.close)
        stack.callback(runs.subscribers.dismiss)
        daemon = Daemon(keys, writer, models, runs, library, memory, listeners, mcp, scheduler, Doctor(home).examine)
        listeners.serve(watch.before(build_api(daemon)))
        stack.push_async_callback(scheduler.close)
        await scheduler.start()
        chores: dict[str, Callable[[], Awaitable[None]]] = {
            "following config.toml": watch.keep_watching,
            "deleting old runs": partial(keep_pruning, runs),
            "pruning the cache of documents": reader.keep_pruning,
            "indexing past runs": recall.keep_up,
            "giving free memory back": keep_trimming,
            "resuming interrupted runs": runs.keep_resuming,
            "following the network's interfaces": listeners.follow,
            "watching the pools of servers": models.watch_pools,
            "answering systemd's watchdog": supervisor.reassure,
        }
        if users:
            chores["waiting until no command needs the daemon"] = partial(
                _stop_when_unneeded, users, runs, reporter, stop
            )
        else:
            chores["loading the default model"] = partial(_warm_up, models)
            chores["tuning the models while the box is idle"] = models.keep_tuning
        for name, chore in chores.items():
            stack.callback(asyncio.create_task(supervised(name, chore)).cancel)
        announce(claimed, listeners.own_url)
        log.info("version %s has started, at %s", VERSION, listeners.own_url)
        supervisor.tell("READY=1")
        await stop.wait()
        supervisor.tell("STOPPING=1")
        log.info("stopping; runs that go on at the next start: %d", runs.working)


@dataclass(frozen=True)
class _HostPrograms:
    """Found afresh each time, since a task can be added while the daemon runs."""

    home: Home
    live: LiveConfig

    def __iter__(self) -> Iterator[Path | str]:
        hooks, tasks = self.live.current.hooks, self.live.current.tasks
        commands = [hook.command for hook in (*hooks.pre_tool, *hooks.post_tool, *hooks.stop)]
        commands += [*filter(None, (tasks.on_failure, tasks.on_result)), *host_commands(self.home)]
        commands += [each.command for each in tasks.inputs.values()]
        commands += [shlex.join(action.command) for action in self.live.current.actions.values()]
        return iter([*host_programs(commands, self.home.config), *commands])


def _check_rules(home: Home, config: Config) -> None:
    check_rules(config.permissions, tool_names(toolbox(home.tools)), config.mcp_servers)


def _hidden(live: LiveConfig, folder: Path) -> tuple[str, ...]:
    return unreadable(live.current.permissions, folder)


def _mcp_command(home: Home, live: LiveConfig, folder: Path | None) -> list[str]:
    hidden = _hidden(live, home.config / (folder or Path()).expanduser())
    return sandboxed(home, live.current, hidden, tuple(_HostPrograms(home, live)))


def _toolset(
    home: Home, live: LiveConfig, library: Library, assistant: Assistant, connectors: Mapping[str, Connector]
) -> Toolset:
    def rights_of(person: str | None) -> Rights:
        return Rights.of(live.current, person)

    def skills(rights: Rights) -> dict[str, Skill]:
        return rights.only("skills", read_skills(home.skills)[0])

    def tools(run_id: str, settings: Settings) -> dict[str, Tool]:
        rights = rights_of(settings.person)
        search, *further = library_tools(library, settings.collections)
        if holds_back(live.current.permissions, "search_docs"):
            further = []  # They would be a way round the rule.
        made = (search, skill_tool(partial(skills, rights)))
        services = rights.only("services", live.current.services)
        if settings.services is not None:
            services = {name: service for name, service in services.items() if name in settings.services}
        own = toolbox(home.tools, rights) | {tool.spec.name: tool for tool in made}
        replaceable = {tool.spec.name: tool for tool in further} | http_tools(services, home.config)
        replaceable |= task_tools(home, live.current, run_id, settings)
        replaceable |= assistant.tools(run_id, settings)
        return own | {name: tool for name, tool in replaceable.items() if name not in own}

    return Toolset(tools, library, assistant.memory, skills, connectors, rights_of)


def _box_url(listeners: Listeners) -> str | None:
    """As another device reaches it, if one can."""
    urls = [row.url for row in listeners.report() if row.url]
    return min(urls, key=lambda url: "//127." in url or "//[::1]" in url, default=None)


def _computing(models: ModelSet) -> bool:
    return any(status.kind == "embedded" and status.requests for status in models.statuses())


async def _stop_when_unneeded(users: IO[str], runs: Runs, reporter: Reporter, stop: asyncio.Event) -> None:
    await until_unneeded(users, lambda: runs.working > 0 or reporter.busy)
    stop.set()


async def _warm_up(models: ModelSet) -> None:
    try:
        await models.get(None).info()
    except ApplianceError as error:
        log.warning("%s", error)
