"""What `doctor` looks at."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial

from appliance.agent.agents import agent_files, load_agent
from appliance.agent.permissions import check_rules
from appliance.client.discovery import local_url
from appliance.core.config import Config
from appliance.core.errors import ApplianceError, UsageError
from appliance.core.home import Home
from appliance.core.value import Value
from appliance.inference.engine.pool import Pool
from appliance.knowledge.embedding.encoders import choose
from appliance.knowledge.memory.folder import Memory
from appliance.knowledge.skills import read_skills
from appliance.sandbox.probe import probe
from appliance.server.listening import listen
from appliance.store.config import load_config
from appliance.store.database import open_database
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
    yield _tried("daemon", partial(_daemon, home, config))
    yield _tried("tools", partial(_tools, home, config))
    if not config.models:
        yield Finding(name="models", ok=False, detail="none is configured", remedy="run `appliance init`")
    for name in config.models:
        yield _tried(f"model {name}", partial(_model, home, config, name))
    for name in config.workspaces:
        yield _tried(f"workspace {name}", partial(_workspace, home, config, name))
    for name in agent_files(home.agents):
        yield _tried(f"agent {name}", partial(_agent, home, name))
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


def _daemon(home: Home, config: Config) -> str:
    if url := local_url(home):
        return f"running at {url}"
    with listen(config.server.listen):
        return f"not running; it can listen on {', '.join(config.server.listen)}"


def _tools(home: Home, config: Config) -> str:
    tools = tool_names(toolbox(home.tools))
    check_rules(config.permissions, tools)
    return ", ".join(tools)


def _model(home: Home, config: Config, name: str) -> str:
    model = config.models[name]
    if model.url:
        return f"{model.url} (not contacted)"
    Pool(home, config).check(name)
    return f"{model.path}, context {model.context}"


def _workspace(home: Home, config: Config, name: str) -> str:
    folder = home.config / config.workspaces[name].expanduser()
    if not folder.is_dir():
        raise UsageError(f"{folder} does not exist, or is not a folder")
    return str(folder)


def _agent(home: Home, name: str) -> str:
    return load_agent(home.agents, name).description or "readable"
