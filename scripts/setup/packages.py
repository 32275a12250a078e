"""The system's packages: which are missing, and what each distribution calls them."""

import ctypes
import importlib.util
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from scripts.setup.console import SetupError, run_as_root, say

INSTALL = {
    "apt-get": ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "install", "-y", "-q", "--no-install-recommends"],
    "dnf": ["dnf", "install", "-y"],
    "pacman": ["pacman", "-S", "--needed", "--noconfirm"],
    "zypper": ["zypper", "--non-interactive", "install"],
    "apk": ["apk", "add"],
}
_PYTHON = f"python{sys.version_info.major}.{sys.version_info.minor}"
NAMES = {
    # need: its packages for apt-get, dnf, pacman, zypper and apk
    "bubblewrap": ("bubblewrap",) * 5,
    "git": ("git",) * 5,
    "ffmpeg": ("ffmpeg", "ffmpeg-free", "ffmpeg", "ffmpeg", "ffmpeg"),
    "chromium": ("chromium",) * 5,
    "node": ("nodejs npm",) * 5,
    "systemd": ("systemd",) * 5,
    "strace": ("strace",) * 5,
    "iproute": ("iproute2", "iproute", "iproute2", "iproute2", "iproute2"),
    "wireguard": ("wireguard-tools wireguard-go", *("wireguard-tools",) * 4),
    "libseccomp": ("libseccomp2", "libseccomp", "libseccomp", "libseccomp2", "libseccomp"),
    "util-linux": ("util-linux mount", "util-linux", "util-linux", "util-linux", "util-linux"),
    "setpriv": ("util-linux", "util-linux", "util-linux", "util-linux", "setpriv"),
    "compiler": ("build-essential", "gcc gcc-c++ make", "gcc make", "gcc gcc-c++ make", "build-base linux-headers"),
    "venv": (f"{_PYTHON}-venv", "python3-pip", "python", "python3-pip", "py3-pip"),
    "meson": ("meson pkg-config", "meson pkgconf", "meson pkgconf", "meson pkg-config", "meson pkgconf"),
    "libcap": ("libcap-dev", "libcap-devel", "libcap", "libcap-devel", "libcap-dev"),
}
_PROGRAMS = {
    "bubblewrap": ("bwrap",),
    "git": ("git",),
    "ffmpeg": ("ffmpeg", "ffprobe"),
    "chromium": ("chromium",),
    "node": ("node", "npm"),
    "systemd": ("systemd-analyze", "systemctl"),
    "strace": ("strace",),
    "iproute": ("ip",),
    "wireguard": ("wg",),
    "util-linux": ("prlimit", "unshare", "nsenter", "mount"),
    "setpriv": ("setpriv",),
    "compiler": ("cc", "c++", "make"),
    "meson": ("meson", "pkg-config"),
}


def has_library(name: str) -> bool:
    try:
        ctypes.CDLL(name)
    except OSError:
        return False
    return True


def is_present(need: str) -> bool:
    match need:
        case "libseccomp":
            return has_library("libseccomp.so.2")
        case "libcap":
            return Path("/usr/include/sys/capability.h").exists()
        case "venv":
            return importlib.util.find_spec("ensurepip") is not None
        case _:
            return all(map(shutil.which, _PROGRAMS[need]))


def install_command(tool: str, needs: Iterable[str]) -> list[str]:
    column = list(INSTALL).index(tool)
    return INSTALL[tool] + [package for need in needs for package in NAMES[need][column].split()]


def ensure(*needs: str) -> None:
    missing = [need for need in needs if not is_present(need)]
    if not missing:
        return
    tool = next(filter(shutil.which, INSTALL), None)
    if tool is None:
        raise SetupError(f"install these, then try again (no known package manager is here): {', '.join(missing)}")
    say(f"missing from the system: {', '.join(missing)}")
    if tool == "apt-get":
        try:
            run_as_root(["apt-get", "update", "-q"])
        except SetupError:
            # One stale third-party source fails the update, and rarely matters to the install.
            say("the package lists could not all be refreshed; going on with those at hand")
    run_as_root(install_command(tool, missing))
