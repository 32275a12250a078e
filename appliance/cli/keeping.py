"""`appliance logs`, `upgrade` and `uninstall`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from appliance.cli.connect import connected_on_box
from appliance.cli.output import JsonFlag, emit, interactive, note, say
from appliance.core.config.home import Home
from appliance.core.errors import ApplianceError, UsageError

_VITAL = ("sandbox", "config", "database", "tools")


def logs(
    lines: Annotated[int, typer.Option("--lines", "-n", min=0, help="How many of the last lines.")] = 100,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on printing new lines.")] = False,
) -> None:
    """Print the daemon's log."""
    from appliance.keeping import daemon_log

    home = Home.find()
    if not home.logs.exists():
        note("There is no log yet. The daemon begins one when it starts.")
    for line in daemon_log.last_lines(home, lines):
        say(line)
    with suppress(KeyboardInterrupt):
        for line in daemon_log.new_lines(home) if follow else ():
            say(line)


def upgrade(
    source: Annotated[
        Path | None, typer.Argument(help="A newer checkout or a bundle. By default this program, as after `git pull`.")
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Only check that this version works with your data.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Move to a newer version. It backs up, restarts the service, checks it, and goes back if that fails."""
    home = Home.find()
    if check:
        _check(home)
        note("This version works with your data.")
        return
    from appliance.keeping import upgrade

    version, backup = upgrade.upgrade(home, source, note)
    if as_json:
        emit({"version": version, "backup": str(backup)})
    note(f"Upgraded to {version}. Delete {backup} once you are content with it.", "green")


def _check(home: Home) -> None:
    """What may have been wrong before, such as a drive that is not mounted, is no reason to go back."""
    from appliance.client.link import Link
    from appliance.diagnosis import Doctor
    from appliance.store.config import load_config

    for finding in Doctor(home).examine():
        if finding.name in _VITAL and not finding.ok:
            raise ApplianceError(f"{finding.name}: {finding.detail}")
    config = load_config(home)
    default = config.usual_model or ""
    with connected_on_box(home) as client:
        for run in client.runs("waiting", 10_000):
            client.get(run.id)
        if default in config.models and config.models[default].path:
            request = {"model": default, "messages": [{"role": "user", "content": "Hello"}], "max_tokens": 1}
            Link(client.login, 0).call("POST", "/v1/chat/completions", json=request)


def uninstall(
    data: Annotated[bool, typer.Option("--data", help="Also delete the settings, memory, models and runs.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Remove the service, the timers and the program, and list what is kept. Your workspaces are never touched."""
    from appliance.keeping import uninstall

    home = Home.find()
    plan = uninstall.plan(home, data)
    units = dict.fromkeys(plan.units.files, "a unit")
    for heading, paths in (("This removes:", units | plan.removed), ("This keeps:", plan.kept)):
        say("\n".join([heading, *(f"  {path}: {what}" for path, what in paths.items())] if paths else []))
    if not yes and not interactive():
        raise UsageError("nothing was removed; add --yes to go ahead")
    if not yes and not typer.confirm("Go ahead?", err=True):
        raise typer.Exit(1)
    uninstall.carry_out(home, plan)
    note("Uninstalled.")
