"""`appliance people`. These edit config.toml, which a running daemon follows."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from appliance.cli.connect import box_home, connected_on_box
from appliance.cli.keys import opened_keys
from appliance.cli.output import JsonFlag, emit, note, say
from appliance.core.config.home import Home
from appliance.core.errors import NotFoundError, UsageError

if TYPE_CHECKING:
    from appliance.core.config.schema import Config

app = typer.Typer(help="Let others use the box, each with their own memory and history.", no_args_is_help=True)


_TITLES = {"mcp": "MCP servers", "notify": "addresses for notifications"}

Lists = dict[str, list[str]]
"""The options that were given, by their keys in config.toml."""


def _repeatable(flag: str, meaning: str) -> Any:
    return typer.Option(flag, help=f"{meaning} Repeatable.")


def _command_with_lists(change: Callable[[str, Lists, bool], None]) -> None:
    """Makes it a command that has an option for each thing which a person can be given."""

    @app.command(change.__name__, help=change.__doc__)
    def command(
        context: typer.Context,
        name: str,
        workspaces: Annotated[list[str] | None, _repeatable("--workspace", "A named folder.")] = None,
        collections: Annotated[list[str] | None, _repeatable("--collection", "A collection of documents.")] = None,
        agents: Annotated[list[str] | None, _repeatable("--agent", "An agent file's name.")] = None,
        workflows: Annotated[list[str] | None, _repeatable("--workflow", "A workflow's name.")] = None,
        skills: Annotated[list[str] | None, _repeatable("--skill", "A skill's name.")] = None,
        tools: Annotated[list[str] | None, _repeatable("--tool", "The name of a file in tools/.")] = None,
        services: Annotated[list[str] | None, _repeatable("--service", "A service's name.")] = None,
        mcp: Annotated[list[str] | None, _repeatable("--mcp", "An MCP server's name.")] = None,
        notify: Annotated[list[str] | None, _repeatable("--notify", "An Apprise URL for their notifications.")] = None,
        as_json: JsonFlag = False,
    ) -> None:
        from appliance.core.config.people import PersonConfig

        change(name, {key: list(names) for key in PersonConfig.model_fields if (names := context.params[key])}, as_json)


@_command_with_lists
def add(name: str, lists: Lists, as_json: bool) -> None:
    """Add a person. They can use the models, and nothing else of yours that is not listed."""
    from appliance.inference.catalog import config_file

    home, config = _box()
    config_file.add_person(home, name, _existing(home, config, lists))
    if home.folder_of(name).exists():
        note(f"The memory that was kept in {home.folder_of(name)} is {name}'s again.", "yellow")
    _show(home, [name], as_json)
    note(f"Sign a device in with `appliance pair --person {name}`.")


@_command_with_lists
def give(name: str, lists: Lists, as_json: bool) -> None:
    """Let a person use more. It holds at once, for the keys that they have."""
    from appliance.inference.catalog import config_file

    home, config = _box(name)
    more, person = _existing(home, config, _some(lists)), config.people[name]
    config_file.change_person(home, name, {key: [*getattr(person, key), *names] for key, names in more.items()})
    _show(home, [name], as_json)


@_command_with_lists
def withdraw(name: str, lists: Lists, as_json: bool) -> None:
    """Take back something that a person was given."""
    from appliance.inference.catalog import config_file

    home, config = _box(name)
    left = {}
    for key, names in _some(lists).items():
        own = getattr(config.people[name], key)
        if stray := [each for each in names if each not in own]:
            raise NotFoundError(f"{stray[0]!r} is not among {name}'s {_TITLES.get(key, key)}")
        left[key] = [each for each in own if each not in names]
    config_file.change_person(home, name, left)
    _show(home, [name], as_json)


@app.command("list")
def list_people(as_json: JsonFlag = False) -> None:
    """Show each person, with what they are given and their keys."""
    home, config = _box()
    _show(home, list(config.people), as_json)
    if not config.people and not as_json:
        note("Only the owner uses this box. `appliance people add NAME` adds a person.")


@app.command()
def remove(
    name: str,
    delete_data: Annotated[
        bool | None,
        typer.Option("--delete-data/--keep-data", help="Their memory, runs, tasks and files. By default it is asked."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """End a person's keys and stop their work. Run it again later to delete data that was kept."""
    from appliance.inference.catalog import config_file
    from appliance.tasks import state
    from appliance.tasks.task_file import names_of

    home, config = _box()
    with opened_keys() as keys:
        known = {*config.people, *(key.person for key in keys.all()), *(each.name for each in home.people.glob("*"))}
        if name not in known:
            raise NotFoundError(f"there is no person {name[:80]!r}; `appliance people list` shows them")
        ended = keys.revoke_all_of(name)
    for task in names_of(home, name):
        state.set_paused(home, task, True)
    config_file.remove_person(home, name)
    note(f"Removed {name}. Keys that were ended: {', '.join(ended) or 'none'}.")
    if delete_data is None:
        delete_data = _agrees(f"Also delete {name}'s memory, runs, tasks and uploaded files for good?")
    if delete_data:
        with connected_on_box(home) as client:
            note(f"Deleted {name}'s memory, tasks, uploaded files and runs ({client.delete_data_of(name)}).")
        note(f"Backups still hold them, such as any whose name begins with `before-` in {home.data}.")
    else:
        note(f"Their tasks are paused, and their data is kept. To delete it: `people remove {name} --delete-data`.")
    if as_json:
        emit({"name": name, "keys": ended, "data_deleted": delete_data})


