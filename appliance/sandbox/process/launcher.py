"""Runs one command in bubblewrap, and returns only when everything that it started is gone.

This blocks, and must stay on one thread throughout: `--die-with-parent` follows the thread that spawned it.
"""

import errno
import fcntl
import json
import os
import re
import selectors
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Protocol

from appliance.core.errors import SandboxError, TooLargeError, UsageError
from appliance.core.stage import Command, Limit, Outcome
from appliance.sandbox.mounts import arguments
from appliance.sandbox.mounts.defaults import profile
from appliance.sandbox.mounts.host import find_program
from appliance.sandbox.process import cgroup, seccomp
from appliance.sandbox.process.watchdog import INTERVAL, Limits, Watchdog

_KILLED = 128 + signal.SIGKILL
_ANNOUNCE = 'printf "\\0" >&{} && exec "$@"'
"""--die-with-parent misses a daemon that dies while the sandbox is being built. This write then fails instead."""
_PROCESS_SLACK = 8
"""The kernel's limit sits just above the watchdog's, which can then see it passed and say so."""


class SetupError(SandboxError):
    """The sandbox could not be built, so the command never started."""


class MissingToolError(SetupError):
    """A program from util-linux is not installed."""


class Cancel(Protocol):
    def is_set(self) -> bool: ...


def find_bubblewrap() -> str | None:
    return shutil.which("bwrap", path=str(Path(sys.prefix, "bin"))) or shutil.which("bwrap")


def launch(
    layout: arguments.Layout,
    command: Command,
    limits: Limits,
    cancel: Cancel,
    on_output: Callable[[bytes], None] | None = None,
) -> Outcome:
    """`on_output` is first called when the command has begun."""
    with ExitStack() as stack:
        group = stack.enter_context(cgroup.command_group()) if limits.cgroup else None
        running = _Running(stack, limits, group, on_output)
        running.start(layout, command)
        try:
            limit = running.watch(cancel)
        finally:
            running.stop()
        return running.outcome(limit or (group and group.limit_hit()) or None, cancel.is_set())


def system_tool(name: str) -> str:
    if found := find_program(name):
        return found
    raise MissingToolError(f"{name} is not installed (it is part of util-linux)")


def _guard_devices() -> list[str]:
    """Root owns /dev/null, and needs no capability to chmod it. bubblewrap cannot mount a device read-only itself."""
    if os.geteuid() != 0 or os.stat("/dev/null").st_uid != 0:
        return []
    script = f'{system_tool("mount")} -n -o remount,bind,ro /dev && exec env -i "$@"'
    return [system_tool("unshare"), "--map-root-user", "--mount", "/bin/sh", "-c", script, "sh"]


def _bounded(argv: Sequence[str], limits: Limits, announce_on: int) -> list[str]:
    try:
        if not argv or any(b"\0" in os.fsencode(word) for word in argv):
            raise UsageError("a command cannot be empty or hold a NUL character")
    except UnicodeEncodeError:
        raise UsageError("the command is not valid Unicode") from None
    bounds = [f"--nproc={limits.processes + _PROCESS_SLACK}", f"--fsize={limits.file_bytes + 1}", "--core=0"]
    return ["/bin/sh", "-c", _ANNOUNCE.format(announce_on), "sh", system_tool("prlimit"), *bounds, "--", *argv]


