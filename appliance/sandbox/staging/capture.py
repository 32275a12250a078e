"""Turns what a command left in its layer into the stage's next snapshot."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

from appliance.changes import fs
from appliance.changes.edits import Edit, Edits, Entry, ancestors, buried, is_folder, outside, parent, stored_sizes
from appliance.changes.ledger import Ledger, stored_bytes
from appliance.changes.names import quoted
from appliance.changes.selection import summary
from appliance.core.stage import Change
from appliance.sandbox.mounts.path_policy import Rules
from appliance.sandbox.staging.baseline import Notes
from appliance.sandbox.staging.differences import Differences
from appliance.sandbox.staging.half_moves import HalfMoveError, refuse_split_files, refuse_split_folders
from appliance.sandbox.staging.layer import Layer
from appliance.sandbox.staging.nodes import BLOCK, label_of
from appliance.sandbox.staging.pairing import Pairing

HISTORY_FACTOR = 4
"""With its originals and earlier snapshots, a stage may store this many times the limit on staged changes."""
_MOST_SENTENCES = 20


class OverLimitError(Exception):
    """The command's changes do not fit in the stage."""

    @classmethod
    def of(cls, limit: int) -> "OverLimitError":
        advice = "To move something large use the `move` tool, since `mv` copies it here"
        return cls(f"they pass the limit of {limit // 2**20} MB on staged changes. {advice}")


@dataclass(frozen=True)
class Start:
    """How things stood when a writing command began."""

    time_ns: int
    """What the owner changed after this, the run may not have seen."""
    overlay: bool
    barred: Mapping[str, str]
    began_ns: int = 0
    """When the command itself began."""
    fixed: Sequence[str] = ()
    """What is masked or locked."""
    mounted: Sequence[str] = ()
    """Moved files and folders that are shown by a mount."""
    says_move: bool = False
    """The command's text speaks of moving."""


def staged_bytes(edits: Iterable[Edit]) -> int:
    return sum([max(edit.after.size, BLOCK) for edit in edits if edit.after and not edit.renamed])


