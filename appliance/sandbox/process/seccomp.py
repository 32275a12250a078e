"""Compiles the shipped list of system calls into a filter, with the system's libseccomp."""

import ctypes
import errno
import os
from functools import cache

from appliance.core.errors import SandboxError
from appliance.sandbox.mounts.defaults import syscalls

_ALLOW = 0x7FFF0000
_FAIL_WITH = 0x00050000
_EQUAL, _GREATER, _MASKED_EQUAL = 4, 6, 7


class SeccompError(SandboxError):
    """libseccomp is missing, or cannot compile the filter."""


class _Comparison(ctypes.Structure):
    _fields_ = (("argument", ctypes.c_uint), ("how", ctypes.c_int), ("a", ctypes.c_uint64), ("b", ctypes.c_uint64))


def _rules() -> list[tuple[str, int, _Comparison | None]]:
    listed = syscalls()
    last_family = max(listed.socket_families)
    other_families = set(range(last_family)) - set(listed.socket_families)
    rules: list[tuple[str, int, _Comparison | None]] = [(name, errno.EPERM, None) for name in listed.denied]
    rules += [(name, errno.ENOSYS, None) for name in listed.absent]
    for name in ("socket", "socketpair"):
        rules += [(name, errno.EAFNOSUPPORT, _Comparison(0, _EQUAL, family)) for family in other_families]
        rules.append((name, errno.EAFNOSUPPORT, _Comparison(0, _GREATER, last_family)))
    # The kernel reads only the low half of a request, so the high half must not hide it.
    rules += [("ioctl", errno.EPERM, _Comparison(1, _MASKED_EQUAL, 0xFFFFFFFF, request)) for request in listed.ioctls]
    rules += [("clone", errno.EPERM, _Comparison(0, _MASKED_EQUAL, flag, flag)) for flag in listed.clone_flags]
    return rules


@cache
def program() -> bytes:
    try:
        library = ctypes.CDLL("libseccomp.so.2")
    except OSError:
        raise SeccompError("libseccomp is not installed") from None
    library.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.seccomp_init(ctypes.c_uint32(_ALLOW)))
    try:
        for name, error, comparison in _rules():
            number = library.seccomp_syscall_resolve_name(name.encode())
            count, comparisons = (1, ctypes.byref(comparison)) if comparison else (0, None)
            if number == -1 or library.seccomp_rule_add_array(context, _FAIL_WITH | error, number, count, comparisons):
                raise SeccompError(f"libseccomp is too old to filter {name}")
        with open(os.memfd_create("seccomp"), "w+b") as file:
            if library.seccomp_export_bpf(context, file.fileno()):
                raise SeccompError("libseccomp could not compile the filter")
            file.seek(0)
            return file.read()
    finally:
        library.seccomp_release(context)