class _Running:
    def __init__(
        self, stack: ExitStack, limits: Limits, group: cgroup.Group | None, on_output: Callable[[bytes], None] | None
    ) -> None:
        self._on_output, self._handed_on = on_output, 0
        self._stack, self._limits, self._group = stack, limits, group
        self._selector = stack.enter_context(selectors.DefaultSelector())
        self._stdout, self._stderr, self._status = bytearray(), bytearray(), bytearray()
        self._init: int | None = None
        self._watchdog: Watchdog | None = None

    def start(self, layout: arguments.Layout, command: Command) -> None:
        if (bubblewrap := find_bubblewrap()) is None:
            raise SetupError("bubblewrap is not installed")
        argv = _bounded(command.argv, self._limits, 2 if command.attached else 1)
        with ExitStack() as theirs:
            handed: list[int] = []

            def hand_over(content: bytes) -> int:
                handed.append(_sealed(theirs, content))
                return handed[-1]

            gate, self._gate = os.pipe()
            theirs.callback(os.close, gate)
            self._stack.callback(os.close, self._gate)
            status, stdout = self._pipe(theirs, self._status), self._pipe(theirs, self._stdout)
            user = os.geteuid(), os.getegid()
            words = arguments.options(profile(), layout, user, self._limits.memory_bytes, hand_over)
            words += ["--seccomp", str(hand_over(seccomp.program()))]
            words += ["--json-status-fd", str(status), "--block-fd", str(gate)]
            options = hand_over(b"".join(os.fsencode(word) + b"\0" for word in words))
            try:
                self._process = subprocess.Popen(
                    [*layout.network, *_guard_devices(), bubblewrap, "--args", str(options), "--", *argv],
                    stdin=None if command.attached else _sealed(theirs, command.stdin),
                    stdout=None if command.attached else stdout,
                    stderr=stdout if command.merge_output else self._pipe(theirs, self._stderr),
                    pass_fds=[*handed, status, gate],
                    cwd="/",
                    env={},  # --clearenv alone would leave ours readable in /proc/1/environ.
                    start_new_session=True,
                )
            except OSError as error:
                if error.errno == errno.E2BIG:
                    raise TooLargeError("the command is longer than the limit of 128 KB") from None
                raise SetupError(f"cannot start {bubblewrap}: {error.strerror}") from None

    def watch(self, cancel: Cancel) -> Limit | None:
        now = time.monotonic()
        deadline, next_look = now + self._limits.seconds, now + INTERVAL
        # bubblewrap holds the status pipe until the command ends; a background job may hold the others for longer.
        while self._is_open(self._status) and not cancel.is_set():
            self._read(INTERVAL)
            if self._watchdog is None and b"\n" in self._status:
                self._release(json.loads(self._status.partition(b"\n")[0])["child-pid"])
            if self._over_output():
                return "output"
            if (now := time.monotonic()) > deadline:
                return "time"
            if self._watchdog and now >= next_look:
                if limit := (self._group and self._group.limit_hit()) or self._watchdog.limit_hit():
                    return limit
                next_look = time.monotonic() + INTERVAL
        return None

    def stop(self) -> None:
        """Killing the first process of a PID namespace ends the rest, and it is the last to go."""
        if self._init is None:
            # Its child does not yet die with it, but is still in its process group.
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        else:
            with suppress(ProcessLookupError):
                signal.pidfd_send_signal(self._init, signal.SIGKILL)
            with selectors.DefaultSelector() as ended:
                ended.register(self._init, selectors.EVENT_READ)
                ended.select()
        self._process.wait()
        while not self._over_output() and self._read(0):
            pass

    def outcome(self, limit: Limit | None, cancelled: bool) -> Outcome:
        reported = re.search(rb'"exit-code": *(\d+)', self._status)
        if b"\0" not in self._stdout and limit is None and not cancelled:
            said = (self._stderr or self._stdout).decode(errors="replace").strip()
            raise SetupError(said.splitlines()[-1] if said else "bubblewrap ended without a word")
        if limit is None and self._over_output():
            limit = "output"
        stdout = bytes(self._stdout.replace(b"\0", b"", 1)[: self._limits.output_bytes])
        stderr = bytes(self._stderr[: self._limits.output_bytes - len(stdout)])
        return Outcome(int(reported[1]) if reported else _KILLED, stdout, stderr, limit, seconds=self._limits.seconds)

    def _release(self, init: int) -> None:
        """Put the limits in place while the sandbox waits at its gate, then let it go."""
        self._watchdog = Watchdog(init, self._limits)
        with suppress(ProcessLookupError, BrokenPipeError):
            self._init = os.pidfd_open(init)
            self._stack.callback(os.close, self._init)
            with suppress(OSError):  # If the box runs out of memory, the command should go before the model does.
                Path(f"/proc/{init}/oom_score_adj").write_text("1000")
            if self._group:
                self._group.confine(init, self._limits.memory_bytes, self._limits.processes + 1)
            os.write(self._gate, b"go")

    def _pipe(self, theirs: ExitStack, buffer: bytearray) -> int:
        reading, writing = os.pipe()
        theirs.callback(os.close, writing)
        self._stack.callback(os.close, reading)
        self._selector.register(reading, selectors.EVENT_READ, buffer)
        return writing

    def _is_open(self, buffer: bytearray) -> bool:
        return any(key.data is buffer for key in self._selector.get_map().values())

    def _read(self, timeout: float) -> bool:
        ready = self._selector.select(timeout)
        for key, _ in ready:
            if chunk := os.read(key.fd, 2**16):
                key.data.extend(chunk)
            else:
                self._selector.unregister(key.fd)
        if self._on_output and self._handed_on < len(self._stdout) and (start := self._stdout.find(b"\0") + 1):
            self._on_output(bytes(self._stdout[max(self._handed_on, start) : self._limits.output_bytes + 1]))
            self._handed_on = len(self._stdout)
        return bool(ready)

    def _over_output(self) -> bool:
        return len(self._stdout) + len(self._stderr) > self._limits.output_bytes + len(b"\0")


def _sealed(stack: ExitStack, content: bytes) -> int:
    """A file in memory that holds this, and can never be made to hold more."""
    descriptor = os.memfd_create("sandbox", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
    stack.callback(os.close, descriptor)
    with open(descriptor, "wb", closefd=False) as file:
        file.write(content)
    os.lseek(descriptor, 0, os.SEEK_SET)
    fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, fcntl.F_SEAL_WRITE | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SEAL)
    return descriptor
