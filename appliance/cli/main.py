"""The command's entry point. Modules here import what is slow inside their commands, so that `--help` is quick."""

import os
import sys
from typing import Annotated

import typer

from appliance.cli import (
    backup,
    bench,
    chat,
    daemon,
    doctor,
    index,
    init,
    judge,
    keeping,
    keys,
    login,
    memory,
    mirrors,
    models,
    notifications,
    people,
    run,
    runs,
    search,
    service,
    tasks,
    workspaces,
)
from appliance.cli import eval as evals
from appliance.cli.output import note, say
from appliance.cli.sections import Sections, refuse_on_a_laptop
from appliance.core.errors import ApplianceError, UsageError

app = typer.Typer(
    cls=Sections,
    help="An AI agent that lives on a box at home.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(init.init)
app.command()(daemon.serve)
app.command()(daemon.status)
app.command()(doctor.doctor)
app.command()(bench.bench)
app.command()(login.login)
app.command()(login.logout)
app.command()(login.pair)
app.command()(run.run)
app.command()(chat.chat)
app.command()(search.search)
app.command()(search.ask)
app.command()(judge.judge)
app.command()(login.mcp)
app.command()(memory.skills)
app.command("eval")(evals.evaluate)
app.command()(keeping.logs)
app.command()(keeping.upgrade)
app.command()(keeping.uninstall)
app.command()(backup.backup)
app.command()(backup.restore)
app.add_typer(runs.app, name="runs")
app.add_typer(mirrors.app, name="mirrors")
app.add_typer(index.app, name="index")
app.add_typer(memory.app, name="memory")
app.add_typer(tasks.app, name="tasks")
app.add_typer(notifications.app, name="notifications")
app.add_typer(service.app, name="service")
app.add_typer(people.app, name="people")
app.add_typer(keys.app, name="keys")
app.add_typer(models.app, name="models")
app.add_typer(workspaces.workspaces, name="workspaces")
app.add_typer(workspaces.envs, name="env")
app.add_typer(backup.bundle, name="bundle")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"appliance {version('agent-appliance')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        refuse_on_a_laptop(sys.argv[1:])
        app(prog_name="appliance")
    except ModuleNotFoundError as error:
        _fail(UsageError(f"this command runs on the box, and needs {error.name}: install agent-appliance[box]"))
    except ApplianceError as error:
        _fail(error)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        _fail(ApplianceError(f"{error.filename}: {error.strerror}" if error.filename else str(error)))


def _fail(error: ApplianceError) -> None:
    note(f"appliance: {' '.join(str(error).splitlines())}")
    sys.exit(error.exit_code)
