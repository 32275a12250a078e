"""Measures a running command from outside. Resource limits bound one process or one file; this bounds their sum."""

import os
import re
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, chain
from pathlib import Path
from typing import Literal

from appliance.core.errors import SandboxError
from appliance.sandbox.mounts.arguments import SCRATCH
from appliance.sandbox.staging.nodes import BLOCK

INTERVAL = 0.02
_DISK_SLICE = 0.005
"""A large layer is measured a little at each look, so that memory and processes are never left unwatched."""


@dataclass(frozen=True)
class Limits:
    seconds: float
    output_bytes: int
    memory_bytes: int
    processes: int
    file_bytes: int
    layer: Path | None = None
    layer_bytes: int = 0
    """The most that `layer` may hold."""
    tmp: Path | None = None
    tmp_bytes: int = 0
    cgroup: bool = True
    """Only the daemon itself may arrange its cgroup."""


class Watchdog:
    def __init__(self, init: int, limits: Limits) -> None:
        self._root = f"/proc/{init}/root"
        self._limits = limits
        self._host_proc = os.stat("/proc").st_dev
        self._layer, self._tmp = _Meter(limits.layer_bytes), _Meter(limits.tmp_bytes)
        self._blind = 0

    def limit_hit(self) -> Literal["memory", "processes", "staged", "tmp"] | None:
        try:
            # Until bubblewrap has changed root, this is still the host's /proc.
            if os.stat(f"{self._root}/proc").st_dev == self._host_proc:
                return None
            names = os.listdir(f"{self._root}/proc")
        except (FileNotFoundError, ProcessLookupError):
            return None
        except PermissionError:
            # That is also how a process that has just ended looks. If it lasts, no limit can be held.
            self._blind += 1
            if self._blind * INTERVAL > 1:
                raise SandboxError("the command was stopped, because its processes cannot be watched") from None
            return None
        processes = [f"{self._root}/proc/{name}" for name in names if name.isdigit() and name != "1"]
        if len(processes) > self._limits.processes:
            return "processes"
        statuses = [_numbers(f"{process}/status") for process in processes]
        if sum(status.get("Threads", 0) for status in statuses) > self._limits.processes:
            return "processes"
        if self._over_memory(processes, statuses):
            return "memory"
        layer, tmp = self._limits.layer, self._limits.tmp
        if layer and self._layer.is_over(chain(_sizes_in(layer), self._deleted_but_open(processes))):
            return "staged"
        unnamed = () if layer else self._deleted_but_open(processes)
        return "tmp" if tmp and self._tmp.is_over(chain(_sizes_in(tmp), unnamed)) else None

    def _over_memory(self, processes: list[str], statuses: list[dict[str, int]]) -> bool:
        room = (self._limits.memory_bytes - self._scratch_bytes()) // 1024
        resident = [sum(status.get(key, 0) for key in ("RssAnon", "RssShmem", "VmSwap")) for status in statuses]
        if sum(resident) <= room:
            return False
        # Forked processes share pages. Counting each page once is slow, so it is done only when it matters.
        total = 0
        for process, rough in zip(processes, resident, strict=True):
            exact = _numbers(f"{process}/smaps_rollup")
            if "Pss_Anon" in exact:
                total += exact["Pss_Anon"] + exact["Pss_Shmem"] + exact["SwapPss"]
            elif os.path.exists(process):
                total += rough
        return total > room

    def _scratch_bytes(self) -> int:
        total = 0
        for folder in SCRATCH:
            with suppress(OSError):
                usage = os.statvfs(self._root + folder)
                # A workspace may be mounted at one of these paths, and then this is the disk.
                if usage.f_blocks * usage.f_frsize == self._limits.memory_bytes:
                    total += (usage.f_blocks - usage.f_bfree) * usage.f_frsize + (usage.f_files - usage.f_ffree) * 1024
        return total

    def _deleted_but_open(self, processes: list[str]) -> Iterator[int]:
        counted, in_memory = set(), set()
        for folder in set(SCRATCH) - ({"/tmp"} if self._limits.tmp else set()):
            with suppress(OSError):
                in_memory.add(os.stat(self._root + folder).st_dev)
        for process in processes:
            with suppress(OSError):
                for descriptor in os.listdir(f"{process}/fd"):
                    status = os.stat(f"{process}/fd/{descriptor}")
                    new = status.st_nlink == 0 and status.st_dev not in in_memory and status.st_ino not in counted
                    counted.add(status.st_ino)
                    yield status.st_blocks * 512 if new else 0


class _Meter:
    """Adds up sizes a slice at a time, and then begins again."""

    def __init__(self, most: int) -> None:
        self._most, self._total = most, 0
        self._sizes: Iterator[int] = iter(())

    def is_over(self, afresh: Iterator[int]) -> bool:
        deadline = time.monotonic() + _DISK_SLICE
        for size in self._sizes:
            self._total += size
            if self._total > self._most:
                return True
            if time.monotonic() > deadline:
                return False
        self._sizes, self._total = afresh, 0
        return False


def holds_more(folder: Path, most: int) -> bool:
    return any(total > most for total in accumulate(_sizes_in(folder)))


def _sizes_in(top: Path) -> Iterator[int]:
    counted = set()
    pending = [str(top)]
    while pending:
        folder = pending.pop()
        try:
            names = os.listdir(folder)
        except OSError:
            continue
        for name in names:
            with suppress(OSError):
                status = os.lstat(f"{folder}/{name}")
                if stat.S_ISDIR(status.st_mode):
                    pending.append(f"{folder}/{name}")
                    if status.st_mode & 0o500 != 0o500 and os.geteuid() != 0:
                        _open_up(f"{folder}/{name}")
                # A file that is renamed during the walk must not count twice.
                if status.st_ino not in counted:
                    counted.add(status.st_ino)
                    # Space can be reserved past a file's end, and file systems do some of that by themselves.
                    yield max(status.st_size, status.st_blocks * 512 // 2, BLOCK)


def _open_up(folder: str) -> None:
    """A folder that cannot be listed could hide any amount. The command is running, so trust no link on the way."""
    descriptor = os.open(folder, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        pinned = f"/proc/self/fd/{descriptor}"
        if os.readlink(pinned) == folder:
            os.chmod(pinned, stat.S_IMODE(os.fstat(descriptor).st_mode) | 0o500)
    finally:
        os.close(descriptor)


def _numbers(file: str) -> dict[str, int]:
    try:
        with open(file, "rb") as lines:
            return {key.decode(): int(value) for key, value in re.findall(rb"(?m)^(\w+):\s+(\d+)", lines.read())}
    except OSError:
        return {}
