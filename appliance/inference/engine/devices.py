"""The GPUs that this build of llama.cpp can drive."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from appliance.core.errors import ModelError
from appliance.inference.engine.native_log import LIBRARY

_GPU, _INTEGRATED_GPU = 1, 2
_DRIVERS = {"an NVIDIA": Path("/dev/nvidiactl"), "an AMD": Path("/dev/kfd")}


def _bound(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.CFUNCTYPE(result, *arguments)((f"ggml_backend_{name}", LIBRARY))


_count = _bound("dev_count", ctypes.c_size_t)
_device_at = _bound("dev_get", ctypes.c_void_p, ctypes.c_size_t)
_kind = _bound("dev_type", ctypes.c_int, ctypes.c_void_p)
_name = _bound("dev_name", ctypes.c_char_p, ctypes.c_void_p)
_description = _bound("dev_description", ctypes.c_char_p, ctypes.c_void_p)
_memory = _bound("dev_memory", None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)
_is_host = _bound("buft_is_host", ctypes.c_bool, ctypes.c_void_p)
_device_of = _bound("buft_get_device", ctypes.c_void_p, ctypes.c_void_p)
cpu_buffer_type = _bound("cpu_buffer_type", ctypes.c_void_p)


@dataclass(frozen=True)
class Gpu:
    name: str
    free_bytes: int
    total_bytes: int = 0
    integrated: bool = False
    handle: int = 0
    """llama.cpp's pointer to the device."""
    description: str = ""


def find_gpus(wanted: Sequence[str] | None = None) -> list[Gpu]:
    """The wanted ones in that order, or else all: the integrated ones only when there is no other.

    Asking a card for its memory opens it, which takes a few hundred megabytes of it. So only these are asked.
    """
    every = [_device_at(index) for index in range(_count())]
    by_name = {_name(device).decode(): device for device in every if _kind(device) in (_GPU, _INTEGRATED_GPU)}
    if wanted is None:
        wanted = [name for name, device in by_name.items() if _kind(device) == _GPU] or list(by_name)
    known = {name.lower(): name for name in by_name}
    gpus = []
    for given in wanted:
        if given.lower() not in known:
            raise ModelError(f"`devices` names {given!r}, but llama.cpp finds {', '.join(by_name) or 'no GPU'}")
        name = known[given.lower()]
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        _memory(by_name[name], ctypes.byref(free), ctypes.byref(total))
        integrated, description = _kind(by_name[name]) == _INTEGRATED_GPU, _description(by_name[name])
        gpus.append(Gpu(name, free.value, total.value, integrated, by_name[name], description.decode(errors="replace")))
    return gpus


def holder_of(buffer_type: int) -> int | None:
    """The handle of the device whose memory such a buffer takes. None is the box's own memory."""
    return None if _is_host(buffer_type) else _device_of(buffer_type)


def idle_gpu(gpus: Sequence[Gpu]) -> str | None:
    """Why a model that was free to use a GPU runs on the CPU, if the box has one."""
    if gpus:
        return f"{gpus[0].name} is idle: no layer fits in its {gpus[0].free_bytes // 2**20} MB of free memory"
    for maker, driver in _DRIVERS.items():
        if driver.exists():
            return f"{maker} GPU is idle: llama-cpp-python was built without it, or cannot open {driver}"
    return None
