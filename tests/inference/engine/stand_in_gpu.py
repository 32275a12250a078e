"""A device that llama.cpp takes for a GPU: ggml's CPU back end under another name, with buffers of its own.

llama.cpp places, measures and copies tensors for it just as for a card, so its reports prove a placement. It shows
nothing of a card's speed or rounding. The slots are those of the structures in ggml's `ggml-backend-impl.h`.
"""

import ctypes
import os
from ctypes import c_bool, c_int, c_size_t, c_void_p

from appliance.inference.engine.native_log import LIBRARY

_MAPS_FILES = 52
"""Where `caps.mmap_support` lies in a device's properties. Cards with memory of their own have it."""
_DEVICE_SLOTS = ["name", "description", "memory", "type", "props", "init", "buffer_type", "host_buffer_type"]
_DEVICE_SLOTS += ["from_host", "supports_op", "supports_buffer_type", "offload_op", *[""] * 5]
_BUFFER_TYPE_SLOTS = ["name", "allocate", "", "", "", "", "", "is_host", "device", ""]
_DEVICE_OF_BACKEND = 17
_GPU = 1
_cards = {}


def _call(name, result, *arguments):
    function = ctypes.CFUNCTYPE(result, *[c_void_p] * len(arguments))((f"ggml_backend_{name}", LIBRARY))
    return function(*arguments)


class _Copy:
    """One of ggml's tables of functions, with some replaced."""

    def __init__(self, original, slots):
        self.slots, self.kept = slots, []
        self.words = (c_void_p * len(slots)).from_buffer_copy(ctypes.string_at(original, 8 * len(slots)))
        self.address = ctypes.addressof(self.words)

    def replace(self, slot, result, arguments, function):
        self.kept.append(ctypes.CFUNCTYPE(result, *arguments)(function))
        self.words[self.slots.index(slot)] = ctypes.cast(self.kept[-1], c_void_p)


class Card:
    """Making one registers it for the life of the process, so it says that it is no GPU until it has `free` bytes."""

    def __init__(self, name):
        self.free = None
        self.aborts_beyond = None
        """Bytes. Allocating more than this in all ends the process, as CUDA does when its pool cannot grow."""
        self.allocated = self.times_opened = 0
        self._name = ctypes.create_string_buffer(name.encode())
        cpu = _call("dev_by_type", c_void_p, 0)
        self._cpu_buffers = _call("cpu_buffer_type", c_void_p)
        self._device = device = _Copy(cpu, _DEVICE_SLOTS)
        self._buffers = buffers = _Copy(self._cpu_buffers, _BUFFER_TYPE_SLOTS)
        self._allocate = ctypes.CFUNCTYPE(c_void_p, c_void_p, c_size_t)(buffers.words[1])
        for table in (device, buffers):
            table.replace("name", c_void_p, [c_void_p], lambda _: ctypes.addressof(self._name))
        buffers.replace("is_host", c_bool, [c_void_p], lambda _: False)
        buffers.replace("allocate", c_void_p, [c_void_p, c_size_t], self._counted)
        buffers.words[_BUFFER_TYPE_SLOTS.index("device")] = device.address
        device.replace("type", c_int, [c_void_p], lambda _: 0 if self.free is None else _GPU)
        device.replace("memory", None, [c_void_p] * 3, self._memory)
        device.replace("props", None, [c_void_p] * 2, self._properties)
        device.replace("init", c_void_p, [c_void_p] * 2, self._backend)
        device.replace("buffer_type", c_void_p, [c_void_p], lambda _: buffers.address)
        device.replace("supports_buffer_type", c_bool, [c_void_p] * 2, lambda _, kind: kind == buffers.address)
        _call("device_register", None, device.address)

    def _memory(self, _, free, total):
        self.times_opened += 1
        c_size_t.from_address(free).value = c_size_t.from_address(total).value = self.free or 0

    def _properties(self, _, properties):
        (c_void_p * 2).from_address(properties)[:] = [ctypes.addressof(self._name)] * 2
        c_bool.from_address(properties + _MAPS_FILES).value = True

    def _backend(self, *_):
        self.times_opened += 1
        backend = _call("cpu_init", c_void_p)
        c_void_p.from_address(backend + 8 * _DEVICE_OF_BACKEND).value = self._device.address
        return backend

    def _counted(self, kind, size):
        self.allocated += size
        if self.aborts_beyond is not None and self.allocated > self.aborts_beyond:
            os.write(2, b"CUDA error: out of memory\n")
            os.abort()
        return self._allocate(kind, size)


def card(name, free):
    if name not in _cards:
        _cards[name] = Card(name)
    found = _cards[name]
    found.free, found.allocated, found.times_opened = free, 0, 0
    return found


def remove_all():
    for each in _cards.values():
        each.free = None
