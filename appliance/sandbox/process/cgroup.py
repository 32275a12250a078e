"""Hard limits from the kernel, where systemd has delegated a cgroup to the daemon."""

import os
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Literal

_MOUNT = Path("/sys/fs/cgroup")
_LEAF = "daemon"
_claiming = threading.Lock()


def delegated(mount: Path = _MOUNT, membership: Path = Path("/proc/self/cgroup")) -> Path | None:
    """Only a service's own cgroup, marked as handed over. Being allowed to write, as root always is, is not enough."""
    with suppress(OSError):
        for line in membership.read_text().splitlines():
            if line.startswith("0::"):
                group = mount / line.removeprefix("0::/")
                group = group.parent if group.name == _LEAF else group
                ours = group.suffix == ".service" and _marked(group) and os.access(group, os.W_OK)
                if ours and {"memory", "pids"} <= set((group / "cgroup.controllers").read_text().split()):
                    return group
    return None


def _marked(group: Path) -> bool:
    for name in ("user.delegate", "trusted.delegate"):
        with suppress(OSError):
            return os.getxattr(group, name) == b"1"
    return False


def claim(group: Path) -> None:
    """A cgroup with limits on its children may hold no process itself, so ours move into a leaf."""
    (group / _LEAF).mkdir(exist_ok=True)
    for process in (group / "cgroup.procs").read_text().split():
        with suppress(ProcessLookupError):
            (group / _LEAF / "cgroup.procs").write_text(process)
    (group / "cgroup.subtree_control").write_text("+memory +pids")
    for left_over in group.glob("command-*"):
        with suppress(OSError):
            left_over.rmdir()


@cache
def _claimed() -> Path | None:
    with suppress(OSError):
        if group := delegated():
            claim(group)
            return group
    return None


class Group:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def confine(self, process: int, memory_bytes: int, processes: int) -> None:
        self.folder.mkdir()
        (self.folder / "memory.max").write_text(str(memory_bytes))
        (self.folder / "memory.oom.group").write_text("1")
        (self.folder / "pids.max").write_text(str(processes))
        with suppress(OSError):  # Absent where the kernel does not account for swap.
            (self.folder / "memory.swap.max").write_text("0")
        (self.folder / "cgroup.procs").write_text(str(process))

    def limit_hit(self) -> Literal["memory", "processes"] | None:
        if self._count("memory.events", "oom_kill"):
            return "memory"
        return "processes" if self._count("pids.events", "max") else None

    def _count(self, file: str, event: str) -> int:
        with suppress(OSError):
            return int(dict(line.split() for line in (self.folder / file).read_text().splitlines()).get(event, 0))
        return 0


@contextmanager
def command_group() -> Iterator[Group | None]:
    with _claiming:
        parent = _claimed()
    if parent is None:
        yield None
        return
    group = Group(parent / f"command-{secrets.token_hex(6)}")
    try:
        yield group
    finally:
        with suppress(OSError):
            group.folder.rmdir()
