"""`appliance backup`, `restore` and `bundle`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from appliance.cli.keys import opened_keys
from appliance.cli.output import JsonFlag, emit, note, say
from appliance.core.config.home import Home
from appliance.core.errors import ApplianceError, UsageError

bundle = typer.Typer(help="Carry everything to a box with no internet.", no_args_is_help=True)

File = Annotated[Path | None, typer.Argument(help="The file to write. By default a new one in this folder.")]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="The same, as an option.")]


def _target(given: Path | None, name: str) -> Path:
    target = given if given and not given.is_dir() else (given or Path()) / name
    if not target.parent.is_dir():
        raise UsageError(f"the folder {target.parent} does not exist")
    return target


def backup(file: File = None, output: Output = None, as_json: JsonFlag = False) -> None:
    """Save the config, keys, runs, memory and tasks in one file. The daemon may be running."""
    from appliance.store.backup import back_up

    target = _target(file or output, time.strftime("appliance-backup-%F-%H%M%S.tar.gz"))
    skipped = back_up(Home.find(), target)
    for line in skipped:
        note(f"Left out, since it cannot be read: {line}", "yellow")
    emit({"file": str(target), "bytes": target.stat().st_size, "skipped": skipped}) if as_json else say(str(target))


def restore(
    file: Path, force: Annotated[bool, typer.Option("--force", help="Move aside what this home has.")] = False
) -> None:
    """Bring a backup back, with the daemon stopped."""
    from appliance.server.home_lock import claim
    from appliance.store import backup

    with claim(home := Home.find()):
        aside = backup.restore(home, file, force)
    note("Restored. Models and environments are not in a backup; `appliance doctor` shows what is missing.")
    with opened_keys() as keys:
        in_force = ", ".join(key.name for key in keys.all() if key.revoked is None)
    note(f"These keys are in force: {in_force or 'none'}. `appliance keys revoke NAME` ends one.")
    if aside:
        note(f"What was here is now in {aside}.")


@bundle.command()
def create(
    file: File = None,
    output: Output = None,
    models: Annotated[list[str] | None, typer.Option("--model", help="Only this model. Repeatable.")] = None,
    keywords_only: Annotated[bool, typer.Option("--keywords-only", help="Leave out the embedder and torch.")] = False,
    cpu: Annotated[
        str | None, typer.Option(help="Compile the engine for avx2, sse4.2 or any, not for this CPU.")
    ] = None,
    engine: Annotated[Path | None, typer.Option(help="Use this wheel of llama-cpp-python, as for a GPU.")] = None,
    python: Annotated[str | None, typer.Option(help="The target's Python, such as 3.12. By default this one.")] = None,
    machine: Annotated[str | None, typer.Option(help="Such as aarch64. By default this one.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Pack the program, the models, the embedder and the environments into one checksummed archive."""
    from appliance.bundle import packing
    from appliance.store.config import load_config

    home, target, here = Home.find(), _target(file or output, "appliance-bundle.tar"), packing.Wanted()
    wanted = packing.Wanted(models or (), keywords_only, python or here.python, machine or here.machine, cpu, engine)
    manifest = packing.create(home, load_config(home), wanted, target, note)
    emit({"file": str(target)} | manifest) if as_json else say(str(target))
    needs = manifest["target"]
    cpus = " ".join(needs["cpu"]) or ("a CPU that suits your engine's wheel" if engine else "any CPU")
    note(f"It is for Python {needs['python']} on {needs['machine']} Linux, with {cpus}.")
    note(f"The target needs these system packages: {', '.join(manifest['system_packages'])}. There, run:")
    note(f"  tar xf {target.name} install.py && python3 install.py {target.name}")


@bundle.command()
def install(
    file: Path,
    prefix: Annotated[Path | None, typer.Option(help="For the program. By default ~/.local/lib/appliance.")] = None,
) -> None:
    """Check a bundle, and install it. Its own install.py does the same with Python alone."""
    from appliance.bundle import installer

    try:
        say(str(installer.install(file, prefix)))
    except installer.RefusedError as error:
        raise ApplianceError(str(error)) from None
