"""What a command finds at the workspace's place: an overlay on it, or a copy of it. It can always be built again."""

import errno
import os
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict, fields, replace
from pathlib import Path

from appliance.changes import fs
from appliance.changes.ledger import Ledger
from appliance.core.config.sandbox import SandboxConfig
from appliance.core.errors import StorageError
from appliance.sandbox.mounts.arguments import Mount, read_only
from appliance.sandbox.mounts.plan import Sight
from appliance.sandbox.process.launcher import SetupError
from appliance.sandbox.staging.capture import Start, staged_bytes
from appliance.sandbox.staging.layer import Layer, Seen
from appliance.sandbox.staging.nodes import BLOCK, copy_nodes
from appliance.sandbox.staging.overlay import Overlay

_CLOCK_REALTIME_COARSE = 5


class Backing:
    def __init__(self, ledger: Ledger, config: SandboxConfig) -> None:
        self._ledger, self._config, self._workspace = ledger, config, fs.Tree(ledger.workspace)
        self.layer = Layer(ledger.folder / "layer", self._workspace, ledger.blobs)
        """The one that readers see and writers change."""
        self.overlay = Overlay(ledger)
        self.is_overlay = config.staging == "overlay" or (config.staging == "auto" and is_own(ledger.workspace))
        self._index_file, self._running = self.layer.folder / "index.json", self.layer.folder / "running"
        self._shown: object = None
        """The edits that `layer` holds for readers."""

    def throwaway_layer(self) -> Layer:
        return Layer(self._ledger.folder / "throwaway" / secrets.token_hex(6), self._workspace, self._ledger.blobs)

    def readable(self, sight: Sight) -> list[Mount]:
        if not sight.staged:
            return [read_only(self._ledger.workspace)]
        if not self.is_overlay or self._shown != sight.staged:
            self.fill(self.layer, sight)
            self._shown = sight.staged
        if self.is_overlay:
            return self.overlay.mounts(self.layer, writable=False)
        return [read_only(self.layer.files, self._ledger.workspace)]

    def writable(self, layer: Layer) -> list[Mount]:
        if self.is_overlay:
            return self.overlay.mounts(layer, writable=True)
        return [("--bind", str(layer.files), str(self._ledger.workspace))]

    def most_bytes(self, layer: Layer, sight: Sight) -> int:
        """What the layer may hold before the stage passes its limit."""
        present = sum(max(seen.size, BLOCK) for seen in layer.index.values())
        used = staged_bytes(sight.staged.values()) + self.overlay.copied_bytes()
        return present + max(self._config.staged_mb * 2**20 - used, 0)

    def fill(self, layer: Layer, sight: Sight) -> None:
        if layer is self.layer:
            self._shown = None
        if not self.is_overlay:
            nodes = copy_nodes(sight.staged, self._workspace, sight.locked | sight.masked, self._config.copy_mb)
            with self.cleared_on_failure() if layer is self.layer else nullcontext():
                layer.fill(nodes)
            return
        try:
            with self.cleared_on_failure():
                layer.fill(self.overlay.prepare(sight))
                # Without such attributes an overlay mounts, and then cannot replace a folder.
                os.setxattr(layer.work, "user.appliance", b"")
        except OSError as error:
            if error.errno in (errno.EPERM, errno.ENOTSUP):
                raise SetupError(f"the file system of {layer.folder} cannot hold an overlay") from None
            raise

    def show_moves(self, sight: Sight) -> None:
        """Swap the copies that `mv` made for links at once, so that they take no room and the next command is quick."""
        staged = self._ledger.state.staged_inside
        with suppress(OSError, SetupError):
            if self.is_overlay and self.overlay.links(staged):
                self.fill(self.layer, replace(sight, staged=staged))

    def note_start(self, start: Start) -> None:
        """Until `note_end`, a later daemon can record what the command has written."""
        saved = {"boot": _boot(), "snapshot": self._ledger.state.snapshot, "index": self.layer.index}
        fs.save(self._index_file, saved | asdict(start), durable=False)
        self._running.touch()
        _let_the_clock_tick()

    def note_end(self) -> None:
        self._running.unlink(missing_ok=True)

    def resume(self, record: Callable[[Start], object]) -> None:
        """Take up the layer that an earlier daemon left, and `record` whatever its last command had written."""
        fs.remove(self._ledger.folder / "throwaway")
        self.overlay.clear()
        saved = None
        with suppress(StorageError):
            saved = fs.load(self._index_file)
        # The layer is never flushed, so after a power cut it cannot be believed.
        if saved is None or saved["boot"] != _boot():
            self.layer.clear()
            return
        self.layer.index = {path: Seen(*row) for path, row in saved["index"].items()}
        if self._running.exists() and saved["snapshot"] == self._ledger.state.snapshot:
            record(Start(**{field.name: saved[field.name] for field in fields(Start) if field.name in saved}))
        elif not saved["overlay"]:
            with self.cleared_on_failure():
                self.layer.adopt(self.layer.scan(), {})
        self.note_end()
        if saved["overlay"] or self._config.staging == "overlay":
            self.clear()
        else:
            self.is_overlay = False

    def switch(self, *, to_overlay: bool) -> None:
        self.clear()
        self.is_overlay = to_overlay

    def clear(self) -> None:
        self._shown = None
        self._index_file.unlink(missing_ok=True)
        self.layer.clear()
        self.overlay.clear()

    @contextmanager
    def cleared_on_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            self.clear()
            raise


def is_own(workspace: Path) -> bool:
    """An overlay in a user namespace cannot change what belongs to another user or group."""
    status = fs.lstat(workspace)
    return status is None or (status.st_uid, status.st_gid) == (os.geteuid(), os.getegid())


def file_clock_ns() -> int:
    """Files are stamped by a coarse clock."""
    return time.clock_gettime_ns(_CLOCK_REALTIME_COARSE)


def _let_the_clock_tick() -> None:
    """Once it has moved on, every write shows as later than this moment."""
    now = time.time_ns()
    for _ in range(50):
        if file_clock_ns() > now:
            return
        time.sleep(0.0005)


def _boot() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
