"""Bring .venv up to date for `box` (scripts/start) or `dev` (scripts/test). Each step is skipped once it is done."""

import fcntl
import os
import shlex
import shutil
import sys
from pathlib import Path

from scripts.setup import backends, bubblewrap, engine, packages
from scripts.setup.console import SetupError, say
from scripts.setup.environment import Environment
from scripts.setup.machine import inspect

EXTRAS = {"box": ("box",), "dev": ("box", "dev")}
FOR_TESTS = ("git", "setpriv", "chromium", "node", "systemd", "strace", "iproute", "wireguard")


def set_up(environment: Environment, purpose: str) -> None:
    packages.ensure("bubblewrap", "libseccomp", "util-linux", *(FOR_TESTS if purpose == "dev" else ()))
    environment.ensure()
    install_engine(environment)
    installed = install_project(environment, EXTRAS[purpose])
    bubblewrap.ensure(environment)
    if installed and shutil.which("appliance") is None:
        program = shlex.quote(str(environment.folder / "bin" / "appliance"))
        say(f"to have `appliance` on your PATH: mkdir -p ~/.local/bin && ln -sf {program} ~/.local/bin/")


def install_engine(environment: Environment) -> None:
    machine = inspect()
    only = os.environ.get("APPLIANCE_BACKEND", "").lower() or None
    builds = backends.builds(machine, only, os.environ.get("CMAKE_ARGS", ""))
    wanted = " ".join(backends.cache_key(build, machine, environment.pinned(engine.NAME)) for build in builds)
    # With this variable, ROCm may pass the check on a card that it failed on, such as an RX 6600.
    if machine.rocm:
        wanted += f" {os.environ.get('HSA_OVERRIDE_GFX_VERSION', '')}"
    if environment.stamp("engine") != wanted:
        # Trying a build replaces the installed one, so the old record is void even if this is interrupted.
        environment.record("engine", "")
        environment.record("backend", engine.install(environment, machine, builds).backend)
        environment.record("engine", wanted)
    if only is None and (notice := backends.idle_gpu(machine, environment.stamp("backend") or "cpu")):
        say(f"{notice} (APPLIANCE_BACKEND=cpu silences this)")


def install_project(environment: Environment, extras: tuple[str, ...]) -> bool:
    fingerprint = environment.fingerprint()
    if all(environment.stamp(extra) == fingerprint for extra in extras):
        return False
    say("installing the Python packages")
    if environment.stamp("backend") != "cuda":
        environment.try_cpu_torch()
    environment.pip("--editable", f"{environment.root}[{','.join(extras)}]")
    for extra in extras:
        environment.record(extra, fingerprint)
    return True


def take_turn(root: Path) -> None:
    """Held until this process ends."""
    descriptor = os.open(root, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        say("waiting for another set-up in this checkout")
        fcntl.flock(descriptor, fcntl.LOCK_EX)


def main(purpose: str) -> int:
    root = Path(__file__).resolve().parents[2]
    try:
        if sys.platform != "linux":
            raise SetupError("the box needs Linux; on a laptop, `pip install .` gives the client")
        take_turn(root)
        set_up(Environment(root), purpose)
    except (SetupError, OSError) as error:
        say(str(error))
        return 1
    except KeyboardInterrupt:
        say("interrupted; run this again to go on from here")
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
