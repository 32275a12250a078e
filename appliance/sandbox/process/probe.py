"""Finds out whether the sandbox works on this box, by using it, and what to do if it does not."""

import re
import subprocess
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from appliance.changes import fs
from appliance.core.errors import SandboxError
from appliance.core.io.package_data import SANDBOX
from appliance.core.stage import Command
from appliance.core.value import Value
from appliance.sandbox.mounts.arguments import Layout, Mount
from appliance.sandbox.mounts.host import system_mounts
from appliance.sandbox.process import cgroup
from appliance.sandbox.process.launcher import MissingToolError, find_bubblewrap, launch
from appliance.sandbox.process.seccomp import SeccompError
from appliance.sandbox.process.watchdog import Limits

_OLDEST = (0, 8)
_LIMITS = Limits(seconds=20, output_bytes=2**16, memory_bytes=2**28, processes=16, file_bytes=2**20)
_NEWER = "run scripts/start, which offers a newer build, or install bubblewrap 0.11 or later"


class Probe(Value):
    works: bool
    overlays: bool = False
    version: str | None = None
    limits: str = "watchdog"
    """What holds a command to its memory and processes: `cgroup` or `watchdog`."""
    problem: str | None = None
    """Also set when the sandbox works without overlays."""
    remedy: str | None = None


def probe() -> Probe:
    bubblewrap = find_bubblewrap()
    if bubblewrap is None:
        remedy = "install the package `bubblewrap`, as in `sudo apt install bubblewrap`"
        return Probe(works=False, problem="bubblewrap is not installed", remedy=remedy)
    version = _version(bubblewrap)
    if version and tuple(map(int, version.split("."))) < _OLDEST:
        return Probe(works=False, version=version, problem=f"bubblewrap {version} is too old", remedy=_NEWER)
    if failure := _attempt([]):
        return Probe(works=False, version=version, problem=str(failure), remedy=remedy_for(failure))
    limits = "cgroup" if cgroup.delegated() else "watchdog"
    if failure := _attempt_overlay():
        problem = f"overlays are unavailable, so workspaces are staged by copy ({failure})"
        remedy = f"{_NEWER}; overlays also need Linux 5.11 and a file system such as ext4, XFS or Btrfs"
        return Probe(works=True, version=version, limits=limits, problem=problem, remedy=remedy)
    return Probe(works=True, overlays=True, version=version, limits=limits)


def remedy_for(failure: SandboxError, settings: Path = Path("/proc/sys")) -> str:
    def setting(name: str) -> str | None:
        with suppress(OSError):
            return (settings / name).read_text().strip()
        return None

    if isinstance(failure, SeccompError):
        return "install libseccomp 2.5.2 or later, as in `sudo apt install libseccomp2`"
    if isinstance(failure, MissingToolError):
        return "install the packages `util-linux` and `mount`"
    if setting("user/max_user_namespaces") == "0":
        return "allow user namespaces: `sudo sysctl user.max_user_namespaces=15000`"
    if setting("kernel/unprivileged_userns_clone") == "0":
        return "allow user namespaces: `sudo sysctl kernel.unprivileged_userns_clone=1`"
    if setting("kernel/apparmor_restrict_unprivileged_userns") == "1":
        target = "/etc/apparmor.d/appliance-bwrap"
        return (
            f"AppArmor restricts user namespaces; allow them for bubblewrap alone: "
            f"`sudo cp {SANDBOX / 'apparmor/bwrap'} {target} && sudo apparmor_parser -r {target}`"
        )
    return (
        "bubblewrap needs to create namespaces and mount /proc: run the appliance outside a container, "
        "and in a service allow `RestrictNamespaces=user mnt pid net ipc uts cgroup`"
    )


def _version(bubblewrap: str) -> str | None:
    with suppress(OSError, subprocess.TimeoutExpired):
        said = subprocess.run([bubblewrap, "--version"], capture_output=True, env={}, timeout=10).stdout
        if match := re.search(rb"\d+(\.\d+)+", said):
            return match[0].decode()
    return None


def _attempt(mounts: list[Mount], script: str = "true") -> SandboxError | None:
    layout = Layout(Path("/"), [*system_mounts(), *mounts])
    try:
        outcome = launch(layout, Command(["sh", "-c", script]), _LIMITS, threading.Event())
    except SandboxError as error:
        return error
    if outcome.exit_code:
        said = " ".join(outcome.stdout.decode(errors="replace").split())
        return SandboxError(said or f"a trial ended with {outcome.exit_code}")
    return None


def _attempt_overlay() -> SandboxError | None:
    folder = Path(tempfile.mkdtemp(prefix="appliance-probe-"))
    try:
        for name in ("lower/old", "upper", "work"):
            (folder / name).mkdir(parents=True)
        mount = ("--overlay-src", f"{folder}/lower", "--overlay", f"{folder}/upper", f"{folder}/work", "/trial")
        return _attempt([mount], "rmdir /trial/old && mkdir /trial/old")
    finally:
        fs.remove(folder)
