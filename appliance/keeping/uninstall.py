"""What `uninstall` removes, and what it keeps."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from appliance.changes import fs
from appliance.client.discovery import is_claimed
from appliance.core.config.home import Home
from appliance.core.errors import ConflictError, UsageError
from appliance.keeping import programs
from appliance.keeping.installed import Units
from appliance.store.config import load_config

_OF_THE_SYSTEM = ("/usr/local/lib/appliance", "/etc/apparmor.d/appliance-bwrap")


@dataclass(frozen=True)
class Plan:
    units: Units
    removed: dict[Path, str]
    kept: dict[Path, str]
    """Each with what it holds."""


def plan(home: Home, with_data: bool) -> Plan:
    prefix, checkout = Path(sys.prefix), programs.own_checkout()
    removed, kept = {}, {}
    if programs.link().is_symlink() and programs.link().resolve().is_relative_to(prefix.resolve()):
        removed[programs.link()] = "the command"
    if checkout or programs.is_from_bundle(prefix):
        removed[prefix] = "the program"
    else:
        kept[prefix] = "a Python environment of your own; `pip uninstall agent-appliance` takes the program out of it"
    if checkout:
        kept[checkout] = "your checkout"
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "appliance")
    data = {home.config: "your settings, memory, skills and tasks", home.data: "models, runs, undo data and the index"}
    if home.config == home.data:
        data = {home.data: "your settings, memory, models, runs, undo data and the index"}
    data = {path: what for path, what in (data | {cache: "the compiled engine"}).items() if path.exists()}
    if with_data:
        _require_only_ours(home)
    (removed if with_data else kept).update(data)
    kept |= {Path(path): "installed by root, for the sandbox" for path in _OF_THE_SYSTEM if os.path.exists(path)}
    return Plan(Units.of(home), removed, kept)


def _require_only_ours(home: Home) -> None:
    """APPLIANCE_HOME can name any folder, and the config can name folders inside it."""
    others = [Path.home(), Path(sys.prefix).parent]
    if home.config_file.exists():
        config = load_config(home)
        named = [*config.workspaces.values(), *(collection.path for collection in config.collections.values())]
        others += [home.config / folder.expanduser() for folder in named]
    elif home.config.exists() and not (home.login_file.exists() or home.laptop.exists() or home.database.exists()):
        raise UsageError(f"{home.config} does not look like the appliance's home, so it is not deleted")
    for folder in (home.config, home.data):
        if inside := [other for other in others if other.resolve().is_relative_to(folder.resolve())]:
            raise UsageError(f"{folder} holds {inside[0]}, so it is not deleted; move that out, or leave out --data")


def carry_out(home: Home, wanted: Plan) -> None:
    if is_claimed(home) and not (wanted.units.has_daemon and wanted.units.show("MainPID")["MainPID"] != "0"):
        raise ConflictError("a daemon is running that is not the service; stop it, and uninstall again")
    wanted.units.remove()
    for path in wanted.removed:
        fs.remove(path)
