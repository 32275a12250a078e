"""Turns what a command left in its layer into the stage's next snapshot."""

import stat
import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from appliance.changes.edits import Edit, Edits, Entry, ancestors, buried, digests, inside, is_folder, outside
from appliance.changes.fs import Tree
from appliance.changes.ledger import Ledger, stored_bytes
from appliance.changes.names import quoted
from appliance.sandbox.mounts.path_policy import Rules
from appliance.sandbox.staging.layer import BLOCK, Layer, Seen, label_of

HISTORY_FACTOR = 4
"""With its originals and earlier snapshots, a stage may store this many times the limit on staged changes."""
_MOST_SENTENCES = 20
_SKEW_NS = 2_000_000_000


class OverLimitError(Exception):
    """The command's changes do not fit in the stage."""


class HalfMoveError(Exception):
    """The command moved a file to where it may not go. To take back only its arrival would delete it."""


@dataclass(frozen=True)
class Start:
    """How things stood when a writing command began."""

    time_ns: int
    """What the owner changed after this, the run may not have seen."""
    overlay: bool
    barred: Mapping[str, str]


def staged_bytes(edits: Iterable[Edit]) -> int:
    return sum(max(edit.after.size, BLOCK) for edit in edits if edit.after)


def _refuse_half_moves(removed: Mapping[str, Entry], edits: Edits, refused: Mapping[str, str]) -> None:
    # A move keeps a file's size and date, and these are known even of what may not be read.
    sources = {(last.size, last.mtime_ns): path for path, last in removed.items() if last.kind == "file"}
    for path, reason in refused.items():
        if (after := edits[path].after) and (source := sources.get((after.size, after.mtime_ns))):
            raise HalfMoveError(f"it moved {quoted(source)} to {quoted(path)}, which {reason}")


class Capture:
    def __init__(self, layer: Layer, ledger: Ledger, rules: Rules, start: Start, limit: int) -> None:
        self._layer, self._ledger, self._rules, self._start, self._limit = layer, ledger, rules, start, limit
        self._workspace = Tree(ledger.workspace)
        self._earlier, self._refused = rules.admit(inside(ledger.state.staged), start.barred)
        self._stripped: list[str] = []

    def record(self) -> tuple[str, ...]:
        """Commit the snapshot, if anything changed. Returns a sentence for each change that was taken back."""
        found = self._layer.scan()
        folders = [path for path, seen in found.items() if seen.folder]
        opaque = list(filter(self._layer.is_opaque, folders)) if self._start.overlay else []
        written, gone = self._differences(found, opaque)
        self._check_size({path: found[path] for path in written}, gone)
        edits, labels, removed = dict(self._earlier), {}, {}
        try:
            for path in (*gone, *written):
                edit = self._edit(path, found[path] if path in written else None)
                edits.pop(path, None)
                if edit.after:
                    labels[path] = label_of(edit.after)
                elif last := self._earlier[path].after if path in self._earlier else edit.before:
                    removed[path] = last
                if (edit := self._without_setuid(path, edit)).before != edit.after:
                    edits[path] = edit
            staged, refused = self._rules.admit(edits, self._start.barred)
            _refuse_half_moves({path: last for path, last in removed.items() if path not in refused}, edits, refused)
            self._ledger.blobs.commit(digests(staged))
        finally:
            self._ledger.blobs.drop_drafts()
        staged = {**staged, **outside(self._ledger.state.staged)}
        if staged != self._ledger.state.staged:
            self._ledger.commit(self._ledger.advanced(staged))
        self._layer.adopt(found, labels, opaque)
        return self._sentences(self._refused | refused)

    def _differences(self, found: Mapping[str, Seen], opaque: Collection[str]) -> tuple[set[str], set[str]]:
        index = self._layer.index
        changed = {path for path, seen in found.items() if path not in index or not seen.same(index[path])}
        # Renaming a folder in a copy takes the mounts in it along, and leaves their stand-ins under new names.
        stand_ins = {seen.inode for seen in index.values() if seen.label == "mount point"}
        changed -= {path for path in changed if found[path].inode in stand_ins}
        gone = index.keys() - found.keys()
        if self._start.overlay:
            for path in (*opaque, *(path for path in changed if not found[path].folder)):
                gone.update(inner for inner in self._shown_under(path) if inner not in found)
            gone |= {path for path in changed if stat.S_ISCHR(found[path].mode)}
        return changed - gone, gone

    def _shown_under(self, path: str) -> list[str]:
        """The workspace's files under a path that the command could see, and so can have deleted."""

        def shown(folder: str) -> bool:
            return folder not in self._earlier or is_folder(self._earlier[folder].after)

        if not shown(path) or buried(path, self._earlier):
            return []
        return [inner for inner, _ in self._workspace.walk(path, shown)]

    def _check_size(self, written: Mapping[str, Seen], gone: Collection[str]) -> None:
        kept = staged_bytes(edit for path, edit in self._earlier.items() if path not in written and path not in gone)
        new = sum(max(seen.size, BLOCK) for seen in written.values())
        if new and kept + new > self._limit:
            raise OverLimitError(f"they pass the limit of {self._limit // 2**20} MB on staged changes")
        originals = (self._workspace.status(path) for path in (*written, *gone) if path not in self._earlier)
        new += sum(status.st_size for status in originals if status)
        if new and stored_bytes(self._ledger.folder) + new > self._limit * HISTORY_FACTOR:
            most = self._limit * HISTORY_FACTOR // 2**20
            raise OverLimitError(f"with the originals and earlier versions they pass the limit of {most} MB")

    def _edit(self, path: str, seen: Seen | None) -> Edit:
        # What will be refused is not read: a secret must not reach the store.
        allowed = not self._rules.forbidden(path, False, self._start.barred)
        after = seen and replace(self._layer.describe(path, self._ledger.blobs if allowed else None), owner=None)
        if earlier := self._earlier.get(path):
            return replace(earlier, after=after)
        try:
            before = self._workspace.entry(path, self._ledger.blobs.add if allowed else lambda _: "withheld")
            status = self._workspace.status(path)
        except PermissionError:
            return Edit(Entry("special"), after)
        # A date in the future only shows that the clock was once wrong, as it often is on a box with no network.
        during = status is not None and self._start.time_ns < status.st_ctime_ns < time.time_ns() + _SKEW_NS
        unseen = during or buried(path, self._earlier)
        return Edit(before, after, raced=before is not None and unseen)

    def _without_setuid(self, path: str, edit: Edit) -> Edit:
        after = edit.after
        if after is None or after.kind != "file" or not after.mode & 0o6000 or after == edit.before:
            return edit
        self._stripped.append(path)
        return replace(edit, after=replace(after, mode=after.mode & ~0o6000))

    def _sentences(self, refused: Mapping[str, str]) -> tuple[str, ...]:
        sentences = [
            f"{quoted(path)} {reason}, so the change to it was taken back."
            for path, reason in sorted(refused.items())
            if not any(refused.get(folder) == reason for folder in ancestors(path))
        ]
        sentences += [f"{quoted(path)} may not be setuid or setgid, so that was taken back." for path in self._stripped]
        if len(sentences) > _MOST_SENTENCES:
            sentences[_MOST_SENTENCES:] = [f"{len(sentences) - _MOST_SENTENCES} more changes were taken back."]
        return tuple(sentences)
