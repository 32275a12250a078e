"""What the sandbox borrows from the host: its programs, a few settings, and Python."""

import glob
import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from appliance.changes.fs import trail
from appliance.sandbox.mounts.arguments import Mount, read_only
from appliance.sandbox.mounts.defaults import profile
from appliance.sandbox.mounts.path_policy import expand

_INTERPRETER_PARTS = ("bin", "lib", "lib64", "include")
_NOT_BORROWED = (Path("/proc"), Path("/dev"), Path("/sys"))


def find_program(name: str) -> str | None:
    return shutil.which(name, path=":".join(profile().path))


def system_mounts() -> list[Mount]:
    mounts: list[Mount] = []
    for path in profile().system:
        if os.path.islink(path):
            mounts.append(("--symlink", os.readlink(path), path))
        elif os.path.isdir(path):
            mounts.append(read_only(path))
    for path in (path for pattern in profile().settings for path in glob.glob(pattern)):
        # Programs learn the time zone's name from where its link leads.
        real = os.path.realpath(path)
        mounts.append(("--symlink", real, path) if real.startswith("/usr/") else ("--ro-bind-try", path, path))
    return mounts


@dataclass
class Pythons:
    mounts: list[Mount] = field(default_factory=list)
    programs: dict[str, str] = field(default_factory=dict)


def pythons(environments: Sequence[Path], shown: Sequence[Path]) -> Pythons:
    """What `python` and these virtual environments need, besides the folders that are shown anyway.

    A workspace decides where its environment's links lead, so they only ever choose among known installations.
    """
    found = Pythons()
    visible = [*map(Path, profile().system), Path("/etc"), *shown, *environments]
    own = Path(os.path.realpath(sys.executable))
    if own.parent.parent != Path(sys.base_prefix).resolve():
        own = Path(sys.base_prefix, "bin", f"python3.{sys.version_info.minor}").resolve()
    system = find_program("python3")
    if system and not _within(Path(system).resolve(), visible):
        system = None
    default = Path(system) if system else own
    found.programs = dict.fromkeys(("python", "python3"), f'#!/bin/sh\nexec {shlex.quote(str(default))} "$@"\n')
    links: dict[Path, str] = {}
    for interpreter in (default, *(environment / "bin/python" for environment in environments)):
        hops, real = trail(interpreter)
        prefix = real.parent.parent
        if any(_within(link, _NOT_BORROWED) for link in hops):
            continue
        if not _within(real, visible):
            if prefix != own.parent.parent and prefix not in _installations():
                continue
            parts = [prefix / part for part in _INTERPRETER_PARTS if (prefix / part).is_dir()]
            found.mounts += map(read_only, parts)
            visible += parts
        links |= hops
    found.mounts += [("--symlink", target, str(link)) for link, target in links.items() if not _within(link, visible)]
    return found


def _installations() -> set[Path]:
    patterns = filter(None, map(expand, profile().python_folders))
    return {Path(folder).resolve() for pattern in patterns for folder in glob.glob(pattern)}


def _within(path: Path, folders: Sequence[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)
