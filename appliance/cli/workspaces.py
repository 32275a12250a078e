"""`appliance workspaces` and `appliance env`: the folders and Python environments that runs can name."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from appliance.cli.connect import on_box
from appliance.cli.output import JsonFlag, emit, note, table
from appliance.core.config.home import Home
from appliance.core.errors import UsageError

if TYPE_CHECKING:
    from appliance.laptop.environments import RemoteEnvironments

workspaces = typer.Typer(help="Name folders, so that keys without the admin scope can use them.", no_args_is_help=True)
envs = typer.Typer(help="Build Python environments for the sandbox.", no_args_is_help=True)


@workspaces.command("add")
def add_workspace(name: str, folder: Path) -> None:
    """Add a folder to config.toml under a name."""
    from appliance.inference.catalog.config_file import add_workspace

    if not folder.is_dir():
        raise UsageError(f"{folder} does not exist, or is not a folder")
    add_workspace(Home.find(), name, folder.resolve())
    note(f"Added {name}.")


@workspaces.command("remove")
def remove_workspace(name: str) -> None:
    """Take a name out of config.toml, and away from the people who had it. The folder stays as it is."""
    from appliance.inference.catalog.config_file import remove_workspace

    remove_workspace(Home.find(), name)
    note(f"Removed {name}. Its files were not touched.")


@workspaces.command("list")
def list_workspaces(as_json: JsonFlag = False) -> None:
    """Show the named folders."""
    from appliance.store.config import load_config

    named = {name: str(folder) for name, folder in load_config(Home.find()).workspaces.items()}
    if as_json:
        emit(named)
    else:
        table(["NAME", "FOLDER"], named.items())


@envs.command("add")
def add_env(
    name: str,
    packages: Annotated[list[str] | None, typer.Argument()] = None,
    files: Annotated[
        list[Path] | None, typer.Option("--requirements", "-r", help="A requirements file. Repeatable.")
    ] = None,
    here: Annotated[
        bool, typer.Option("--here", help="For this folder. With nothing else named, take its project's packages.")
    ] = False,
) -> None:
    """Build an environment with pip. With --here or -r, runs in this folder use it; others name it with --env."""
    from appliance.client.requirements import Requirements

    wanted = Requirements(dict.fromkeys(packages or ()))
    for file in files or ():
        wanted.add_file(file)
    if here and not (packages or files):
        wanted.add_project(Path.cwd())
        if not wanted.packages:
            raise UsageError(
                "no pyproject.toml or requirements*.txt here names a package; name them, or a file with -r"
            )
    if wanted.hashes_dropped:
        note("The hashes in the requirements are not checked.", "yellow")
    project = Path.cwd() if here or files else None
    if files and not here and project == Path.home():  # Every folder below would lose its own environment.
        project = files[0].resolve().parent
    with _environments() as box:
        box.add(name, list(wanted.packages), project)
    note(f"Runs in {project} now use it." if project else f"Use it with `appliance run --env {name}`.")


@envs.command("workbench")
def add_workbench(
    packages: Annotated[list[str] | None, typer.Argument(help="Further packages to put in it.")] = None,
) -> None:
    """Build the environment of runs that name none, for spreadsheets, Word files, PDFs and charts."""
    from appliance.sandbox.mounts import environments

    environments.add(Home.find(), environments.WORKBENCH, [*environments.WORKBENCH_PACKAGES, *(packages or [])])
    note("The workbench is ready. Runs use it, unless they name an environment or their workspace has its own.")


@envs.command("remove")
def remove_env(name: str) -> None:
    """Delete an environment. The workbench is one too."""
    with _environments() as box:
        box.remove(name)
    note(f"Removed {name}.")


@envs.command("list")
def list_envs(as_json: JsonFlag = False) -> None:
    """Show the environments and what was installed in each."""
    with _environments() as box:
        found = box.available()
    if as_json:
        emit(found)
    else:
        table(["NAME", "PACKAGES"], [[name, " ".join(packages)] for name, packages in found.items()])


class _OnBox:
    """The box's own environments, with the daemon up or down."""

    def __init__(self, home: Home) -> None:
        from appliance.sandbox.mounts import environments

        self.add, self.remove = partial(environments.add, home), partial(environments.remove, home)
        self.available = partial(environments.available, home)


@contextmanager
def _environments() -> Iterator["_OnBox | RemoteEnvironments"]:
    if on_box():
        yield _OnBox(Home.find())
        return
    from appliance.laptop.environments import RemoteEnvironments

    with closing(RemoteEnvironments(Home.find(), note)) as remote:
        yield remote
