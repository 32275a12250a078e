"""Installed copies of the program, and making a newer one ready."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

from packaging.version import Version

from appliance.bundle.installer import MANIFEST, MARK
from appliance.core.errors import ApplianceError, UsageError
from appliance.keeping.installed import run

_PROJECT = "agent-appliance"


def link() -> Path:
    return Path.home() / ".local/bin/appliance"


def own_checkout() -> Path | None:
    """The checkout whose set-up made the environment that is running."""
    prefix = Path(sys.prefix)
    return prefix.parent.resolve() if prefix.name == ".venv" and (prefix / "setup.json").is_file() else None


def is_from_bundle(prefix: Path) -> bool:
    return (prefix / MARK).is_file() or prefix == Path.home() / ".local/lib/appliance"


def require_not_older(source: Path) -> None:
    try:
        if source.is_dir():
            project = tomllib.loads((source / "pyproject.toml").read_text(encoding="utf-8"))["project"]
            offered = {project["name"]: project["version"]}[_PROJECT]
        else:
            with tarfile.open(source, "r:") as archive:
                offered = json.load(archive.extractfile(MANIFEST))["version"]  # type: ignore[arg-type]
        older = Version(offered) < Version(version(_PROJECT))
    except (OSError, ValueError, KeyError, tarfile.TarError):
        raise UsageError(f"{source} is neither a checkout of appliance nor a whole bundle") from None
    if older:
        raise UsageError(f"{source} holds version {offered}, which is older than this one, {version(_PROJECT)}")


def set_up(checkout: Path) -> Path:
    """Returns its Python. Set-up prints its own progress."""
    command = ["sh", checkout / "scripts/setup/run", "box"]
    if subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.stderr).returncode:  # type: ignore[arg-type]
        raise ApplianceError("set-up failed, for the reason above")
    return checkout / ".venv/bin/python"


def unpack(bundle: Path) -> Path:
    """Install it beside the earlier program, with its own installer. Returns its Python."""
    prefix = Path.home() / time.strftime(".local/lib/appliance-%F-%H%M%S")
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(bundle, "r:") as archive:
        if not (installer := archive.extractfile("install.py")):
            raise ApplianceError(f"{bundle} has no installer")
        Path(scratch, "install.py").write_bytes(installer.read())
        command = [os.path.realpath(sys.executable), "-I", f"{scratch}/install.py", str(bundle), f"--prefix={prefix}"]
        if subprocess.run(command, stdin=subprocess.DEVNULL).returncode:
            raise ApplianceError("the bundle could not be installed, for the reason above")
    return prefix / "bin/python"


@contextmanager
def changed_in_place(checkout: Path, say: Callable[[str], None]) -> Iterator[None]:
    """For a checkout that git has already moved on. If the block fails, its packages and its commit go back."""
    environment, earlier = checkout / ".venv", checkout / ".venv-before-upgrade"
    steps = json.loads(((earlier if earlier.exists() else environment) / "setup.json").read_bytes())["steps"]
    commit = _commit(checkout, steps["commit"]) if "commit" in steps else None
    if not earlier.exists():  # One that an interrupted upgrade left is the one that worked.
        draft = checkout / ".venv-before-upgrade.part"
        shutil.rmtree(draft, ignore_errors=True)
        # pip replaces a file and never rewrites it, so hard links make a true copy, and take no room.
        shutil.copytree(environment, draft, symlinks=True, copy_function=os.link)
        draft.rename(earlier)
    try:
        yield
    except BaseException:
        shutil.rmtree(environment)
        earlier.rename(environment)
        if commit is None:
            say(f"Git does not know which commit {checkout} had before, so its files are still the newer ones.")
        elif commit != _commit(checkout, "HEAD"):
            run(["git", "-C", checkout, "switch", "--detach", commit], f"{checkout} could not go back to {commit}")
            say(f"{checkout} is back at commit {commit[:7]}. `git switch -` returns to the newer one.")
        raise
    shutil.rmtree(earlier)


def _commit(checkout: Path, name: str) -> str | None:
    with suppress(ApplianceError, OSError):
        return run(["git", "-C", checkout, "rev-parse", "--verify", f"{name}^{{commit}}"], "").strip()
    return None
