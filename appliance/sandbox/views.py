"""Runs commands on a view of the stage: read-only, writable, or writable and thrown away."""

import errno
import math
import re
import signal
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

from appliance.changes import fs
from appliance.changes.ledger import Ledger
from appliance.core.config.sandbox import SandboxConfig
from appliance.core.errors import SandboxError
from appliance.core.stage import Command, Job, Outcome
from appliance.sandbox.jobs import Jobs, Launch
from appliance.sandbox.lasting_tmp import LastingTmp
from appliance.sandbox.mounts.arguments import Layout
from appliance.sandbox.mounts.plan import MountPlan, Sight
from appliance.sandbox.process.launcher import Cancel, SetupError, launch
from appliance.sandbox.process.probe import probe
from appliance.sandbox.process.watchdog import Limits
from appliance.sandbox.staging.backing import Backing, file_clock_ns, is_own
from appliance.sandbox.staging.baseline import Notes
from appliance.sandbox.staging.capture import Capture, OverLimitError, Start
from appliance.sandbox.staging.half_moves import HalfMoveError
from appliance.sandbox.staging.layer import Layer
from appliance.sandbox.staging.moving import Move
from appliance.sandbox.staging.nodes import CopyTooLargeError
from appliance.sandbox.staging.other_owners import stand_ins

T = TypeVar("T")

_MB = 2**20
_SAYS_MOVE = re.compile(r"\b(mv|move|rename)\b")


