"""The command's entry point. The commands are in `sections`, and import what is slow only when they run."""

import atexit
import gc
import os
import sys
from typing import Annotated

import typer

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
    # A short command's time goes into loading modules. The collector would walk them often, and again at the exit.
    if sys.argv[1:2] != ["serve"]:
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # To look for them is to read every installed package.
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
