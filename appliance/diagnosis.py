"""The box's health, worked out here alone: `doctor` prints it, and the web page shows it."""

import asyncio
import shutil
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from appliance.agent.gate.permissions import check_rules
from appliance.agent.subagents.definitions import Agent, agent_files, load_agent
from appliance.client.connection import Client, read_answer
from appliance.client.discovery import local_url
from appliance.core.config.home import Home
from appliance.core.config.network import Listening
from appliance.core.config.schema import Config
from appliance.core.errors import ApplianceError, UsageError
from appliance.core.formats.listing import first_of
from appliance.core.knowledge import IndexStatus
from appliance.core.tasks import TaskStatus
from appliance.core.workflow import Workflow
from appliance.inference.engine.pool import Pool
from appliance.inference.engine.setups import files_of
from appliance.knowledge.embedding.encoders import choose
from appliance.knowledge.memory.folder import Memory
from appliance.knowledge.skills import read_skills
from appliance.runs.workflows import load_workflow, workflow_files
from appliance.sandbox.process.probe import probe
from appliance.server.listeners import Listeners, tls_context
from appliance.server.status import BoxStatus, HealthCheck
from appliance.store.config import load_config
from appliance.store.migrating import open_after_backup
from appliance.tasks.calendar import Calendar
from appliance.tasks.task_file import load_task, task_files
from appliance.tools.toolbox import tool_names, toolbox

_SLOW_CHECKS_LAST = 300
_LEAST_FREE_BYTES = 1e9
_CONFIG_REFUSED = "The last edit to the box's settings was refused."


@dataclass(frozen=True)
class _Running:
    """What only the daemon knows."""

    url: str
    status: BoxStatus
    index: IndexStatus
    tasks: list[TaskStatus]