class Capture:
    def __init__(self, layer: Layer, ledger: Ledger, rules: Rules, start: Start, limit: int, notes: Notes) -> None:
        self._layer, self._ledger, self._rules, self._start, self._limit = layer, ledger, rules, start, limit
        self._workspace, self._changed = fs.Tree(ledger.workspace), notes.changed_since(start.time_ns)
        self._earlier, self._refused = rules.admit(ledger.state.staged_inside, start.barred)
        self._edits = dict(self._earlier)
        self._device = cache(self._workspace.device)
        self._notes: list[str] = []

    def record(self) -> tuple[tuple[str, ...], tuple[Change, ...]]:
        """Commit the snapshot, if anything changed. Returns a sentence for each thing taken back, and the changes."""
        differences = Differences(self._layer, self._ledger, self._earlier, overlay=self._start.overlay)
        for path in differences.drop_database_reads(
            self._start.began_ns, [path for path in differences.opened_databases() if self._allowed(path)]
        ):
            self._notes.append(f"Another program rewrote {quoted(path)} meanwhile, so no change to it was kept.")
        written, touched = differences.written, differences.written | differences.gone
        if mounted := differences.gone.intersection(self._start.mounted):
            raise HalfMoveError(f"{quoted(min(mounted))} was moved earlier, and only the `move` tool can move it again")
        staged: Edits = self._earlier
        labels: dict[str, str] = {}
        if touched:
            for path in touched:
                self._edits[path] = self._edit(path, written=path in written)
            self._check_written(differences)
            labels = {path: label_of(after) for path in written if (after := self._edits[path].after)}
            staged = self._settle(touched, written)
        if staged != self._ledger.state.staged_inside:
            external = len(self._ledger.state.staged) != len(self._ledger.state.staged_inside)
            everything = {**staged, **outside(self._ledger.state.staged)} if external else staged
            self._ledger.commit(self._ledger.advanced(everything))
        self._layer.adopt(differences.found, labels, differences.opaque)
        return self._sentences(), changes_between(self._earlier, staged, touched)

    def _settle(self, touched: set[str], written: set[str]) -> Edits:
        edits, blobs = self._edits, self._ledger.blobs
        removed = {path: last for path in touched - written if (last := _shown(path, self._earlier, edits))}
        sources, affected = self._find_moves(touched, written)
        with blobs.drafting():
            self._store(affected, written)
            for path in affected:
                edits[path] = self._without_setuid(path, edits[path])
                if not edits[path].matters:
                    del edits[path]
                elif edits[path] == self._earlier.get(path):
                    edits[path] = self._earlier[path]
            staged, refused = self._rules.admit(edits, self._start.barred)
            refuse_split_files(removed, edits, sources, refused)
            fixed = {*self._start.fixed, *(path for path in refused if edits[path].before and not edits[path].after)}
            fixed -= {path for path in fixed if not self._rules.forbidden(path, True, self._start.barred)}
            refuse_split_folders(edits, touched, fixed, self._workspace, says_move=self._start.says_move)
            blobs.commit(stored_sizes({path: staged[path] for path in affected if path in staged}))
        self._refused = self._refused | refused
        return staged

    def _allowed(self, path: str) -> bool:
        """What will be refused is not read: a secret must not reach the store."""
        return not self._rules.forbidden(path, False, self._start.barred)

    def _edit(self, path: str, *, written: bool) -> Edit:
        """Nothing is read yet."""
        after = self._layer.describe(path, None) if written else None
        if earlier := self._earlier.get(path):
            return Edit(earlier.before, after, earlier.raced)
        try:
            before = self._workspace.entry(path, None)
        except PermissionError:
            return Edit(Entry("special"), after)
        return Edit(before, after, before is not None and (buried(path, self._earlier) or self._changed(path)))

    def _check_written(self, differences: Differences) -> None:
        """Refuse at once what is too much even if most of it was moved. Then read the rest."""
        touched = differences.written | differences.gone
        new = sum(differences.found[path].size for path in differences.written)
        displaced = (_shown(path, self._earlier, self._edits) for path in touched)
        if new > self._limit + sum(entry.size for entry in displaced if entry):
            raise OverLimitError.of(self._limit)
        for path in differences.written:
            if (after := self._edits[path].after) and after.kind == "file" and self._allowed(path):
                self._edits[path] = replace(self._edits[path], after=self._layer.describe(path, fs.digest_of))

    def _find_moves(self, touched: set[str], written: set[str]) -> tuple[dict[str, str], set[str]]:
        """Returns the moves that this command made, and every path whose edit has to be looked at again."""
        edits, earlier = self._edits, self._earlier
        followed = {p: s for p in touched if p in earlier and (s := earlier[p].source) and s in earlier}
        with_originals = {path for path in touched if (before := edits[path].before) and not is_folder(before)}
        claimed = {e.source for p, e in earlier.items() if e.source and p not in touched} if with_originals else set()
        originals = set(filter(self._allowed, (with_originals - claimed) | {*followed.values()}))
        arrivals = set(filter(self._allowed, written))
        if any(not edits[path].after for path in originals):
            # A copy that an earlier command made becomes a move when its original is deleted.
            arrivals |= {path for path, e in edits.items() if not e.before and not e.source and path not in touched}
        pairing = Pairing(edits, arrivals, originals, self._digest_of_original)
        pairing.match_unchanged(followed, says_move=self._start.says_move)
        versions = {e.after: followed.get(p, p) for p in touched if (e := earlier.get(p)) and e.after != edits[p].after}
        for path in sorted(written):
            if source := versions.get(edits[path].after):
                pairing.follow(path, source)
        for path, source in followed.items():
            pairing.follow(path, source)
        pairing.match_changed(lambda path: self._read_arrival(path, written), self._read_original)
        for path, source in pairing.sources.items():
            self._note_move(path, source, unchanged=path in pairing.unchanged)
        moves = {path: source for path, source in pairing.sources.items() if source not in (path, followed.get(path))}
        return moves, touched | originals | pairing.sources.keys()

    def _note_move(self, path: str, source: str, *, unchanged: bool) -> None:
        edits = self._edits
        original, after = edits[source].before, edits[path].after
        whole = unchanged and original is not None and after is not None and original.mode == after.mode
        if source == path:
            edits[path] = replace(edits[path], after=original) if whole else edits[path]
        elif original and after and whole and self._device(parent(source)) == self._device(parent(path)):
            # Whatever the owner did to it before, it is the file as it now is that moves.
            moved = replace(original, digest=after.sha256).as_unread() if original.unread else original.as_unread()
            edits[source] = replace(edits[source], before=moved, raced=False)
            edits[path] = replace(edits[path], after=moved, source=source, renamed=True)
        else:
            edits[path] = replace(edits[path], source=source)

    def _digest_of_original(self, path: str) -> str | None:
        with suppress(PermissionError):
            now = self._workspace.entry(path)
            return now.content if now and now.as_unread() == self._edits[path].before else None
        return None

    def _read_original(self, path: str) -> bytes:
        return self._workspace.read(path, 2**21) or b""

    def _read_arrival(self, path: str, written: Collection[str]) -> bytes:
        after = self._edits[path].after
        if path in written:
            return (self._layer.files / path).read_bytes()
        return self._ledger.blobs.read(after.content) if after else b""

    def _store(self, affected: set[str], written: set[str]) -> None:
        """Copy in the new contents, and the originals that are neither left in place nor renamed."""
        edits, blobs = self._edits, self._ledger.blobs
        changed = {path for path in affected if edits[path].matters and self._allowed(path)}
        unread = {path: before.size for path in changed if (before := edits[path].before) and before.unread}
        for source in [edit.source for edit in edits.values() if edit.renamed] if unread else ():
            unread.pop(source or "", None)
        fresh = {p: after for p in changed & written if (after := edits[p].after) and not edits[p].renamed}
        self._check_size(
            sum(max(entry.size, BLOCK) for entry in fresh.values() if entry.kind == "file"), sum(unread.values())
        )
        for path, entry in fresh.items():
            if entry.kind == "file" and not blobs.has(entry.content):
                self._layer.describe(path, blobs.add)
        for path in unread:
            try:
                now = self._workspace.entry(path, blobs.add)
            except PermissionError:
                now = Entry("special")
            edit = edits[path]
            raced = edit.raced or now is None or now.as_unread() != edit.before
            if now and path in self._earlier:
                raced = raced or self._changed(path)
            edits[path] = replace(edit, before=now, raced=raced)

    def _check_size(self, new: int, originals: int) -> None:
        if new and staged_bytes(edit for edit in self._edits.values() if edit.matters) > self._limit:
            raise OverLimitError.of(self._limit)
        if (new or originals) and stored_bytes(
            self._ledger.folder, ("blobs",)
        ) + new + originals > self._limit * HISTORY_FACTOR:
            most = self._limit * HISTORY_FACTOR // 2**20
            raise OverLimitError(f"with the originals and earlier versions they pass the limit of {most} MB")

    def _without_setuid(self, path: str, edit: Edit) -> Edit:
        after = edit.after
        if after is None or after.kind != "file" or not after.mode & 0o6000 or after == edit.before or edit.renamed:
            return edit
        self._notes.append(f"{quoted(path)} may not be setuid or setgid, so that was taken back.")
        return replace(edit, after=replace(after, mode=after.mode & ~0o6000))

    def _sentences(self) -> tuple[str, ...]:
        refused = self._refused
        sentences = [
            f"{quoted(path)} {reason}, so the change to it was taken back."
            for path, reason in sorted(refused.items())
            if not any(refused.get(folder) == reason for folder in ancestors(path))
        ]
        sentences += self._notes
        if len(sentences) > _MOST_SENTENCES:
            sentences[_MOST_SENTENCES:] = [f"{len(sentences) - _MOST_SENTENCES} more changes were taken back."]
        return tuple(sentences)


def _shown(path: str, edits: Edits, others: Edits) -> Entry | None:
    """What a command sees at a path with these edits. If they leave it alone, the others know the original."""
    if path in edits:
        return edits[path].after
    return others[path].before if path in others else None


def changes_between(earlier: Edits, later: Edits, touched: Collection[str]) -> tuple[Change, ...]:
    """What one step changed, as the model sees it."""
    paths = [path for path in touched if earlier.get(path) is not later.get(path)]
    places = {edit.source: path for path in paths if (edit := earlier.get(path)) and edit.source}
    step = {}
    for path in paths:
        origin = later[path].source if path in later else path
        source = places.get(origin, origin) if origin else None
        edit = Edit(_shown(path, earlier, later), _shown(path, later, earlier))
        if edit.after and source and source != path:
            step[path] = replace(edit, source=source)
        elif edit.matters:
            step[path] = edit
    return tuple(summary(step))
