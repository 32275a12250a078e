"""Runs commands on a view of the stage: read-only, writable, or writable and thrown away."""

import errno
import math
import os
import re
import secrets
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict, fields, replace
from functools import cached_property
from pathlib import Path

from appliance.changes import fs
from appliance.changes.ledger import Ledger
from appliance.core.config.sandbox import SandboxConfig
from appliance.core.errors import SandboxError, StorageError
from appliance.core.stage import Command, Job, Moved, Outcome
from appliance.sandbox import lasting_tmp
from appliance.sandbox.jobs import Jobs, Launch
from appliance.sandbox.mounts.arguments import Layout, Mount, read_only
from appliance.sandbox.mounts.plan import MountPlan, Sight
from appliance.sandbox.process.launcher import Cancel, SetupError, launch
from appliance.sandbox.process.probe import probe
from appliance.sandbox.process.watchdog import Limits, holds_more
from appliance.sandbox.staging import baseline
from appliance.sandbox.staging.capture import Capture, OverLimitError, Start, staged_bytes
from appliance.sandbox.staging.half_moves import HalfMoveError
from appliance.sandbox.staging.layer import Layer, Seen
from appliance.sandbox.staging.moving import Move
from appliance.sandbox.staging.nodes import BLOCK, CopyTooLargeError, copy_nodes
from appliance.sandbox.staging.other_owners import stand_ins
from appliance.sandbox.staging.overlay import Overlay

_MB = 2**20
_CLOCK_REALTIME_COARSE = 5
_SAYS_MOVE = re.compile(r"\b(mv|move|rename)\b")


