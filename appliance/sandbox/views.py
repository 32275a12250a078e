"""Runs commands on a view of the stage: read-only, writable, or writable and thrown away."""

import errno
import os
import secrets
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from appliance.changes import fs
from appliance.changes.edits import inside
from appliance.changes.ledger import Ledger
from appliance.core.config.sandbox import SandboxConfig
from appliance.core.errors import SandboxError, StorageError
from appliance.core.stage import Command, Outcome
from appliance.sandbox.mounts.arguments import Mount, read_only
from appliance.sandbox.mounts.plan import MountPlan, Sight
from appliance.sandbox.process.launcher import SetupError, launch
from appliance.sandbox.process.probe import probe
from appliance.sandbox.process.watchdog import Limits
from appliance.sandbox.staging.capture import Capture, HalfMoveError, OverLimitError, Start, staged_bytes
from appliance.sandbox.staging.layer import BLOCK, Layer, Seen, copy_nodes, overlay_nodes

_MB = 2**20
_CLOCK_REALTIME_COARSE = 5


class Views:
    """The caller lets readers and throwaways run side by side, and a writer only alone."""

    def __init__(self, ledger: Ledger, surroundings: MountPlan, config: SandboxConfig) -> None:
        self.surroundings = surroundings
        self._ledger, self._config = ledger, config
        self._workspace = fs.Tree(ledger.workspace)
        self._layer = Layer(ledger.folder / "layer", self._workspace, ledger.blobs)
        self._index_file, self._running = self._layer.folder / "index.json", self._layer.folder / "running"
        self._overlay = config.staging == "overlay" or (config.staging == "auto" and _own(ledger.workspace))
        self._shown: object = None
        self._preparing, self._mounted = threading.Lock(), threading.Lock()

    def resume(self) -> None:
        """Take up the layer that an earlier daemon left, with whatever its last command had written."""
        fs.remove(self._ledger.folder / "throwaway")
        saved = None
        with suppress(StorageError):
            saved = fs.load(self._index_file)
        # The layer is never flushed, so after a power cut it cannot be believed.
        if saved is None or saved["boot"] != _boot():
            self._layer.clear()
            return
        self._layer.index = {path: Seen(*row) for path, row in saved["index"].items()}
        if self._running.exists() and saved["snapshot"] == self._ledger.state.snapshot:
            self._record(Start(saved["time_ns"], saved["overlay"], saved["barred"]), Outcome(0, b""))
        elif not saved["overlay"]:
            with self._rebuilt_on_failure():
                self._layer.adopt(self._layer.scan(), {})
        self._running.unlink(missing_ok=True)
        if saved["overlay"] or self._config.staging == "overlay":
            self.clear()
        else:
            self._overlay = False

    def release(self) -> None:
        self.surroundings.forget()
        # Without its copy, the next read of staged files would have to make one.
        if self._overlay or not inside(self._ledger.state.staged):
            self.clear()

    def run(self, command: Command, cancel: threading.Event) -> Outcome:
        if not self._ledger.workspace.is_dir():
            raise SandboxError(f"the workspace {self._ledger.workspace} no longer exists")
        attempt = {"read": self._read, "write": self._write, "throwaway": self._throwaway}[command.view]
        with suppress(SetupError):
            return attempt(command, cancel)
        found = probe()
        if not found.works:
            raise SandboxError(f"the sandbox does not work: {found.problem}; {found.remedy}")
        if self._config.staging == "auto":
            # A file may just have vanished from under its mask, so the overlay is blamed only if it fails again.
            with suppress(SetupError):
                return attempt(command, cancel)
            with self._preparing:
                if self._overlay and (command.view != "read" or inside(self._ledger.state.staged)):
                    self.clear()
                    self._overlay = False
        try:
            return attempt(command, cancel)
        except SetupError as error:
            advice = '; if overlays are the cause, set sandbox.staging to "auto"' if self._overlay else ""
            raise SandboxError(f"the sandbox could not be set up: {error}{advice}") from None

    def _read(self, command: Command, cancel: threading.Event) -> Outcome:
        workspace, files = str(self._ledger.workspace), str(self._layer.files)
        with self._preparing:
            sight = self.surroundings.look(inside(self._ledger.state.staged))
            if sight.staged and (not self._overlay or self._shown != sight.staged):
                self._fill(self._layer, sight)
                self._shown = sight.staged
            overlay = self._overlay
        # The kernel refuses a lower layer inside another, so a stage inside its workspace is mounted as for a writer.
        alone = bool(sight.staged) and overlay and self._layer.files.is_relative_to(workspace)
        view: list[Mount]
        if not sight.staged:
            view = [read_only(workspace)]
        elif not overlay:
            view = [read_only(files, workspace)]
        elif alone:
            view = [self._writable(self._layer), ("--remount-ro", workspace)]
        else:
            view = [("--overlay-src", workspace, "--overlay-src", files, "--ro-overlay", workspace)]
        layout = self.surroundings.layout(sight, view, lock=bool(sight.staged) and not overlay)
        with self._mounted if alone else nullcontext():
            return launch(layout, command, self._limits(command), cancel)

    def _write(self, command: Command, cancel: threading.Event) -> Outcome:
        began = time.time_ns() if command.since is None else int(command.since * 1e9)
        self._ledger.create()
        sight = self.surroundings.look(inside(self._ledger.state.staged))
        self._shown = None
        self._fill(self._layer, sight)
        start = Start(began, self._overlay, sight.barred)
        saved = {"boot": _boot(), "snapshot": self._ledger.state.snapshot, "index": self._layer.index}
        saved |= {"time_ns": began, "overlay": self._overlay, "barred": sight.barred}
        fs.save(self._index_file, saved, durable=False)
        self._running.touch()
        _let_the_clock_tick()
        try:
            outcome = self._launch_on(self._layer, sight, command, cancel)
        except Exception:
            self.clear()
            raise
        return self._record(start, outcome)

    def _throwaway(self, command: Command, cancel: threading.Event) -> Outcome:
        layer = Layer(self._ledger.folder / "throwaway" / secrets.token_hex(6), self._workspace, self._ledger.blobs)
        with self._preparing:
            self._ledger.create()
            sight = self.surroundings.look(inside(self._ledger.state.staged))
        try:
            self._fill(layer, sight)
            return self._launch_on(layer, sight, command, cancel)
        finally:
            layer.clear()

    def _fill(self, layer: Layer, sight: Sight) -> None:
        if self._overlay:
            nodes = overlay_nodes(sight.staged, self._workspace)
        else:
            nodes = copy_nodes(sight.staged, self._workspace, sight.locked | sight.masked, self._config.copy_mb)
        try:
            with self._rebuilt_on_failure() if layer is self._layer else nullcontext():
                layer.fill(nodes)
                if self._overlay:
                    # Without such attributes an overlay mounts, and then cannot replace a folder.
                    os.setxattr(layer.work, "user.appliance", b"")
        except OSError as error:
            if self._overlay and error.errno in (errno.EPERM, errno.ENOTSUP):
                raise SetupError(f"the file system of {layer.folder} cannot hold an overlay") from None
            raise

    def _writable(self, layer: Layer) -> Mount:
        workspace = str(self._ledger.workspace)
        if self._overlay:
            return "--overlay-src", workspace, "--overlay", str(layer.files), str(layer.work), workspace
        return "--bind", str(layer.files), workspace

    def _launch_on(self, layer: Layer, sight: Sight, command: Command, cancel: threading.Event) -> Outcome:
        present = sum(max(seen.size, BLOCK) for seen in layer.index.values())
        room = max(self._config.staged_mb * _MB - staged_bytes(sight.staged.values()), 0)
        limits = replace(self._limits(command), layer=layer.files, layer_bytes=present + room)
        outcome = launch(self.surroundings.layout(sight, [self._writable(layer)], lock=True), command, limits, cancel)
        one_file_too_large = outcome.limit is None and outcome.exit_code == 128 + signal.SIGXFSZ
        return replace(outcome, limit="staged") if one_file_too_large else outcome

    def _record(self, start: Start, outcome: Outcome) -> Outcome:
        limit = self._config.staged_mb * _MB
        try:
            with self._rebuilt_on_failure():
                if outcome.limit == "staged":
                    raise OverLimitError(f"they pass the limit of {self._config.staged_mb} MB on staged changes")
                refused = Capture(self._layer, self._ledger, self.surroundings.rules, start, limit).record()
                self._running.unlink()
        except OverLimitError as error:
            return _taken_back(replace(outcome, limit="staged"), str(error))
        except HalfMoveError as error:
            return _taken_back(outcome, str(error))
        except OSError as error:
            if error.errno != errno.ENAMETOOLONG:
                raise
            return _taken_back(outcome, str(error.strerror))
        return replace(outcome, refused=refused)

    def _limits(self, command: Command) -> Limits:
        config = self._config
        return Limits(
            seconds=config.seconds if command.seconds is None else command.seconds,
            output_bytes=config.output_mb * _MB if command.output_bytes is None else command.output_bytes,
            memory_bytes=config.memory_mb * _MB,
            processes=config.processes,
            file_bytes=config.staged_mb * _MB,
        )

    def clear(self) -> None:
        self._shown = None
        self._index_file.unlink(missing_ok=True)
        self._layer.clear()

    @contextmanager
    def _rebuilt_on_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            self.clear()
            raise


def _taken_back(outcome: Outcome, reason: str) -> Outcome:
    return replace(outcome, refused=(f"All of this command's changes were taken back: {reason}.",))


def _own(workspace: Path) -> bool:
    """An overlay in a user namespace cannot change what belongs to another user or group."""
    status = fs.lstat(workspace)
    return status is None or (status.st_uid, status.st_gid) == (os.geteuid(), os.getegid())


def _boot() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def _let_the_clock_tick() -> None:
    """Files are stamped by a coarse clock. Once it has moved on, every write shows as later than this moment."""
    now = time.time_ns()
    for _ in range(50):
        if time.clock_gettime_ns(_CLOCK_REALTIME_COARSE) > now:
            return
        time.sleep(0.0005)