class Views:
    """The caller lets readers and throwaways run side by side, and a writer only alone."""

    def __init__(self, ledger: Ledger, surroundings: MountPlan, config: SandboxConfig) -> None:
        self.surroundings, self.backing = surroundings, Backing(ledger, config)
        self.notes = Notes(ledger, self.backing.overlay.linked)
        self.tmp = LastingTmp(ledger.folder, config.tmp_mb * _MB)
        self._ledger, self._config = ledger, config
        self._jobs = Jobs(ledger.folder / "output", self.tmp.folder)
        self._preparing, self._mounted = threading.Lock(), threading.Lock()

    def resume(self) -> None:
        self.backing.resume(lambda start: self._record(start, Outcome(0, b"")))

    def release(self) -> None:
        self._jobs.stop()
        self.surroundings.forget()
        # Without its copy, the next read of staged files would have to make one.
        if self.backing.is_overlay or not self._ledger.state.staged_inside:
            self.backing.clear()

    def empty_tmp(self) -> None:
        """Only while nothing else runs, since a command could lead the deletion astray."""
        self._jobs.stop()
        self.tmp.remove()

    def moving(self, work: Callable[[Move], T]) -> T:
        self._require_workspace()
        sight = self._look()
        result = work(Move(self._ledger, self.surroundings.rules, sight, self._config.staged_mb * _MB))
        self.backing.show_moves(sight)
        return result

    def run(self, command: Command, cancel: threading.Event) -> Outcome:
        self._require_workspace()
        self._jobs.reap()
        if command.keeps_tmp:
            self.tmp.create()
        on_view = {"read": self._read, "write": self._write, "throwaway": self._throwaway}[command.view]
        attempt = partial(on_view, command, cancel)
        try:
            return attempt()
        except CopyTooLargeError:
            # An overlay serves another user's folder less well than a copy, but better than nothing.
            if self._config.staging != "auto" or is_own(self._ledger.workspace) or not probe().overlays:
                raise
            with self._preparing:
                self.backing.switch(to_overlay=True)
            return attempt()
        except SetupError:
            return self._try_again(attempt, command)

    def start_job(self, command: Command) -> Job:
        # A command that does nothing finds out whether this workspace has to be staged by copy.
        self.run(Command(["true"], view="throwaway", keeps_tmp=True), threading.Event())
        return self._jobs.start(command, lambda: self._prepare_job(command))

    def _prepare_job(self, command: Command) -> Launch:
        """Its view is built at once, while the stage stands still."""
        layer, sight = self._throwaway_layer(command)
        layout, limits = self._writing_to(layer, sight, command)
        if command.asked_seconds is None:
            limits = replace(limits, seconds=math.inf)

        def run(cancel: Cancel, on_output: Callable[[bytes], None]) -> Outcome:
            try:
                return self._launch(layout, command, limits, cancel, on_output)
            finally:
                layer.clear()

        return run

    def _look(self) -> Sight:
        return self.surroundings.look(self._ledger.state.staged_inside)

    def _require_workspace(self) -> None:
        workspace = self._ledger.workspace
        if not workspace.is_dir():
            raise SandboxError(f"the workspace {workspace} no longer exists")
        if not self._ledger.has_workspace():
            raise SandboxError(f"{workspace} is not the folder that the run saw; is its drive mounted?")

    def _try_again(self, attempt: Callable[[], Outcome], command: Command) -> Outcome:
        found = probe()
        if not found.works:
            raise SandboxError(f"the sandbox does not work: {found.problem}; {found.remedy}")
        if self._config.staging == "auto":
            # A file may just have vanished from under its mask, so the overlay is blamed only if it fails again.
            with suppress(SetupError):
                return attempt()
            with self._preparing:
                if self.backing.is_overlay and (command.view != "read" or self._ledger.state.staged_inside):
                    self.backing.switch(to_overlay=False)
        try:
            return attempt()
        except SetupError as error:
            advice = '; if overlays are the cause, set sandbox.staging to "auto"' if self.backing.is_overlay else ""
            raise SandboxError(f"the sandbox could not be set up: {error}{advice}") from None

    def _read(self, command: Command, cancel: threading.Event) -> Outcome:
        with self._preparing:
            sight = self._look()
            view, overlay = self.backing.readable(sight), self.backing.is_overlay
        layout = self.surroundings.layout(sight, view, lock=bool(sight.staged) and not overlay)
        # An upper layer can be mounted only once at a time.
        with self._mounted if sight.staged and overlay and self.backing.overlay.single else nullcontext():
            return self._launch(layout, command, self._limits(command), cancel)

    def _write(self, command: Command, cancel: threading.Event) -> Outcome:
        since_ns, backing = time.time_ns() if command.since is None else int(command.since * 1e9), self.backing
        sight, explanations = self._fill(backing.layer, command)
        start = Start(
            time_ns=since_ns,
            overlay=backing.is_overlay,
            barred=sight.barred,
            began_ns=file_clock_ns(),
            fixed=[*sight.masked, *sight.locked],
            mounted=[*backing.overlay.large.folders, *backing.overlay.large.files],
            says_move=bool(_SAYS_MOVE.search(" ".join(command.argv))),
        )
        backing.note_start(start)
        with backing.cleared_on_failure():
            outcome = self._launch_on(backing.layer, sight, command, cancel)
        outcome = self._record(start, outcome)
        if any(change.moved_from for change in outcome.changed):
            backing.show_moves(sight)
        return replace(outcome, refused=(*outcome.refused, *explanations)) if outcome.exit_code else outcome

    def _throwaway(self, command: Command, cancel: threading.Event) -> Outcome:
        layer, sight = self._throwaway_layer(command)
        try:
            return self._launch_on(layer, sight, command, cancel)
        finally:
            layer.clear()

    def _throwaway_layer(self, command: Command) -> tuple[Layer, Sight]:
        layer = self.backing.throwaway_layer()
        try:
            with self._preparing:
                return layer, self._fill(layer, command)[0]
        except BaseException:
            layer.clear()
            raise

    def _fill(self, layer: Layer, command: Command) -> tuple[Sight, list[str]]:
        """Make a layer ready to be written to. Also returns why the command may be unable to change some files."""
        self._ledger.create()
        sight, text = self._look(), " ".join(command.argv)
        foreign = self.surroundings.foreign(sight, text) if self.backing.is_overlay else ()
        chosen = stand_ins(foreign, text, sight.staged, fs.Tree(self._ledger.workspace), self._config.copy_mb * _MB)
        self.backing.overlay.stand_ins = chosen.nodes
        self.backing.fill(layer, sight)
        return sight, chosen.explanations

    def _writing_to(self, layer: Layer, sight: Sight, command: Command) -> tuple[Layout, Limits]:
        limits = replace(self._limits(command), layer=layer.files, layer_bytes=self.backing.most_bytes(layer, sight))
        return self.surroundings.layout(sight, self.backing.writable(layer), lock=True), limits

    def _launch_on(self, layer: Layer, sight: Sight, command: Command, cancel: threading.Event) -> Outcome:
        layout, limits = self._writing_to(layer, sight, command)
        outcome = self._launch(layout, command, limits, cancel)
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
        if command.view == "throwaway" or not self.tmp.folder.is_dir():
            return launch(layout, command, limits, cancel)
        return self.tmp.launch(replace(layout, network=self._jobs.network), command, limits, cancel, on_output)

    def _record(self, start: Start, outcome: Outcome) -> Outcome:
        limit = self._config.staged_mb * _MB
        try:
            with self.backing.cleared_on_failure():
                if outcome.limit == "staged":
                    raise OverLimitError.of(limit)
                capture = Capture(self.backing.layer, self._ledger, self.surroundings.rules, start, limit, self.notes)
                refused, changed = capture.record()
                self.backing.note_end()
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


def _taken_back(outcome: Outcome, reason: str) -> Outcome:
    return replace(outcome, refused=(f"All of this command's changes were taken back: {reason}.",))
