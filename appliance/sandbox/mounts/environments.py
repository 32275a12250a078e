"""Python environments that the owner builds for the sandbox, where they are mounted read-only."""

import fcntl
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from appliance.changes import fs
from appliance.core.config.home import Home
from appliance.core.errors import ApplianceError, NotFoundError, UsageError

RECORD = "appliance.json"
"""Written last: a folder without it is a build that did not finish."""
_STANDARD_ERROR = 2


def add(home: Home, name: str, packages: Sequence[str]) -> Path:
    """Build the environment, or add packages to it. pip's output goes to standard error."""
    folder = _folder(home, name)
    if option := next((package for package in packages if package.startswith("-") or not package.strip()), None):
        raise UsageError(
            f"{option!r} is not a package; set pip's options with its own variables, such as PIP_FIND_LINKS"
        )
    home.envs.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (home.envs / f".{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        record = fs.load(folder / RECORD)
        try:
            if record is None:
                _python(sys.executable, "venv", "--clear", str(folder))
            if packages:
                _python(str(folder / "bin/python"), "pip", "install", "--disable-pip-version-check", *packages)
        except BaseException:
            if record is None:
                fs.remove(folder)
            raise
        earlier = record["packages"] if record else []
        fs.save(folder / RECORD, {"packages": list(dict.fromkeys([*earlier, *packages]))})
    return folder


def available(home: Home) -> dict[str, list[str]]:
    """Each environment, with the packages that were asked for."""
    records = {file.parent.name: fs.load(file) for file in sorted(home.envs.glob(f"*/{RECORD}"))}
    return {name: record["packages"] for name, record in records.items() if record}


def locate(home: Home, name: str) -> Path:
    folder = _folder(home, name)
    if not (folder / RECORD).is_file():
        raise NotFoundError(f"there is no environment {name!r}; make it with `appliance env add {name} PACKAGE...`")
    return folder


def _folder(home: Home, name: str) -> Path:
    if not re.fullmatch(r"\w[\w.-]{0,63}", name, re.ASCII):
        raise UsageError(f"{name!r} cannot name an environment: use up to 64 letters, digits, dots and dashes")
    return home.envs.resolve() / name


def _python(interpreter: str, module: str, *arguments: str) -> None:
    # -I keeps a `pip.py` or `venv.py` in the current folder from being run.
    if code := subprocess.run([interpreter, "-I", "-m", module, *arguments], stdout=_STANDARD_ERROR).returncode:
        raise ApplianceError(f"the environment was not built: {module} ended with {code}, for the reason printed above")
