"""From a request to a run's settings: the request wins over its agent, and the agent over what came before."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from appliance.agent.subagents.definitions import load_agent
from appliance.core.config.home import Home
from appliance.core.config.schema import Config
from appliance.core.errors import NotFoundError, UsageError
from appliance.core.formats.json_schema import check_schema
from appliance.core.keys import Key
from appliance.core.rights import Rights
from appliance.core.run import Limits, Options, RunRequest, Settings
from appliance.runs.mirrors import workspace_of
from appliance.runs.workflows import load_workflow

_UNWATCHED_ATTEMPTS = 3


def resolve(
    request: RunRequest,
    key: Key,
    config: Config,
    home: Home,
    run_id: str,
    earlier: Settings | None,
    indexed: Sequence[str],
) -> Settings:
    """`indexed` names every collection."""
    if not (request.task.strip() or request.upload):
        raise UsageError("the task is empty")
    if request.ask and request.upload:
        raise UsageError("`ask` answers from the collections alone; send the files with an ordinary message")
    if request.folders:
        key.require("admin", "naming a folder by its path")
    if request.schedule:
        key.require("admin", "running a scheduled task")
    rights = Rights.of(config, _person(request, key, earlier))
    chosen: dict[str, Any] = earlier.model_dump() if earlier else _defaults(config)
    chosen["model"] = config.model_or_default(chosen["model"])
    agent = load_agent(home.agents, request.agent, rights) if request.agent else None
    if request.workspace and request.mirror:
        raise UsageError("a run has one workspace: give `workspace` or `mirror`, and not both")
    if request.workspace or request.mirror or not earlier:
        named = None if request.mirror else request.workspace or (agent.workspace if agent else None)
        if named is not None:
            rights.require("workspaces", named)
        place = _workspace(named, key, config, home, run_id)
        if request.mirror:
            mirror, laptop = workspace_of(home, key, request.mirror)
            place = {"workspace": mirror, "laptop": laptop}
        if earlier and place["workspace"] != earlier.workspace:
            where = earlier.laptop.folder if earlier.laptop else earlier.workspace
            raise UsageError(f"run {run_id} works in {where}, and cannot be continued elsewhere")
        chosen |= place
    if agent:
        chosen = _overlaid(chosen, agent) | {"agent": agent.name, "agent_digest": agent.digest}
    if request.workflow:
        rights.require("workflows", request.workflow)
    rights.collections(request.collections, indexed)
    chosen["workflow"] = workflow = load_workflow(home.workflows, request.workflow) if request.workflow else None
    if workflow and workflow.max_steps:
        chosen["limits"] |= {"max_steps": workflow.max_steps}
    chosen = _overlaid(chosen, request) | request.model_dump(
        include={"outputs", "report", "schedule"}, exclude_none=True
    )
    kind = "ask" if request.ask else "task" if request.schedule else "run"
    chosen |= {"background": request.background, "ask": request.ask, "kind": kind}
    if request.schedule and chosen.get("mode") == "auto":
        chosen.setdefault("attempts", _UNWATCHED_ATTEMPTS)
    if rights.person is not None:
        chosen |= _narrowed(chosen, request, rights, indexed)
    settings = Settings.model_validate(chosen | ({"mode": "plan"} if request.ask else {}))
    if settings.report and settings.mode == "plan":
        raise UsageError("the mode `plan` changes nothing, so it cannot save a report")
    if settings.answer_schema is not None:
        check_schema(settings.answer_schema, "the schema")
    rights.check_run(settings)
    if settings.laptop and not settings.workspace.is_dir():
        raise UsageError(f"the box no longer has a copy of {settings.laptop.folder}; continue the run from the laptop")
    for folder in (*(() if settings.scratch else (settings.workspace,)), *settings.folders):
        if not folder.is_absolute() or not folder.is_dir():
            what = "workspace" if folder == settings.workspace else "folder"
            raise UsageError(f"the {what} {folder} does not exist, or is not the full path of a folder")
    authorise(key, settings, config)
    return settings


def authorise(key: Key, settings: Settings, config: Config) -> None:
    """A key must have the right to start a run so, to set it going again as well."""
    if not (settings.scratch or settings.laptop or settings.workspace_name in config.workspaces):
        key.require("admin", "working in a folder that is named by its path")
    if settings.applies_itself:
        what = "`outputs`" if settings.outputs else f"the mode `{settings.mode}`"
        key.require("approve", f"{what}, which applies changes by itself,")


def _person(request: RunRequest, key: Key, earlier: Settings | None) -> str | None:
    """A run stays its first person's, whoever continues it."""
    if request.person not in (None, key.person):
        key.require("admin", "running as another person")
    if earlier is None:
        return request.person or key.person
    if request.person not in (None, earlier.person):
        raise UsageError("a run cannot be continued as another person; start a new one")
    return earlier.person


def _narrowed(chosen: dict[str, Any], request: RunRequest, rights: Rights, indexed: Sequence[str]) -> dict[str, Any]:
    """What an agent file or an earlier turn names is cut down to what the person has now."""
    collections, servers = chosen.get("collections"), chosen.get("mcp")
    return {
        "person": rights.person,
        "collections": rights.names("collections", indexed if collections is None else collections),
        "mcp": servers if servers is None or request.mcp else rights.names("mcp", servers),
    }


def _defaults(config: Config) -> dict[str, Any]:
    if not config.models:
        raise UsageError("config.toml has no model; run `appliance init`")
    return {"model": config.model_or_default(None), "limits": config.limits.model_dump()}


def _workspace(named: str | None, key: Key, config: Config, home: Home, run_id: str) -> dict[str, Any]:
    if named is None:
        return {"workspace": home.scratch / run_id, "scratch": True}
    if named in config.workspaces:
        return {"workspace": (home.config / config.workspaces[named].expanduser()).resolve(), "workspace_name": named}
    if "/" in named or named == "..":
        key.require("admin", "naming a workspace by its path")
    if not Path(named).is_absolute():
        names = ", ".join(config.workspaces) or "none is configured"
        raise NotFoundError(f"there is no workspace {named!r}; give a folder's full path, or a name ({names})")
    return {"workspace": Path(named).resolve()}


def _overlaid(chosen: dict[str, Any], options: Options) -> dict[str, Any]:
    given = {name: value for name in Options.model_fields if (value := getattr(options, name)) is not None}
    limits = chosen["limits"] | {name: given.pop(name) for name in Limits.model_fields if name in given}
    # These add up, so that asking for one more never lifts another.
    for name in ("protect", "folders"):
        given[name] = tuple(dict.fromkeys(map(str, (*chosen.get(name, ()), *given.get(name, ())))))
    if beyond := chosen.get("collections") is not None and {*given.get("collections", ())} - {*chosen["collections"]}:
        raise UsageError(f"this agent or run may not search {min(beyond)}; its collections are limited")
    given["folders"] = tuple(Path(os.path.expanduser(folder)) for folder in given["folders"])
    if (more := given.get("instructions")) and more not in chosen.get("instructions", ""):
        given["instructions"] = f"{chosen.get('instructions', '')}\n\n{more}".strip()
    else:
        given.pop("instructions", None)
    return chosen | given | {"limits": limits}
