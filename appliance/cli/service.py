"""`appliance service`."""

import typer

from appliance.cli.output import JsonFlag, emit, note, say
from appliance.cli.units import Folder, User, drop_units, outlast_logout
from appliance.core.config.home import Home
from appliance.core.errors import ApplianceError, UsageError

app = typer.Typer(help="Run the daemon under systemd.", no_args_is_help=True)


@app.command()
def install(user: User = None, folder: Folder = None) -> None:
    """Install the daemon's unit, and start it now and at every boot."""
    from appliance.store.config import load_config
    from appliance.tasks import systemd, units

    target = systemd.find_target(user)
    load_config(target.home)
    if user == "root":
        raise UsageError("name an ordinary user: the unit drops the rights that root's sandbox needs")
    place = folder or systemd.unit_folder(target)
    if not folder:
        systemd.check_reachable(target)
    systemd.write_units(place, units.daemon_units(target))
    say(str(place / units.DAEMON))
    if folder:
        return
    systemd.systemctl(user, "daemon-reload")
    systemd.systemctl(user, "enable", units.DAEMON)
    systemd.systemctl(user, "--no-block", "restart", units.DAEMON)
    try:
        systemd.systemctl(user, "start", units.DAEMON)
    except ApplianceError:
        raise ApplianceError(
            f"the daemon did not start; `{_journal(user)}` says why. Is another one running?"
        ) from None
    note("The daemon is running. `appliance logs` prints its log.")
    if not user:
        outlast_logout()


@app.command()
def status(as_json: JsonFlag = False) -> None:
    """Say whether the service is running, since when, and how often it was restarted. It exits with 1 if it is not."""
    from appliance.keeping.installed import Units

    units = Units.of(Home.find())
    shown = units.show("ActiveState", "UnitFileState", "StateChangeTimestamp", "NRestarts") if units.has_daemon else {}
    state, enabled = shown.get("ActiveState", "not installed"), shown.get("UnitFileState") == "enabled"
    since, restarts = shown.get("StateChangeTimestamp"), int(shown.get("NRestarts") or 0)
    if as_json:
        emit({"state": state, "enabled": enabled, "since": since, "restarts": restarts, "timers": units.timers})
    elif not units.has_daemon:
        say("The daemon is not installed as a service. `appliance service install` does that.")
    else:
        say(f"The service is {state}{f' since {since}' if since else ''}.")
        say(f"Starts at boot: {'yes' if enabled else 'no'}. Restarts after a failure: {restarts}.")
        if state != "active":
            note(f"`appliance logs` and `{_journal(units.user)}` say why. `appliance service restart` starts it.")
    raise typer.Exit(0 if state == "active" else 1)


@app.command()
def restart() -> None:
    """Restart the daemon, and wait until it is up. Runs that were working go on."""
    from appliance.keeping.installed import Units
    from appliance.store.config import load_config
    from appliance.tasks.units import DAEMON

    if not (units := Units.of(home := Home.find())).has_daemon:
        raise UsageError("the daemon is not installed as a service; `appliance service install` does that")
    load_config(home)  # With a mistake in that, it would stop and not come back.
    units.systemctl("restart", DAEMON)
    note("The daemon is running.")


@app.command()
def remove(user: User = None) -> None:
    """Stop the daemon, and remove its unit and those of the tasks. No data is touched."""
    from appliance.tasks import systemd, units

    target = systemd.find_target(user)
    place = systemd.unit_folder(target)
    daemon = systemd.present_units(place, [units.DAEMON])
    drop_units(target, [*systemd.stale_units(place, ()), *(place / name for name in daemon)], tell=True)


def _journal(user: str | None) -> str:
    return f"journalctl {'' if user else '--user '}-u appliance"
