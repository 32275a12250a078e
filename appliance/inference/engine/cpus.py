"""How many CPU threads are worth starting. Imports no native code."""

import math
import os
from collections.abc import Collection
from pathlib import Path

_DEVICES = Path("/sys/devices")


def default_threads() -> int:
    threads = fast_cores(os.sched_getaffinity(0), _DEVICES)
    # In a container with a CPU quota, threads beyond it only make the others wait at each barrier.
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(threads, math.ceil(int(quota) / int(period)))
    except (OSError, ValueError):
        return threads


def fast_cores(allowed: Collection[int], devices: Path) -> int:
    """The physical cores among these CPUs, without efficiency cores: every thread waits for the slowest."""
    folders = {cpu: devices / "system" / "cpu" / f"cpu{cpu}" for cpu in allowed}
    # Intel lists its efficiency cores. Arm gives each core a capacity, and a little core has under half the most.
    slow = _cpu_list(_read(devices / "cpu_atom" / "cpus"))
    capacities = {cpu: int(_read(folder / "cpu_capacity") or 0) for cpu, folder in folders.items()}
    slow |= {cpu for cpu, capacity in capacities.items() if capacity < max(capacities.values()) / 2}
    fast = set(allowed) - slow or set(allowed)
    return len({_read(folders[cpu] / "topology" / "thread_siblings_list") or str(cpu) for cpu in fast})


def _cpu_list(text: str) -> set[int]:
    """From the kernel's notation, such as `0-3,8`."""
    cpus: set[int] = set()
    for part in filter(None, text.split(",")):
        first, _, last = part.partition("-")
        cpus.update(range(int(first), int(last or first) + 1))
    return cpus


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
