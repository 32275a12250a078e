"""Which processors there are, and how much of a model to give a GPU."""

import ctypes
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil
from llama_cpp._ggml import libggml

from appliance.inference.engine.header import Header

_GPU, _INTEGRATED_GPU = 1, 2
_COMPUTE_BYTES = 768 * 2**20
"""Left free on each GPU, for the compute buffers and the driver."""
_DRIVERS = {"an NVIDIA": Path("/dev/nvidiactl"), "an AMD": Path("/dev/kfd")}


@dataclass(frozen=True)
class Gpu:
    name: str
    free_bytes: int
    total_bytes: int = 0
    integrated: bool = False


def default_threads() -> int:
    """One for each physical core that this process may use."""
    threads = min(psutil.cpu_count(logical=False) or math.inf, len(os.sched_getaffinity(0)))
    # In a container with a CPU quota, threads beyond it only make the others wait at each barrier.
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return int(min(threads, math.ceil(int(quota) / int(period))))
    except (OSError, ValueError):
        return int(threads)


def find_gpus() -> list[Gpu]:
    """Those that this build of llama.cpp will use: the integrated ones only when there is no other."""
    libggml.ggml_backend_dev_count.restype = ctypes.c_size_t
    libggml.ggml_backend_dev_get.restype = ctypes.c_void_p
    libggml.ggml_backend_dev_name.restype = ctypes.c_char_p
    found: dict[int, list[Gpu]] = {_GPU: [], _INTEGRATED_GPU: []}
    for index in range(libggml.ggml_backend_dev_count()):
        device = ctypes.c_void_p(libggml.ggml_backend_dev_get(ctypes.c_size_t(index)))
        if (kind := libggml.ggml_backend_dev_type(device)) in found:
            free, total = ctypes.c_size_t(), ctypes.c_size_t()
            libggml.ggml_backend_dev_memory(device, ctypes.byref(free), ctypes.byref(total))
            name = libggml.ggml_backend_dev_name(device).decode()
            found[kind].append(Gpu(name, free.value, total.value, kind == _INTEGRATED_GPU))
    return found[_GPU] or found[_INTEGRATED_GPU]


def layers_to_try(header: Header, context: int, gpus: Sequence[Gpu]) -> list[int]:
    """From as many as should fit, in ever longer steps, down to none. The output counts as a layer."""
    total = header.layers + 1
    free = sum(max(gpu.free_bytes - _COMPUTE_BYTES, 0) for gpu in gpus)
    layers = min(total, free * total // (header.size + header.cache_bytes(context)))
    tries, step = [], max(total // 16, 1)
    while layers > 0:
        tries.append(layers)
        layers, step = layers - step, step * 2
    return [*tries, 0]


def idle_gpu(gpus: Sequence[Gpu]) -> str | None:
    """Why a model that was free to use a GPU runs on the CPU, if the box has one."""
    if gpus:
        return f"{gpus[0].name} is idle: no layer fits in its {gpus[0].free_bytes // 2**20} MB of free memory"
    for maker, driver in _DRIVERS.items():
        if driver.exists():
            return f"{maker} GPU is idle: llama-cpp-python was built without it, or cannot open {driver}"
    return None
