"""What `doctor` looks at."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial

from appliance.agent.gate.permissions import check_rules
from appliance.agent.subagents.definitions import agent_files, load_agent
from appliance.client import Client
from appliance.client.discovery import local_url
from appliance.core.config.home import Home
from appliance.core.config.network import Listening
from appliance.core.config.schema import Config
from appliance.core.errors import ApplianceError, UsageError
from appliance.core.value import Value
from appliance.inference.engine.pool import Pool
from appliance.knowledge.embedding.encoders import choose
from appliance.knowledge.memory.folder import Memory
from appliance.knowledge.skills import read_skills
from appliance.runs.workflows import load_workflow, workflow_files
from appliance.sandbox.process.probe import probe
from appliance.server.listeners import Listeners, tls_context
from appliance.store.config import load_config
from appliance.store.database import open_database
from appliance.tasks.calendar import Calendar
from appliance.tasks.task_file import load_task, task_files
from appliance.tools.toolbox import tool_names, toolbox


class Finding(Value):
    name: str
    ok: bool
    detail: str
    remedy: str | None = None


def diagnose(home: Home) -> Iterator[Finding]:
    sandbox = probe()
    staging = "overlays" if sandbox.overlays else "copies"
    working = f"bubblewrap {sandbox.version}, staging by {staging}, limits held by a {sandbox.limits}"
    detail = "; ".join(filter(None, (working if sandbox.works else "tools are refused", sandbox.problem)))
    yield Finding(name="sandbox", ok=sandbox.works, detail=detail, remedy=sandbox.remedy)
    try:
        config = load_config(home)
    except ApplianceError as error:
        yield Finding(name="config", ok=False, detail=str(error))
        return
    yield Finding(name="config", ok=True, detail=str(home.config_file))
    yield _tried("database", partial(_database, home))
    yield from _listening(home, config)
    yield _tried("tools", partial(_tools, home, config))
    if not config.models:
        yield Finding(name="models", ok=False, detail="none is configured", remedy="run `appliance init`")
    for name in config.models:
        yield _tried(f"model {name}", partial(_model, home, config, name))
    for name in config.workspaces:
        yield _tried(f"workspace {name}", partial(_workspace, home, config, name))
    for name in agent_files(home.agents):
        yield _tried(f"agent {name}", partial(_agent, home, name))
    for name in workflow_files(home.workflows):
        yield _tried(f"workflow {name}", partial(_workflow, home, name))
    for name in task_files(home):
        yield _tried(f"task {name}", partial(_task, home, name))
    for name, server in config.mcp_servers.items():
        yield Finding(name=f"MCP server {name}", ok=True, detail=f"{server.url or server.command} (not started)")
    if config.collections:
        encoder, notice = choose(home, config.embedding)
        yield Finding(name="embedder", ok=encoder is not None, detail=notice or str(encoder and encoder.name))
    for name, problems in (("memory", Memory(home.memory).read()[1]), ("skills", read_skills(home.skills)[1])):
        yield from (Finding(name=name, ok=False, detail=problem) for problem in problems)


def _tried(name: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(name=name, ok=True, detail=check())
    except (ApplianceError, OSError) as error:
        return Finding(name=name, ok=False, detail=str(error))


def _database(home: Home) -> str:
    with closing(open_database(home.database)):
        return str(home.database)


def _listening(home: Home, config: Config) -> Iterator[Finding]:
    try:
        if url := local_url(home):
            with Client(url, home.owner_key.read_text()) as client:
                rows = [Listening(**row) for row in client.status()["listening"]]
        else:
            listeners = Listeners(config.server.listen, tls_context(config.server, home.config))
            try:
                listeners.bind()
                rows = [row for row in listeners.report() if row.entry in config.server.listen]
            finally:
                asyncio.run(listeners.close())
    except (ApplianceError, OSError) as error:
        yield Finding(name="daemon", ok=False, detail=str(error))
        return
    yield Finding(name="daemon", ok=True, detail=f"running at {url}" if url else "not running")
    for row in rows:
        name = f"{'listens' if url else 'would listen'} on {row.entry}"
        remedy = None if row.url else "bring the VPN up, or correct `server.listen`"
        yield Finding(name=name, ok=row.url is not None, detail=row.describe(), remedy=remedy)


def _tools(home: Home, config: Config) -> str:
    tools = tool_names(toolbox(home.tools))
    check_rules(config.permissions, tools, config.mcp_servers)
    return ", ".join(tools)


def _model(home: Home, config: Config, name: str) -> str:
    model = config.models[name]
    if model.url:
        return f"{model.url} (not contacted)"
    pool = Pool(home, config)
    pool.check(name)
    if config.engine.memory_mb:
        pool.plan(name)
    return f"{model.path}, context {model.context}"


def _workspace(home: Home, config: Config, name: str) -> str:
    folder = home.config / config.workspaces[name].expanduser()
    if not folder.is_dir():
        raise UsageError(f"{folder} does not exist, or is not a folder")
    return str(folder)


def _workflow(home: Home, name: str) -> str:
    return load_workflow(home.workflows, name).description or "readable"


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


def _agent(home: Home, name: str) -> str:
    return load_agent(home.agents, name).description or "readable"
