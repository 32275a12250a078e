"""llama.cpp's own account of a context's memory.

It is offered only to C++, as a `std::map`, so this reads that map as libstdc++ lays it out. Every Linux build of
llama-cpp-python uses libstdc++, its version is pinned, and the tests compare these figures with sizes that they know.
"""

import ctypes
from collections.abc import Iterator
from dataclasses import dataclass

import llama_cpp

from appliance.inference.engine.devices import holder_of
from appliance.inference.engine.native_log import LIBRARY


class CppMap(ctypes.Structure):
    _fields_ = (
        ("comparison", ctypes.c_size_t),
        ("colour", ctypes.c_int),
        ("root", ctypes.c_void_p),
        ("first", ctypes.c_void_p),
        ("last", ctypes.c_void_p),
        ("count", ctypes.c_size_t),
    )


class _Node(ctypes.Structure):
    """The key and the value follow it in memory."""

    _fields_ = (
        ("colour", ctypes.c_int),
        ("parent", ctypes.c_void_p),
        ("left", ctypes.c_void_p),
        ("right", ctypes.c_void_p),
    )


@dataclass(frozen=True)
class Use:
    """Bytes of one kind of buffer."""

    device: int | None
    weights: int
    cache: int
    working: int


_breakdown = ctypes.CFUNCTYPE(CppMap, ctypes.c_void_p)(("_Z26llama_get_memory_breakdownPK13llama_context", LIBRARY))


def memory_use(context: llama_cpp.llama_context_p) -> list[Use]:
    rows = entries(_breakdown(context), width=4)
    return [Use(holder_of(buffer_type), *sizes) for buffer_type, *sizes in rows]


def entries(table: CppMap, width: int) -> Iterator[list[int]]:
    """Each key with its value, as `width` machine words. The few nodes are never freed."""
    waiting = [table.root] if table.count else []
    while waiting:
        node = _Node.from_address(address := waiting.pop())
        yield list((ctypes.c_size_t * width).from_address(address + ctypes.sizeof(_Node)))
        waiting += [child for child in (node.left, node.right) if child]
