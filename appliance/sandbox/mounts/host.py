"""What the sandbox borrows from the host: its programs, a few settings, and Python."""

import glob
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

import appliance
from appliance.changes.fs import trail
from appliance.sandbox.mounts.arguments import PROGRAMS, Mount, read_only
from appliance.sandbox.mounts.defaults import profile
from appliance.sandbox.mounts.path_policy import expand

_INTERPRETER_PARTS = ("bin", "lib", "lib64", "include")
_PACKAGES = "/run/appliance/packages"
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


def time_zone() -> dict[str, str]:
    return {"TZ": os.environ["TZ"]} if "TZ" in os.environ else {}


def own_interpreter() -> Path:
    own = Path(os.path.realpath(sys.executable))
    if own.parent.parent == Path(sys.base_prefix).resolve():
        return own
    return Path(sys.base_prefix, "bin", f"python3.{sys.version_info.minor}").resolve()


def own_libraries() -> list[Path]:
    return [path for path in map(Path, sys.path) if path.name.endswith("-packages") and path.is_dir()]


def default_python() -> tuple[list[Mount], dict[str, str]]:
    """The mounts and the files of a virtual environment that holds the appliance's own libraries, and `doctext`."""
    own, libraries = own_interpreter(), {f"{_PACKAGES}/{at}": path for at, path in enumerate(own_libraries())}
    mounts = [read_only(path, place) for place, path in libraries.items()]
    mounts.append(read_only(Path(appliance.__file__).parent, f"{_PACKAGES}/own/appliance"))
    mounts += [("--symlink", str(own), f"{PROGRAMS}/{name}") for name in ("python", "python3")]
    prefix, search_path = Path(PROGRAMS).parent, [f"{_PACKAGES}/own", *libraries]
    return mounts, {
        f"{prefix}/pyvenv.cfg": f"home = {own.parent}\ninclude-system-site-packages = false\n",
        f"{prefix}/lib/python3.{sys.version_info.minor}/site-packages/own.pth": "\n".join(search_path),
        f"{PROGRAMS}/doctext": f'#!/bin/sh\nexec {PROGRAMS}/python -I -B -m appliance.documents.doctext "$@"\n',
    }


def interpreters(environments: Sequence[Path], shown: Sequence[Path]) -> list[Mount]:
    """What the default Python and these virtual environments need, besides the folders that are shown anyway.

    A workspace decides where its environment's links lead, so they only ever choose among known installations.
    """
    mounts, links, own = list[Mount](), dict[Path, str](), own_interpreter()
    visible = [*map(Path, profile().system), Path("/etc"), *shown, *environments]
    for interpreter in (own, *(environment / "bin/python" for environment in environments)):
        hops, real = trail(interpreter)
        prefix = real.parent.parent
        if any(_within(link, _NOT_BORROWED) for link in hops):
            continue
        if not _within(real, visible):
            if prefix != own.parent.parent and prefix not in _installations():
                continue
            parts = [prefix / part for part in _INTERPRETER_PARTS if (prefix / part).is_dir()]
            mounts += map(read_only, parts)
            visible += parts
        links |= hops
    return mounts + [("--symlink", target, str(link)) for link, target in links.items() if not _within(link, visible)]


def _installations() -> set[Path]:
    patterns = filter(None, map(expand, profile().python_folders))
    return {Path(folder).resolve() for pattern in patterns for folder in glob.glob(pattern)}


def _within(path: Path, folders: Sequence[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)
