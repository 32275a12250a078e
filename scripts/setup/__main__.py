"""Bring .venv up to date for `box` (scripts/start) or `dev` (scripts/test). Each step is skipped once it is done."""

import fcntl
import os
import shlex
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

from scripts.setup import backends, bubblewrap, engine, packages
from scripts.setup.console import SetupError, output, say
from scripts.setup.environment import Environment
from scripts.setup.machine import gpu_megabytes, inspect

EXTRAS = {"box": ("box",), "dev": ("box", "dev")}
_DOWNLOADS = "about 0.6 GB to download, or 3 GB where torch comes with CUDA"
FOR_TESTS = ("git", "ffmpeg", "setpriv", "chromium", "node", "systemd", "strace", "iproute", "wireguard")


def set_up(environment: Environment, purpose: str) -> None:
    packages.ensure("bubblewrap", "libseccomp", "util-linux", *(FOR_TESTS if purpose == "dev" else ()))
    environment.ensure()
    offer_ffmpeg(environment)
    install_engine(environment, partial(work_ahead, environment, purpose))
    installed = install_project(environment, EXTRAS[purpose])
    environment.compile_package()
    bubblewrap.ensure(environment)
    # An upgrade that fails goes back to this commit.
    commit = (output(["git", "-C", environment.root, "rev-parse", "HEAD"]) or "").strip()
    if commit and commit != environment.stamp("commit"):
        environment.record("commit", commit)
    if installed and shutil.which("appliance") is None:
        program = shlex.quote(str(environment.folder / "bin" / "appliance"))
        say(f"to have `appliance` on your PATH: mkdir -p ~/.local/bin && ln -sf {program} ~/.local/bin/")


def offer_ffmpeg(environment: Environment) -> None:
    """Only recordings need it, so it is tried once, and set-up goes on without it."""
    if not environment.stamp("ffmpeg"):
        environment.record("ffmpeg", "tried")
        try:
            packages.ensure("ffmpeg")
        except SetupError as error:
            say(f"going on without FFmpeg, which only voice notes and dictation need: {error}")


def install_engine(environment: Environment, meanwhile: Callable[[str], None] = lambda backend: None) -> None:
    """`meanwhile` is run beside a compilation."""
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
        compiles = not builds[0].index and not engine.is_cached(environment, machine, builds[0])
        if compiles:
            packages.ensure("compiler")  # It may ask for a password, so before anything else prints.
        ahead = threading.Thread(target=partial(meanwhile, builds[0].backend) if compiles else None, daemon=True)
        ahead.start()
        try:
            environment.record("backend", engine.install(environment, machine, builds, ahead.join).backend)
        except SetupError:
            ahead.join()
            raise
        environment.record("engine", wanted)
    if only is None and (notice := backends.idle_gpu(machine, environment.stamp("backend") or "cpu")):
        say(f"{notice} (APPLIANCE_BACKEND=cpu silences this)")


def install_project(environment: Environment, extras: tuple[str, ...]) -> bool:
    fingerprint = environment.fingerprint()
    if all(environment.stamp(extra) == fingerprint for extra in extras):
        return False
    if environment.stamp("ahead") != fingerprint:
        _begin_packages(environment, environment.stamp("backend"))
    environment.pip("--editable", f"{environment.root}[{','.join(extras)}]")
    for extra in extras:
        environment.record(extra, fingerprint)
    return True


def _begin_packages(environment: Environment, backend: str | None) -> None:
    if environment.stamp("box"):
        say(f"bringing the Python packages up to date; pip's output is in {environment.log}")
    else:
        say(f"installing the Python packages: {_DOWNLOADS}; pip's output is in {environment.log}")
    if backend != "cuda":
        environment.try_cpu_torch()


def work_ahead(environment: Environment, purpose: str, backend: str) -> None:
    """What needs no engine: the other packages, then the model. Whatever fails here is tried again in its turn."""
    try:
        _begin_packages(environment, backend)
        environment.pip(
            *(each for each in environment.requirements(EXTRAS[purpose]) if not each.startswith(engine.NAME))
        )
        environment.pip("--no-deps", "--editable", environment.root)
    except SetupError:
        return
    environment.record("ahead", environment.fingerprint())
    # For a card whose memory is unknown, the choice of a model has to wait for the engine.
    if purpose == "box" and (cards := [0] if backend == "cpu" else gpu_megabytes()):
        program, sizes = str(environment.folder / "bin/appliance"), (f"--only-fetch-for-gpu-mb={mb}" for mb in cards)
        subprocess.run([program, "init", "--if-needed", *sizes], stdin=subprocess.DEVNULL, stdout=sys.stderr)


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
