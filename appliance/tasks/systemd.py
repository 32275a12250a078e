"""Putting units in place, and telling systemd."""

import os
import pwd
import shutil
import subprocess
import sys
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import platformdirs

from appliance.core.config.home import Home
from appliance.core.errors import ApplianceError, UsageError
from appliance.core.io.files import replacing
from appliance.tasks.units import DAEMON, HEADER, TASK_PREFIX, Target

SYSTEM_FOLDER = Path("/etc/systemd/system")


def user_folder() -> Path:
    return platformdirs.user_config_path() / "systemd" / "user"


def find_target(user: str | None) -> Target:
    """With `user`, system units on that user's home, unless APPLIANCE_HOME names one."""
    home = Home.find()
    if not os.environ.get("APPLIANCE_HOME"):
        # Not resolved: a unit names the folders above these, and either may be a link to a folder of another name.
        home = Home(platformdirs.user_config_path("appliance"), platformdirs.user_data_path("appliance"))
    if user is not None:
        try:
            folder = Path(pwd.getpwnam(user).pw_dir)
        except (KeyError, ValueError):
            raise UsageError(f"there is no user {user[:80]!r} on this machine") from None
        if not os.environ.get("APPLIANCE_HOME"):
            home = Home(folder / ".config/appliance", folder / ".local/share/appliance")
    # They may be run as root, so only the system's own folders are searched.
    found = {name: shutil.which(name, path="/usr/bin:/usr/sbin") for name in ("nvidia-modprobe", "nvidia-smi")}
    return Target(home, sys.executable, user, dict(os.environ), {name: path for name, path in found.items() if path})


def unit_folder(target: Target) -> Path:
    if target.user and os.geteuid() != 0:
        raise UsageError("system units need root; run this with sudo")
    return SYSTEM_FOLDER if target.user else user_folder()


def present_units(folder: Path, names: Collection[str]) -> dict[str, str]:
    """The text of those that exist. One that the owner wrote is refused, since it is never replaced or deleted."""
    present = {name: (folder / name).read_text(errors="replace") for name in names if (folder / name).exists()}
    if foreign := [name for name, text in present.items() if not text.startswith(HEADER)]:
        raise UsageError(f"{folder / foreign[0]} was not written by appliance; move it away first")
    return present


def write_units(folder: Path, units: Mapping[str, str]) -> list[str]:
    """Returns the names of those that changed."""
    present = present_units(folder, units)
    folder.mkdir(parents=True, exist_ok=True)
    changed = [name for name, text in units.items() if present.get(name) != text]
    for name in changed:
        with replacing(folder / name) as draft:
            draft.write_text(units[name], encoding="utf-8")
    return changed


def stale_units(folder: Path, tasks: Collection[str]) -> list[Path]:
    ours = (file for kind in ("timer", "service") for file in sorted(folder.glob(f"{TASK_PREFIX}*.{kind}")))
    stale = (file for file in ours if file.stem.removeprefix(TASK_PREFIX) not in tasks)
    return [file for file in stale if file.is_file() and file.read_text(errors="replace").startswith(HEADER)]


def remove_units(target: Target, files: Sequence[Path]) -> None:
    if enabled := [file.name for file in files if file.suffix == ".timer" or file.name == DAEMON]:
        systemctl(target.user, "disable", "--now", *enabled)
    for file in files:
        file.unlink()
    if files:
        systemctl(target.user, "daemon-reload")


def systemctl(user: str | None, *arguments: str, under: Sequence[str] = ()) -> str:
    """What it printed. With a `user` it speaks of the system's units. `under` is a command such as `sudo`."""
    try:
        return _run("systemctl", *([] if user else ["--user"]), "--no-ask-password", *arguments, under=under)
    except ApplianceError as error:
        if user or os.environ.get("XDG_RUNTIME_DIR") or not shutil.which("systemctl"):
            raise
        # Its own words for this cause are about a bus.
        raise ApplianceError(
            f"{error}. This shell has no login session, as after `su` or `sudo`. Log in as this user directly,"
            " or install system units with sudo and `--system USER`"
        ) from None


def check_reachable(target: Target) -> None:
    """Units that systemd never took up would stand in the way of later ones, and of an upgrade."""
    systemctl(target.user, "show", "--property=Version")


def linger() -> None:
    """Without it a user's units run only while that user is logged in."""
    _run("loginctl", "--no-ask-password", "enable-linger")


def _run(program: str, *arguments: str, under: Sequence[str] = ()) -> str:
    if shutil.which(program) is None:
        raise ApplianceError(f"this needs systemd, and there is no {program} here")
    done = subprocess.run([*under, program, *arguments], capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise ApplianceError(f"`{program} {' '.join(arguments)}` failed: {' '.join(done.stderr.split())}")
    return done.stdout
