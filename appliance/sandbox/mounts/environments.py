"""Python environments that the owner builds for the sandbox, where they are mounted read-only."""

import os
import re
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path

from filelock import FileLock

from appliance.changes import fs
from appliance.core.config.home import Home
from appliance.core.errors import ApplianceError, NotFoundError, UsageError

RECORD = "appliance.json"
"""Written last: a folder without it is a build that did not finish."""
WORKBENCH = "workbench"
"""The environment of runs that name none."""
WORKBENCH_PACKAGES = {
    "openpyxl": "xlsx",
    "python-docx": "import docx",
    "reportlab": "writes PDF",
    "pypdf": "merges and splits PDF",
    "matplotlib": "charts",
    "pandas": "",
    "pillow": "import PIL",
}
"""Each with what a model needs to know in order to choose it and import it."""
_BUILT_IN = "openpyxl, docx, pypdf, reportlab and PIL, and `doctext FILE` prints a document's text"
_MOST_DESCRIBED = 20
_OWN_ENVIRONMENTS = (".venv", "venv")
_CHOSEN = ".projects.json"
"""The name of the environment for each folder that has been given one."""


def add(home: Home, name: str, packages: Sequence[str], project: Path | None = None) -> Path:
    """Build the environment, or add packages to it. Runs in `project` then use it. pip prints to standard error."""
    folder = _folder(home, name)
    if option := next((package for package in packages if package.startswith("-") or not package.strip()), None):
        raise UsageError(
            f"{option!r} is not a package; set pip's options with its own variables, such as PIP_FIND_LINKS"
        )
    home.envs.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(home.envs / f".{name}.lock"):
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
    if project:
        _choose(home, lambda chosen: chosen | {str(project.resolve()): name})
    return folder


def remove(home: Home, name: str) -> None:
    folder = locate(home, name)
    _choose(home, lambda chosen: {project: each for project, each in chosen.items() if each != name})
    (folder / RECORD).unlink()
    fs.remove(folder)


def available(home: Home) -> dict[str, list[str]]:
    """Each environment, with the packages that were asked for."""
    records = {file.parent.name: fs.load(file) for file in sorted(home.envs.glob(f"*/{RECORD}"))}
    return {name: record["packages"] for name, record in records.items() if record}


def locate(home: Home, name: str) -> Path:
    folder = _folder(home, name)
    if not (folder / RECORD).is_file():
        raise NotFoundError(f"there is no environment {name!r}; make it with `appliance env add {name} PACKAGE...`")
    return folder


def for_run(home: Home, name: str | None, workspace: Path) -> Path | None:
    """The named environment, or the one chosen for the folder, or else the workbench, unless the folder has its own."""
    if name := name or _chosen_for(home, workspace):
        return locate(home, name)
    workbench = _folder(home, WORKBENCH)
    return workbench if (workbench / RECORD).is_file() and not _own_environment(workspace) else None


def describe(home: Home, name: str | None, workspace: Path) -> str:
    """One line for the model, on what `python` can import in a run."""
    folder = for_run(home, name, workspace)
    record = fs.load(folder / RECORD) if folder else None
    if not folder and (own := _own_environment(workspace)):
        return f"`python` is the workspace's {own}. Nothing can be installed."
    # A package may have been asked for with a version, or as a wheel's path.
    requests = [Path(request).name for request in record["packages"]] if record else []
    names = [re.split(r"[^\w.-]|-\d", request)[0].lower() for request in requests]
    packages = [
        f"{package} ({WORKBENCH_PACKAGES[package]})" if WORKBENCH_PACKAGES.get(package) else package
        for package in dict.fromkeys(filter(None, names))
    ]
    if not packages:
        return f"`python` has {'only its standard library' if folder else _BUILT_IN}. Nothing can be installed."
    more = " and more" if len(packages) > _MOST_DESCRIBED else ""
    return f"`python` has {', '.join(packages[:_MOST_DESCRIBED])}{more}. Nothing can be installed."


def lack(home: Home, name: str | None, workspace: Path) -> str | None:
    """What to tell the person whose Python project would be run without its packages."""
    if name or not any(any(workspace.glob(pattern)) for pattern in ("pyproject.toml", "requirements*.txt")):
        return None
    if _chosen_for(home, workspace) or _own_environment(workspace):
        return None
    return "this project has no Python environment on the box; `appliance env add NAME --here` builds one"


def _chosen(home: Home) -> dict[str, str]:
    return dict((fs.load(home.envs / _CHOSEN) or {}).get("projects", {}))


def _chosen_for(home: Home, workspace: Path) -> str | None:
    """For that folder, or else the nearest above it."""
    chosen, real = _chosen(home), workspace.resolve()
    names = (chosen.get(str(folder)) for folder in (real, *real.parents))
    return next((name for name in names if name and (_folder(home, name) / RECORD).is_file()), None)


def _choose(home: Home, change: Callable[[dict[str, str]], dict[str, str]]) -> None:
    with FileLock(home.envs / f"{_CHOSEN}.lock"):
        fs.save(home.envs / _CHOSEN, {"projects": change(_chosen(home))})


def _own_environment(workspace: Path) -> str | None:
    return next((name for name in _OWN_ENVIRONMENTS if os.path.isfile(workspace / name / "pyvenv.cfg")), None)


def _folder(home: Home, name: str) -> Path:
    if not re.fullmatch(r"\w[\w.-]{0,63}", name, re.ASCII):
        raise UsageError(f"{name!r} cannot name an environment: use up to 64 letters, digits, dots and dashes")
    return home.envs.resolve() / name


def _python(interpreter: str, module: str, *arguments: str) -> None:
    # -I keeps a `pip.py` or `venv.py` in the current folder from being run.
    argv, last = [interpreter, "-I", "-m", module, *arguments], deque[str](maxlen=3)
    with subprocess.Popen(
        argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    ) as process:
        for line in process.stdout or ():
            sys.stderr.write(line)
            last.append(line.strip()[:300])
    if process.returncode:
        raise ApplianceError(
            f"the environment was not built: {module} ended with {process.returncode}: {' '.join(last)}"
        )
