"""`appliance workspaces` and `appliance env`: the folders and Python environments that runs can name."""

from pathlib import Path
from typing import Annotated

import typer

from appliance.cli.output import JsonFlag, emit, note, table
from appliance.core.errors import UsageError

workspaces = typer.Typer(help="Name folders, so that keys without the admin scope can use them.", no_args_is_help=True)
envs = typer.Typer(help="Build Python environments for the sandbox.", no_args_is_help=True)


@workspaces.command("add")
def add_workspace(name: str, folder: Path) -> None:
    """Add a folder to config.toml under a name."""
    from appliance.core.config.home import Home
    from appliance.inference.catalog.config_file import add_workspace

    if not folder.is_dir():
        raise UsageError(f"{folder} does not exist, or is not a folder")
    home = Home.find()
    add_workspace(home, name, folder.resolve())
    note(f"Added {name}.")


@workspaces.command("remove")
def remove_workspace(name: str) -> None:
    """Take a name out of config.toml, and away from the people who had it. The folder stays as it is."""
    from appliance.core.config.home import Home
    from appliance.inference.catalog.config_file import remove_workspace

    remove_workspace(Home.find(), name)
    note(f"Removed {name}. Its files were not touched.")


@workspaces.command("list")
def list_workspaces(as_json: JsonFlag = False) -> None:
    """Show the named folders."""
    from appliance.core.config.home import Home
    from appliance.store.config import load_config

    named = {name: str(folder) for name, folder in load_config(Home.find()).workspaces.items()}
    if as_json:
        emit(named)
    else:
        table(["NAME", "FOLDER"], named.items())


@envs.command("add")
def add_env(name: str, packages: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Build an environment with pip, which needs its package index. Runs name it with --env."""
    from appliance.core.config.home import Home
    from appliance.sandbox.mounts import environments

    environments.add(Home.find(), name, packages or [])
    note(f"Use it with `appliance run --env {name}`.")


@envs.command("workbench")
def add_workbench(
    packages: Annotated[list[str] | None, typer.Argument(help="Further packages to put in it.")] = None,
) -> None:
    """Build the environment of runs that name none, for spreadsheets, Word files, PDFs and charts."""
    from appliance.core.config.home import Home
    from appliance.sandbox.mounts import environments

    environments.add(Home.find(), environments.WORKBENCH, [*environments.WORKBENCH_PACKAGES, *(packages or [])])
    note("The workbench is ready. Runs use it, unless they name an environment or their workspace has its own.")


@envs.command("remove")
def remove_env(name: str) -> None:
    """Delete an environment. The workbench is one too."""
    from appliance.core.config.home import Home
    from appliance.sandbox.mounts import environments

    environments.remove(Home.find(), name)
    note(f"Removed {name}.")


@envs.command("list")
def list_envs(as_json: JsonFlag = False) -> None:
    """Show the environments and what was installed in each."""
    from appliance.core.config.home import Home
    from appliance.sandbox.mounts import environments

    found = environments.available(Home.find())
    if as_json:
        emit(found)
    else:
        table(["NAME", "PACKAGES"], [[name, " ".join(packages)] for name, packages in found.items()])
