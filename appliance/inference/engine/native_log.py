"""llama.cpp's warnings and errors go to standard error, and so to the daemon's log. The rest of its talk is dropped."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager

import llama_cpp

LIBRARY = llama_cpp.llama_cpp._lib
"""libllama, through which ggml's functions are found too. `llama_cpp._ggml` would load a second copy of ggml."""
_WARNING, _ERROR, _CONTINUED = 3, 4, 5


class _Log:
    least_level = _WARNING
    level = 0
    first_error: str | None = None


_log = _Log()


@llama_cpp.llama_log_callback  # type: ignore[untyped-decorator]
def callback(level: int, text: bytes, _: ctypes.c_void_p) -> None:
    if level != _CONTINUED:
        _log.level = level
    _note_error(level, text)
    if _log.level >= _log.least_level:
        # Unbuffered, since an error is often followed at once by an abort.
        os.write(2, text)


@llama_cpp.llama_log_callback  # type: ignore[untyped-decorator]
def _unprinted(level: int, text: bytes, _: ctypes.c_void_p) -> None:
    _note_error(level, text)


def _note_error(level: int, text: bytes) -> None:
    if level == _ERROR and _log.first_error is None:
        _log.first_error = " ".join(text.decode(errors="replace").split())


def start() -> None:
    llama_cpp.llama_log_set(callback, ctypes.c_void_p())
    llama_cpp.llama_backend_init()


def loaded() -> None:
    """From now on print only what ggml says, which is where a GPU's errors come from.

    llama.cpp itself calls a full cache an error, though making room is routine. Its real failures are raised.
    """
    llama_cpp.llama_log_set(_unprinted, ctypes.c_void_p())
    LIBRARY.ggml_log_set(callback, ctypes.c_void_p())


def take_error() -> str:
    """The first error since the last call, which is the one that names the cause."""
    error, _log.first_error = _log.first_error, None
    return error or "llama.cpp gave no reason"


@contextmanager
def errors_only() -> Iterator[None]:
    """For measuring, which would repeat every warning of the real load."""
    _log.least_level = _ERROR
    try:
        yield
    finally:
        _log.least_level = _WARNING
