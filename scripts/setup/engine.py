"""Getting llama-cpp-python into the environment: from our cache, from its makers, or by compiling it."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from scripts.setup import cuda_runtime, packages
from scripts.setup.backends import Build, cache_key
from scripts.setup.console import Command, SetupError, say
from scripts.setup.environment import Environment
from scripts.setup.machine import Machine, build_jobs

NAME = "llama-cpp-python"
_CHECK_SECONDS = 600
"""A driver may first have to compile every kernel for its card."""


def wheel_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "appliance", "wheels")


def is_cached(environment: Environment, machine: Machine, build: Build) -> bool:
    return any((wheel_cache() / cache_key(build, machine, environment.pinned(NAME))).glob("*.whl"))


def install(
    environment: Environment, machine: Machine, builds: Sequence[Build], wait: Callable[[], object] = lambda: None
) -> Build:
    """Install the first build that works here, and return it. `wait` returns once nothing else is installing."""
    for build in builds[:-1]:
        try:
            _install(environment, machine, build, wait)
            return build
        except SetupError as error:
            say(f"{error}; trying the next way")
    _install(environment, machine, builds[-1], wait)
    return builds[-1]


def _install(environment: Environment, machine: Machine, build: Build, wait: Callable[[], object]) -> None:
    version = environment.pinned(NAME)
    folder = wheel_cache() / cache_key(build, machine, version)
    if not any(folder.glob("*.whl")):
        make_wheel(environment, build, f"{NAME}=={version}", folder)
    wait()
    wheel = next(folder.glob("*.whl"))
    say(f"installing {build} of {NAME} {version}, kept in {folder}")
    environment.pip("--quiet", "--force-reinstall", "--no-deps", wheel)
    environment.pip("--quiet", NAME)
    if build.cuda:
        cuda_runtime.install(environment, build.cuda)
    prove(environment, build, folder)


def prove(environment: Environment, build: Build, folder: Path) -> None:
    """A build for a GPU can install, and still lack a library, find no device, or have no kernels for it."""
    log, program = folder / "check.log", Path(__file__).with_name("token_check.py")
    command: Command = [environment.python, "-I", program, "cpu" if build.backend == "cpu" else "gpu"]
    with log.open("wb") as record:
        try:
            # Without the variable, ggml starts a debugger when it aborts.
            variables = os.environ | {"GGML_NO_BACKTRACE": "1"}
            done = subprocess.run(command, stdout=record, stderr=record, env=variables, timeout=_CHECK_SECONDS)
        except subprocess.TimeoutExpired:
            raise SetupError(f"{build} computed no token in {_CHECK_SECONDS} s; see {log}") from None
    if done.returncode != 0:
        cause = log.read_text(errors="replace").strip().rpartition("\n")[2][:200] or f"exit status {done.returncode}"
        raise SetupError(f"{build} does not work here ({cause}); see {log}, and delete that folder to make it again")


def make_wheel(environment: Environment, build: Build, requirement: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    log = folder / "build.log"
    variables = dict(os.environ)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        if build.index:
            say(f"fetching {build} from {build.index}")
            how = ["download", "--only-binary=:all:", "--retries=1", "--index-url", build.index, "--dest", scratch]
        else:
            packages.ensure("compiler")
            say(f"compiling {build} of llama.cpp from 80 MB of source, once: 10 minutes on two cores, longer for a GPU")
            how = ["wheel", "--verbose", "--no-cache-dir", f"--no-binary={NAME}", "--wheel-dir", scratch]
            variables["CMAKE_ARGS"] = shlex.join(build.cmake)
            variables.setdefault("CMAKE_BUILD_PARALLEL_LEVEL", str(build_jobs()))
            if build.compiler:
                variables["PATH"] = os.pathsep.join([*os.get_exec_path(), os.path.dirname(build.compiler)])
        command: Command = [environment.python, "-I", "-m", "pip", *how, "--no-deps", requirement]
        if not _follow(command, variables, log):
            raise SetupError(f"{build} could not be {'fetched' if build.index else 'compiled'}; the reason is in {log}")
        for wheel in Path(scratch).glob("*.whl"):
            shutil.move(wheel, folder)


def percent_built(line: str) -> int | None:
    """From a line of ninja's or of make's."""
    if counted := re.match(r"\s*\[(\d+)/([1-9]\d+)\]", line):
        return 100 * int(counted[1]) // int(counted[2])
    counted = re.match(r"\s*\[ *(\d+)%\]", line)
    return int(counted[1]) if counted else None


def _follow(command: Command, variables: dict[str, str], log: Path) -> bool:
    started, told = time.monotonic(), 0
    with (
        log.open("w", encoding="utf-8", buffering=1) as record,
        subprocess.Popen(
            command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
        ) as process,
    ):
        for line in process.stdout or ():
            record.write(line)
            if (percent := percent_built(line)) is not None and percent >= told + 10:
                told = percent
                minutes, seconds = divmod(int(time.monotonic() - started), 60)
                say(f"compiled {percent}% of the files in {minutes}:{seconds:02}")
    return process.returncode == 0
