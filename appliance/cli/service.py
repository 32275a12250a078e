"""`appliance service`."""

import typer

from appliance.cli.output import note, say
from appliance.cli.units import Folder, User, drop_units, outlast_logout
from appliance.core.errors import ApplianceError, UsageError

app = typer.Typer(help="Run the daemon under systemd.", no_args_is_help=True)


@app.command()
def install(user: User = None, folder: Folder = None) -> None:
    """Install the daemon's unit, and start it now and at every boot."""
    from appliance.schedule import systemd, units
    from appliance.store.config import load_config

    target = systemd.find_target(user)
    load_config(target.home)
    if user == "root":
        raise UsageError("name an ordinary user: the unit drops the rights that root's sandbox needs")
    place = folder or systemd.unit_folder(target)
    systemd.write_units(place, units.daemon_units(target))
    say(str(place / units.DAEMON))
    if folder:
        return
    systemd.systemctl(target, "daemon-reload")
    systemd.systemctl(target, "enable", units.DAEMON)
    systemd.systemctl(target, "--no-block", "restart", units.DAEMON)
    journal = f"journalctl {'' if user else '--user '}-u appliance"
    try:
        systemd.systemctl(target, "start", units.DAEMON)
    except ApplianceError:
        raise ApplianceError(f"the daemon did not start; `{journal}` says why. Is another one running?") from None
    note(f"The daemon is running. `{journal}` has its log.")
    if not user:
        outlast_logout()


@app.command()
def remove(user: User = None) -> None:
    """Stop the daemon, and remove its unit and those of the tasks. No data is touched."""
    from appliance.schedule import systemd, units

    target = systemd.find_target(user)
    place = systemd.unit_folder(target)
    files = list(systemd.stale_units(place, ()))
    if (place / units.DAEMON).exists():
        files.append(place / units.DAEMON)
    drop_units(target, files, tell=True)
