"""The shipped data files that say what a sandbox holds, and what is guarded."""

import tomllib
from functools import cache
from typing import Any

from appliance.core.io.package_data import SANDBOX
from appliance.core.value import Value


class Profile(Value):
    version: int
    flags: tuple[str, ...]
    system: tuple[str, ...]
    settings: tuple[str, ...]
    path: tuple[str, ...]
    python_folders: tuple[str, ...]
    environment: dict[str, str]
    files: dict[str, str]


class Protected(Value):
    version: int
    anywhere: tuple[str, ...]
    host: tuple[str, ...]
    checkout: tuple[str, ...]
    run_by_tools: tuple[str, ...]
    instructions: tuple[str, ...]
    beside: dict[str, tuple[str, ...]]


class Syscalls(Value):
    version: int
    denied: tuple[str, ...]
    absent: tuple[str, ...]
    socket_families: tuple[int, ...]
    ioctls: tuple[int, ...]
    clone_flags: tuple[int, ...]


class Checks(Value):
    version: int
    readers: tuple[str, ...]
    wrappers: tuple[str, ...]
    shells: tuple[str, ...]
    interpreters: tuple[str, ...]
    sources: tuple[str, ...]
    scripts: tuple[str, ...]
    runners: tuple[str, ...]
    makefiles: tuple[str, ...]
    tests: tuple[str, ...]
    expectations: tuple[str, ...]


def _read(name: str) -> dict[str, Any]:
    return tomllib.loads((SANDBOX / name).read_text(encoding="utf-8"))


@cache
def profile() -> Profile:
    return Profile(**_read("profile.toml"))


@cache
def protected() -> Protected:
    return Protected(**_read("protected.toml"))


@cache
def syscalls() -> Syscalls:
    return Syscalls(**_read("seccomp.toml"))


@cache
def checks() -> Checks:
    return Checks(**_read("checks.toml"))