def reach_of(config: "Config", person: str | None, scopes: Collection[str]) -> list[str]:
    """What a key will be able to see and do, in sentences."""
    from appliance.core.rights import GRANTS, Rights

    given = Rights.of(config, person).given
    lines = [f"This device will act as {person or 'the owner'}."]
    if "chat" in scopes:
        lines.append("It can chat with the models.")
    if "run" in scopes and person:
        lines.append(f"It can see {person}'s own memory and history, and none of the owner's or anyone else's.")
        lists = {_TITLES.get(grant, grant): getattr(given, grant) for grant in GRANTS}
        lines += [f"It can use these {title}: {', '.join(names)}." for title, names in lists.items() if names]
        if not (given.workspaces or given.collections):
            lines.append("It can see no workspace and no collection.")
    elif "run" in scopes:
        lines.append("It can see all of the owner's memory, and use every collection and every named workspace.")
    if "approve" in scopes:
        lines.append(f"It can read, approve and undo {f'the runs of {person}' if person else 'the runs of everyone'}.")
    if "admin" in scopes:
        lines.append("It can work in any folder of the box.")
    if person is None:
        lines.append("For someone else's device, use `appliance people add NAME`, and then `--person NAME`.")
    return lines


def _box(person: str | None = None) -> tuple[Home, "Config"]:
    from appliance.core.rights import Rights
    from appliance.store.config import load_config

    home = box_home()
    Rights.of(config := load_config(home), person)
    return home, config


def _some(lists: Lists) -> Lists:
    if not lists:
        raise UsageError("name what is meant, as in `--collection house`")
    return lists


def _on_offer(home: Home, config: "Config") -> dict[str, Collection[str]]:
    from appliance.agent.subagents.definitions import agent_files
    from appliance.knowledge.skills import read_skills
    from appliance.runs.workflows import workflow_files

    return {
        "workspaces": config.workspaces,
        "collections": config.collections,
        "agents": agent_files(home.agents),
        "workflows": workflow_files(home.workflows),
        "skills": read_skills(home.skills)[0],
        "tools": [file.stem for file in home.tools.glob("[!.]*.[Tt][Oo][Mm][Ll]")],
        "services": config.services,
        "mcp": config.mcp_servers,
    }


def _existing(home: Home, config: "Config", lists: Lists) -> Lists:
    for key, known in _on_offer(home, config).items():
        if stray := [name for name in lists.get(key, ()) if name not in known]:
            choice = f"choose from {', '.join(known)}" if known else "there are none yet"
            raise NotFoundError(f"{stray[0][:80]!r} is not among this box's {_TITLES.get(key, key)}; {choice}")
    return lists


def _show(home: Home, names: Sequence[str], as_json: bool) -> None:
    from appliance.store.config import load_config

    config = load_config(home)
    with opened_keys() as keys:
        live = [key for key in keys.all() if key.revoked is None]
    rows = {
        name: config.people[name].model_dump() | {"keys": [key.name for key in live if key.person == name]}
        for name in names
    }
    if as_json:
        emit([{"name": name} | row for name, row in rows.items()])
    offered = _on_offer(home, config)
    for name, row in rows.items():
        if not as_json:
            _describe(name, row)
        for key, known in offered.items():
            for gone in (each for each in row[key] if each not in known):
                note(f"{name}'s {key} list {gone!r}, which does not exist. They would get whatever takes that name.")


def _describe(name: str, row: Mapping[str, Sequence[str]]) -> None:
    say(name)
    for key, names in row.items():
        if names:
            # An Apprise URL can hold a password.
            say(f"  {_TITLES.get(key, key)}: {len(names) if key == 'notify' else ', '.join(names)}")


def _agrees(question: str) -> bool:
    try:
        return typer.confirm(question, err=True)
    except typer.Abort:  # Nobody is there to answer.
        note("")
        return False