class Views:
    """The caller lets readers and throwaways run side by side, and a writer only alone."""

    def __init__(self, ledger: Ledger, surroundings: MountPlan, config: SandboxConfig) -> None:
        self.surroundings = surroundings
        self._ledger, self._config = ledger, config
        self._workspace = fs.Tree(ledger.workspace)
        self._layer = Layer(ledger.folder / "layer", self._workspace, ledger.blobs)
        self._index_file, self._running = self._layer.folder / "index.json", self._layer.folder / "running"
        self._overlay = config.staging == "overlay" or (config.staging == "auto" and _own(ledger.workspace))
        self._overlays = Overlay(ledger)
        self._tmp = ledger.folder / lasting_tmp.NAME
        self._jobs = Jobs(ledger.folder / "output", self._tmp)
        self.tmp_is_overfull = False
        self._shown: object = None
        self._preparing, self._mounted = threading.Lock(), threading.Lock()

    @cached_property
    def noted(self) -> baseline.Baseline:
        return baseline.Baseline.load(self._ledger.folder)

    def note_files(self, since: float | None) -> None:
        folder = self._ledger.folder
        if since is None:
            self.noted = baseline.Baseline()
            (folder / baseline.FILE).unlink(missing_ok=True)
            with suppress(OSError):
                folder.rmdir()  # A run that never wrote keeps no stage.
        elif self.noted.since_ns != int(since * 1e9):
            self.noted = baseline.Baseline.take(self._workspace, int(since * 1e9), self.surroundings.rules.hidden)
            with suppress(OSError):  # Without it, a later stretch of the run only finds more conflicts.
                if self.noted.noted:
                    self.noted.save(folder)

    def resume(self) -> None:
        """Take up the layer that an earlier daemon left, with whatever its last command had written."""
        fs.remove(self._ledger.folder / "throwaway")
        self._overlays.clear()
        saved = None
        with suppress(StorageError):
            saved = fs.load(self._index_file)
        # The layer is never flushed, so after a power cut it cannot be believed.
        if saved is None or saved["boot"] != _boot():
            self._layer.clear()
            return
        self._layer.index = {path: Seen(*row) for path, row in saved["index"].items()}
        if self._running.exists() and saved["snapshot"] == self._ledger.state.snapshot:
            start = Start(**{field.name: saved[field.name] for field in fields(Start) if field.name in saved})
            self._record(start, Outcome(0, b""))
        elif not saved["overlay"]:
            with self._rebuilt_on_failure():
                self._layer.adopt(self._layer.scan(), {})
        self._running.unlink(missing_ok=True)
        if saved["overlay"] or self._config.staging == "overlay":
            self.clear()
        else:
            self._overlay = False

    def release(self) -> None:
        self._jobs.stop()
        self.surroundings.forget()
        # Without its copy, the next read of staged files would have to make one.
        if self._overlay or not self._ledger.state.staged_inside:
            self.clear()

    def drop_links(self) -> None:
        """Before the owner's files change: the layers would only be stale afterwards."""
        if self._overlay:
            self.clear()

    def look(self) -> Sight:
        return self.surroundings.look(self._ledger.state.staged_inside)

    def move(self, source: str, destination: str) -> Moved:
        with self._moving() as move:
            return move.one(source, destination)

    def move_all(self, pairs: Sequence[tuple[str, str]]) -> dict[str, str]:
        with self._moving() as move:
            return move.many(pairs)

    @contextmanager
    def _moving(self) -> Iterator[Move]:
        self._require_workspace()
        sight = self.look()
        yield Move(self._ledger, self.surroundings.rules, sight, self._config.staged_mb * _MB)
        self._show_moves(sight)

    def run(self, command: Command, cancel: threading.Event) -> Outcome:
        self._require_workspace()
        self._jobs.reap()
        if command.keeps_tmp:
            lasting_tmp.create(self._tmp)
        attempt = {"read": self._read, "write": self._write, "throwaway": self._throwaway}[command.view]
        try:
            return attempt(command, cancel)
        except CopyTooLargeError:
            # An overlay serves another user's folder less well than a copy, but better than nothing.
            if self._config.staging != "auto" or _own(self._ledger.workspace) or not probe().overlays:
                raise
            with self._preparing:
                self.clear()
                self._overlay = True
            return attempt(command, cancel)
        except SetupError:
            return self._try_again(attempt, command, cancel)

    def start_job(self, command: Command) -> Job:
        # A command that does nothing finds out whether this workspace has to be staged by copy.
        self.run(Command(["true"], view="throwaway", keeps_tmp=True), threading.Event())
        return self._jobs.start(command, lambda: self._prepare_job(command))

    def _prepare_job(self, command: Command) -> Launch:
        """Its view is built at once, while the stage stands still."""
        layer, sight = self._throwaway_layer(command)
        layout = self.surroundings.layout(sight, self._writable(layer), lock=True)
        limits = self._limits_on(layer, sight, command)
        if command.asked_seconds is None:
            limits = replace(limits, seconds=math.inf)

        def run(cancel: Cancel, on_output: Callable[[bytes], None]) -> Outcome:
            try:
                return self._launch(layout, command, limits, cancel, on_output)
            finally:
                layer.clear()

        return run

    def _require_workspace(self) -> None:
        workspace = self._ledger.workspace
        if not workspace.is_dir():
            raise SandboxError(f"the workspace {workspace} no longer exists")
        if not self._ledger.has_workspace():
            raise SandboxError(f"{workspace} is not the folder that the run saw; is its drive mounted?")

    def _try_again(
        self, attempt: Callable[[Command, threading.Event], Outcome], command: Command, cancel: threading.Event
    ) -> Outcome:
        found = probe()
        if not found.works:
            raise SandboxError(f"the sandbox does not work: {found.problem}; {found.remedy}")
        if self._config.staging == "auto":
            # A file may just have vanished from under its mask, so the overlay is blamed only if it fails again.
            with suppress(SetupError):
                return attempt(command, cancel)
            with self._preparing:
                if self._overlay and (command.view != "read" or self._ledger.state.staged_inside):
                    self.clear()
                    self._overlay = False
        try:
            return attempt(command, cancel)
        except SetupError as error:
            advice = '; if overlays are the cause, set sandbox.staging to "auto"' if self._overlay else ""
            raise SandboxError(f"the sandbox could not be set up: {error}{advice}") from None

    def _read(self, command: Command, cancel: threading.Event) -> Outcome:
        workspace = self._ledger.workspace
        with self._preparing:
            sight = self.look()
            if sight.staged and (not self._overlay or self._shown != sight.staged):
                self._fill(self._layer, sight)
                self._shown = sight.staged
            overlay = self._overlay
            if not sight.staged:
                view = [read_only(workspace)]
            elif overlay:
                view = self._overlays.mounts(self._layer, writable=False)
            else:
                view = [read_only(self._layer.files, workspace)]
        layout = self.surroundings.layout(sight, view, lock=bool(sight.staged) and not overlay)
        # An upper layer can be mounted only once at a time.
        with self._mounted if sight.staged and overlay and self._overlays.single else nullcontext():
            return self._launch(layout, command, self._limits(command), cancel)

    def _write(self, command: Command, cancel: threading.Event) -> Outcome:
        began = time.time_ns()
        self._ledger.create()
        sight, text = self.look(), " ".join(command.argv)
        explanations = self._choose_stand_ins(sight, text)
        self._shown = None
        self._fill(self._layer, sight)
        large = self._overlays.large
        start = Start(
            time_ns=began if command.since is None else int(command.since * 1e9),
            overlay=self._overlay,
            barred=sight.barred,
            began_ns=time.clock_gettime_ns(_CLOCK_REALTIME_COARSE),
            fixed=[*sight.masked, *sight.locked],
            mounted=[*large.folders, *large.files],
            says_move=bool(_SAYS_MOVE.search(text)),
        )
        saved = {"boot": _boot(), "snapshot": self._ledger.state.snapshot, "index": self._layer.index}
        fs.save(self._index_file, saved | asdict(start), durable=False)
        self._running.touch()
        _let_the_clock_tick()
        try:
            outcome = self._launch_on(self._layer, sight, command, cancel)
        except Exception:
            self.clear()
            raise
        outcome = self._record(start, outcome)
        if any(change.moved_from for change in outcome.changed):
            self._show_moves(sight)
        return replace(outcome, refused=(*outcome.refused, *explanations)) if outcome.exit_code else outcome

    def _throwaway(self, command: Command, cancel: threading.Event) -> Outcome:
        layer, sight = self._throwaway_layer(command)
        try:
            return self._launch_on(layer, sight, command, cancel)
        finally:
            layer.clear()

    def _throwaway_layer(self, command: Command) -> tuple[Layer, Sight]:
        layer = Layer(self._ledger.folder / "throwaway" / secrets.token_hex(6), self._workspace, self._ledger.blobs)
        try:
            with self._preparing:
                self._ledger.create()
                sight = self.look()
                self._choose_stand_ins(sight, " ".join(command.argv))
                self._fill(layer, sight)
        except BaseException:
            layer.clear()
            raise
        return layer, sight

    def _choose_stand_ins(self, sight: Sight, text: str) -> list[str]:
        if not self._overlay:
            return []
        foreign = self.surroundings.foreign(sight, text)
        chosen = stand_ins(foreign, text, sight.staged, self._workspace, self._config.copy_mb * _MB)
        self._overlays.stand_ins = chosen.nodes
        return chosen.explanations

    def _show_moves(self, sight: Sight) -> None:
        """Swap the copies that `mv` made for links at once, so that they take no room and the next command is quick."""
        staged = self._ledger.state.staged_inside
        with suppress(OSError, SetupError):
            if self._overlay and self._overlays.links(staged):
                self._shown = None
                self._fill(self._layer, replace(sight, staged=staged))

    def _fill(self, layer: Layer, sight: Sight) -> None:
        if not self._overlay:
            nodes = copy_nodes(sight.staged, self._workspace, sight.locked | sight.masked, self._config.copy_mb)
            with self._rebuilt_on_failure() if layer is self._layer else nullcontext():
                layer.fill(nodes)
            return
        try:
            with self._rebuilt_on_failure():
                layer.fill(self._overlays.prepare(sight))
                # Without such attributes an overlay mounts, and then cannot replace a folder.
                os.setxattr(layer.work, "user.appliance", b"")
        except OSError as error:
            if error.errno in (errno.EPERM, errno.ENOTSUP):
                raise SetupError(f"the file system of {layer.folder} cannot hold an overlay") from None
            raise

    def _writable(self, layer: Layer) -> list[Mount]:
        if self._overlay:
            return self._overlays.mounts(layer, writable=True)
        return [("--bind", str(layer.files), str(self._ledger.workspace))]

    def _limits_on(self, layer: Layer, sight: Sight, command: Command) -> Limits:
        present = sum(max(seen.size, BLOCK) for seen in layer.index.values())
        used = staged_bytes(sight.staged.values()) + self._overlays.copied_bytes()
        room = max(self._config.staged_mb * _MB - used, 0)
        return replace(self._limits(command), layer=layer.files, layer_bytes=present + room)

    def _launch_on(self, layer: Layer, sight: Sight, command: Command, cancel: threading.Event) -> Outcome:
        layout = self.surroundings.layout(sight, self._writable(layer), lock=True)
        outcome = self._launch(layout, command, self._limits_on(layer, sight, command), cancel)
        one_file_too_large = outcome.limit is None and outcome.exit_code == 128 + signal.SIGXFSZ
        return replace(outcome, limit="staged") if one_file_too_large else outcome

    def _launch(
        self,
        layout: Layout,
        command: Command,
        limits: Limits,
        cancel: Cancel,
        on_output: Callable[[bytes], None] | None = None,
    ) -> Outcome:
        """A check proves the staged files alone, so it gets neither the run's /tmp nor its servers."""
        if command.view == "throwaway" or not self._tmp.is_dir():
            return launch(layout, command, limits, cancel)
        layout = replace(lasting_tmp.shown_in(layout, self._tmp), network=self._jobs.network)
        limits = replace(limits, tmp=self._tmp, tmp_bytes=self._config.tmp_mb * _MB)
        outcome = launch(layout, command, limits, cancel, on_output)
        if outcome.limit == "tmp" or (command.keeps_tmp and holds_more(self._tmp, limits.tmp_bytes)):
            self.tmp_is_overfull = True
            return replace(outcome, limit=outcome.limit or "tmp")
        return outcome

    def empty_tmp(self) -> None:
        """Only while nothing else runs, since a command could lead the deletion astray."""
        self._jobs.stop()
        fs.remove(self._tmp)
        self.tmp_is_overfull = False

    def _record(self, start: Start, outcome: Outcome) -> Outcome:
        limit = self._config.staged_mb * _MB
        try:
            with self._rebuilt_on_failure():
                if outcome.limit == "staged":
                    raise OverLimitError.of(limit)
                theirs = baseline.Changes(self.noted, self._workspace, start.time_ns, self._overlays.linked)
                capture = Capture(self._layer, self._ledger, self.surroundings.rules, start, limit, theirs)
                refused, changed = capture.record()
                self._running.unlink()
        except OverLimitError as error:
            return _taken_back(replace(outcome, limit="staged"), str(error))
        except HalfMoveError as error:
            return _taken_back(outcome, str(error))
        except OSError as error:
            if error.errno != errno.ENAMETOOLONG:
                raise
            return _taken_back(outcome, str(error.strerror))
        return replace(outcome, refused=refused, changed=changed)

    def _limits(self, command: Command) -> Limits:
        config = self._config
        seconds = config.seconds if command.seconds is None else command.seconds
        return Limits(
            seconds=min(command.asked_seconds or seconds, max(config.max_seconds, seconds)),
            output_bytes=config.output_mb * _MB if command.output_bytes is None else command.output_bytes,
            memory_bytes=config.memory_mb * _MB,
            processes=config.processes,
            file_bytes=config.staged_mb * _MB,
        )

    def clear(self) -> None:
        self._shown = None
        self._index_file.unlink(missing_ok=True)
        self._layer.clear()
        self._overlays.clear()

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