class Doctor:
    """`examine` blocks. A check that is slow is made again only after five minutes, or when its subject changes."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._slow: dict[Hashable, HealthCheck] = {}
        self._since = 0.0

    def examine(self, again: bool = False) -> list[HealthCheck]:
        """A thing has one line: the first fault that is found in it, or else that it is well."""
        if again or time.monotonic() - self._since > _SLOW_CHECKS_LAST:
            self._slow, self._since = {}, time.monotonic()
        found: dict[str, HealthCheck] = {}
        for check in self._checks():
            if check.name not in found or (found[check.name].ok and not check.ok):
                found[check.name] = check
        return list(found.values())

    def _remembered(self, subject: Hashable, check: Callable[[], HealthCheck]) -> HealthCheck:
        if subject not in self._slow:
            self._slow[subject] = check()
        return self._slow[subject]

    def _checks(self) -> Iterator[HealthCheck]:
        home, config, running = self._home, None, None
        yield self._remembered("sandbox", _sandbox)
        try:
            config = load_config(home)
            yield HealthCheck(name="config", ok=True, detail=str(home.config_file))
        except ApplianceError as error:
            yield HealthCheck(name="config", ok=False, detail=str(error), effect=_CONFIG_REFUSED)
        try:
            running = _ask_daemon(home)
            yield HealthCheck(name="daemon", ok=True, detail=f"running at {running.url}" if running else "not running")
            yield from _listening(running.status.listening, "listens") if running else _would_listen(home, config)
        except (ApplianceError, OSError) as error:
            yield HealthCheck(name="daemon", ok=False, detail=str(error))
        yield _tried("database", partial(_database, home))
        yield _disk(home)
        if config:
            yield from self._models(config)
            yield from _files(home, config)
        if running:
            yield from _at_work(running)
        elif config:
            # The daemon itself never touches an indexed folder, whose mount may hang.
            for name, collection in config.collections.items():
                yield _tried(f"collection {name}", partial(_folder, home, collection.path))

    def _models(self, config: Config) -> Iterator[HealthCheck]:
        if not config.models:
            remedy, lack = "run `appliance init`", "The box has no model."
            yield HealthCheck(name="models", ok=False, detail="none is configured", remedy=remedy, effect=lack)
        for name, model in config.models.items():
            stamps = tuple(file.is_file() and file.stat().st_mtime for file in files_of(self._home, model).values())
            effect = f"The model {name} cannot be loaded." if name == config.usual_model else None
            check = partial(_tried, f"model {name}", partial(_model, self._home, config, name), effect)
            yield self._remembered((name, model.model_dump_json(), stamps, effect), check)


def _tried(name: str, check: Callable[[], str], effect: str | None = None) -> HealthCheck:
    try:
        return HealthCheck(name=name, ok=True, detail=check())
    except (ApplianceError, OSError) as error:
        return HealthCheck(name=name, ok=False, detail=str(error), effect=effect)


def _sandbox() -> HealthCheck:
    sandbox = probe()
    staging = "overlays" if sandbox.overlays else "copies"
    working = f"bubblewrap {sandbox.version}, staging by {staging}, limits held by a {sandbox.limits}"
    detail = "; ".join(filter(None, (working if sandbox.works else "tools are refused", sandbox.problem)))
    effect = None if sandbox.works else "The sandbox is broken, so the agent cannot read or change files."
    return HealthCheck(name="sandbox", ok=sandbox.works, detail=detail, remedy=sandbox.remedy, effect=effect)


def _ask_daemon(home: Home) -> _Running | None:
    if not (url := local_url(home)):
        return None
    with Client(url, home.owner_key.read_text()) as client:
        return _Running(url, read_answer(BoxStatus, client.status()), client.index(), client.tasks())


def _disk(home: Home) -> HealthCheck:
    free = shutil.disk_usage(next(folder for folder in (home.data, *home.data.parents) if folder.exists())).free
    detail = f"{free / 1e9:,.1f} GB free for {home.data}"
    if free >= _LEAST_FREE_BYTES:
        return HealthCheck(name="disk", ok=True, detail=detail)
    remedy, effect = "delete files, or a model that is not used", "The box's disk is nearly full."
    return HealthCheck(name="disk", ok=False, detail=detail, remedy=remedy, effect=effect)


def _files(home: Home, config: Config) -> Iterator[HealthCheck]:
    """What the owner has written or named."""
    yield _tried("tools", partial(_tools, home, config))
    for name, folder in config.workspaces.items():
        yield _tried(f"workspace {name}", partial(_folder, home, folder))
    for name in agent_files(home.agents):
        yield _tried(f"agent {name}", partial(_described, load_agent, home.agents, name))
    for name in workflow_files(home.workflows):
        yield _tried(f"workflow {name}", partial(_described, load_workflow, home.workflows, name))
    for name in task_files(home):
        yield _tried(f"task {name}", partial(_task, home, name))
    for name, server in config.mcp_servers.items():
        yield HealthCheck(name=f"MCP server {name}", ok=True, detail=f"{server.url or server.command} (not started)")
    if config.collections:
        encoder, notice = choose(home, config.embedding)
        yield HealthCheck(name="embedder", ok=encoder is not None, detail=notice or str(encoder and encoder.name))
    for name, problems in (("memory", Memory(home.memory).read()[1]), ("skills", read_skills(home.skills)[1])):
        if problems:
            yield HealthCheck(name=name, ok=False, detail="; ".join(problems))


def _at_work(running: _Running) -> Iterator[HealthCheck]:
    status = running.status
    if status.config.problem:
        yield HealthCheck(name="config", ok=False, detail=status.config.problem, effect=_CONFIG_REFUSED)
    if keys := status.config.needs_restart:
        detail = f"changes to {', '.join(keys)} are not in force"
        yield HealthCheck(name="config", ok=False, detail=detail, remedy="restart the daemon")
    for model in status.models:
        if not (model.loaded or model.requests) and (model.notice or model.kind == "url"):
            fault = "is not answering" if model.kind == "url" else "cannot be loaded"
            effect = f"The model {model.name} {fault}." if model.name == status.default_model else None
            yield HealthCheck(name=f"model {model.name}", ok=False, detail=model.notice or f"it {fault}", effect=effect)
    for each in running.index.collections:
        yield HealthCheck(name=f"collection {each.name}", ok=not each.problem, detail=each.problem or each.path)
    if running.index.failure:
        yield HealthCheck(name="index", ok=False, detail=running.index.failure)
    for task in running.tasks:
        if trouble := _task_trouble(task):
            yield HealthCheck(name=f"task {task.name}", ok=False, detail=trouble)
    if status.undelivered:
        yield HealthCheck(name="notifications", ok=False, detail="; ".join(filter(None, status.undelivered)))


def _task_trouble(task: TaskStatus) -> str | None:
    if task.problem or task.paused:
        return task.problem
    if task.last and task.failures:
        times = "its last run" if task.failures == 1 else f"its last {task.failures} runs"
        why = f"; `appliance runs show {task.last.run}` says why" if task.last.run else f": {task.last.reason}"
        return f"{times} failed{why}"
    if task.on_calendar and task.timer == "systemd" and not task.installed:
        return "it has no timer, and so never runs; `appliance tasks install` makes one"
    if aside := [file.path for file in task.owed if file.state == "set_aside" and file.failures]:
        return f"it has set aside {first_of(aside, 5)}"
    return "it missed a time at which it should have run" if task.missed else None


def _database(home: Home) -> str:
    with closing(open_after_backup(home)):
        return str(home.database)


def _would_listen(home: Home, config: Config | None) -> list[HealthCheck]:
    if config is None:
        return []
    listeners = Listeners(config.server.listen, tls_context(config.server, home.config))
    try:
        listeners.bind()
        return _listening([row for row in listeners.report() if row.entry in config.server.listen], "would listen")
    finally:
        asyncio.run(listeners.close())


def _listening(rows: list[Listening], verb: str) -> list[HealthCheck]:
    remedy = "bring the VPN up, or correct `server.listen`"
    return [
        HealthCheck(
            name=f"{verb} on {row.entry}", ok=bool(row.url), detail=row.describe(), remedy=None if row.url else remedy
        )
        for row in rows
    ]


def _tools(home: Home, config: Config) -> str:
    tools = tool_names(toolbox(home.tools))
    check_rules(config.permissions, tools, config.mcp_servers)
    return ", ".join(tools)


def _model(home: Home, config: Config, name: str) -> str:
    model = config.models[name]
    if model.url:
        return model.url
    pool = Pool(home, config)
    pool.check(name)
    if config.engine.memory_mb:
        pool.plan(name)
    return f"{model.path}, context {model.context}"


def _folder(home: Home, path: Path) -> str:
    folder = home.config / path.expanduser()
    if not folder.is_dir():
        raise UsageError(f"{folder} does not exist, or is not a folder")
    return str(folder)


def _described(load: Callable[[Path, str], Agent | Workflow], folder: Path, name: str) -> str:
    return load(folder, name).description or "readable"


def _task(home: Home, name: str) -> str:
    task = load_task(home, name)[0]
    causes = [f"on {pattern}" for pattern in task.on_change]
    if task.on_calendar:
        # The daemon deletes a proposed task by itself, some days after its last time.
        calendar = Calendar(task.on_calendar)
        if not task.proposed_by:
            calendar.coming()
        causes.insert(0, calendar.in_words())
    return ", ".join(causes)
