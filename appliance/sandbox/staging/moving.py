"""Stages the move of a file or a folder without copying any data."""

import posixpath
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from appliance.changes.edits import Edit, Entry, ancestors, buried, child, is_folder, name_of, outside, parent, under
from appliance.changes.fs import Tree
from appliance.changes.ledger import Ledger
from appliance.changes.names import escaped, quoted
from appliance.core.errors import NotFoundError, UsageError
from appliance.core.stage import Moved
from appliance.sandbox.mounts.path_policy import Rules
from appliance.sandbox.mounts.plan import Sight
from appliance.sandbox.staging.capture import changes_between
from appliance.sandbox.staging.layer import MAX_PATH

MOST_FILES = 500_000
_MOST_READ, _READ_BYTES = 1000, 64 * 2**20
_NEW_FOLDER = Entry("folder", 0o755)


class Move:
    def __init__(self, ledger: Ledger, rules: Rules, sight: Sight, most_copied: int) -> None:
        """`most_copied` is the bytes that may go to another drive, since they pass through the stage."""
        self._ledger, self._rules, self._sight, self._most_copied = ledger, rules, sight, most_copied
        self._workspace = Tree(ledger.workspace)
        self._device = cache(self._workspace.device)
        self._room_to_read = _READ_BYTES
        self._start()

    def _start(self) -> None:
        self._edits, self._touched, self._copied = dict(self._sight.staged), set[str](), 0
        self._followed = {edit.source for edit in self._edits.values()}

    def one(self, source: str, destination: str) -> Moved:
        """Raises `UsageError`, with nothing staged, if any part of it cannot move."""
        into_folder = destination.endswith("/")
        source, destination = _plain(source), _plain(destination)
        if into_folder or is_folder(self._shown(destination)):
            destination = child(destination, name_of(source))
        self._add(source, destination)
        if refused := self._commit():
            raise _refusal(min(refused), refused[min(refused)])
        return Moved(escaped(destination), changes_between(self._sight.staged, self._edits, self._touched))

    def many(self, pairs: Sequence[tuple[str, str]]) -> dict[str, str]:
        """Returns the sources that could not move, each with its reason. The others do."""
        reasons: dict[str, str] = {}
        while True:
            paths: dict[str, set[str]] = {}
            for source, destination in (pair for pair in pairs if pair[0] not in reasons):
                try:
                    paths[source] = self._add(_plain(source), _plain(destination))
                except UsageError as error:
                    reasons[source] = str(error)
            if not paths or not (refused := self._commit()):
                return reasons
            blamed = {source: min(hit) for source, own in paths.items() if (hit := own & refused.keys())}
            for source, path in (blamed or dict.fromkeys(paths, min(refused))).items():
                reasons[source] = str(_refusal(path, refused[path]))
            self._start()

    def _add(self, source: str, destination: str) -> set[str]:
        """Returns the paths that it touches. It changes nothing if it raises."""
        self._check_source(source)
        self._check_destination(source, destination)
        paths = {old: destination + old[len(source) :] for old in self._contents(source)}
        self._check_places(paths, parent(destination))
        made = [folder for folder in ancestors(destination) if not self._shown(folder)]
        for folder in made:
            self._put(folder, Edit(None, _NEW_FOLDER))
        for old, new in paths.items():
            self._carry(old, new)
        touched = {*paths, *paths.values(), *made}
        for path in touched:
            if path in self._edits and not self._edits[path].matters:
                del self._edits[path]
        self._touched |= touched
        return touched

    def _commit(self) -> dict[str, str]:
        """Unless the rules refuse some paths. Returns those, each with its reason."""
        staged, refused = self._rules.admit(self._edits, self._sight.barred)
        if not refused:
            self._ledger.create()
            self._ledger.commit(self._ledger.advanced({**staged, **outside(self._ledger.state.staged)}))
        return refused

    def _check_source(self, source: str) -> None:
        if not source:
            raise UsageError("the workspace itself cannot be moved")
        self._check_allowed(source)
        if self._shown(source) is None:
            raise NotFoundError(f"there is no file or folder {quoted(source)}")

    def _check_destination(self, source: str, destination: str) -> None:
        if destination == source or source in ancestors(destination):
            raise UsageError(f"{quoted(source)} cannot be moved onto or into itself")
        if any(len(name.encode(errors="surrogateescape")) > 255 for name in destination.split("/")):
            raise UsageError("a name can have at most 255 bytes")
        self._check_allowed(destination)
        if self._shown(destination):
            raise UsageError(f"{quoted(destination)} already exists; choose another name")
        for folder in ancestors(destination):
            if (entry := self._shown(folder)) and not is_folder(entry):
                raise UsageError(f"{quoted(folder)} is a {entry.kind}, not a folder")

    def _check_allowed(self, path: str) -> None:
        if reason := self._rules.forbidden(path, False, self._sight.barred):
            raise _refusal(path, reason)

    def _check_places(self, paths: dict[str, str], target_folder: str) -> None:
        if len(paths) > MOST_FILES:
            raise UsageError(f"one move can take at most {MOST_FILES:,} files")
        device, copied = self._device(target_folder), self._copied
        for old, new in paths.items():
            self._check_allowed(old)
            if len(new.encode(errors="surrogateescape")) > MAX_PATH:
                raise UsageError(f"a path would be longer than the limit of {MAX_PATH} bytes")
            edit = self._edits.get(old)
            original = old if edit is None else edit.source if edit.renamed else None
            if original and self._device(parent(original)) != device:
                copied += entry.size if (entry := self._shown(old)) else 0
        if copied > self._most_copied:
            most = self._most_copied // 2**20
            raise UsageError(f"a move to another drive is a copy, and may take {most} MB (sandbox.staged_mb)")
        self._copied = copied

    def _shown(self, path: str) -> Entry | None:
        if path in self._edits:
            return self._edits[path].after
        return None if buried(path, self._edits) else self._workspace.entry(path, None)

    def _contents(self, source: str) -> list[str]:
        if not is_folder(self._shown(source)):
            return [source]

        def entered(folder: str) -> bool:
            return folder not in self._sight.masked and (
                folder not in self._edits or is_folder(self._edits[folder].after)
            )

        present = [path for path, _ in self._workspace.walk(source, entered) if path not in self._edits]
        return [source, *present, *(path for path in under([source], self._edits) if self._edits[path].after)]

    def _carry(self, old: str, new: str) -> None:
        if (edit := self._edits.get(old)) is None:
            entry = self._original(old)
            edit = Edit(entry, entry, source=None if is_folder(entry) else old, renamed=not is_folder(entry))
        elif not (edit.source or old in self._followed) and edit.before and edit.after:
            edited = edit.before.kind == edit.after.kind != "folder"
            edit = replace(edit, source=old if edited else None)
        self._edits[old] = Edit(edit.before, None, edit.raced)
        self._followed.add(edit.source)
        self._put(new, edit)

    def _original(self, path: str) -> Entry | None:
        """The first few are read, so that a new date alone is no conflict."""
        entry = self._workspace.entry(path, None)
        if entry and entry.unread and (cost := max(entry.size, _READ_BYTES // _MOST_READ)) <= self._room_to_read:
            self._room_to_read -= cost
            with suppress(PermissionError):
                entry = read.as_unread() if (read := self._workspace.entry(path)) else None
        return entry

    def _put(self, path: str, arriving: Edit) -> None:
        there = self._edits.get(path, Edit(None, None))
        if arriving.source == path:
            self._followed.discard(path)
            self._edits[path] = Edit(there.before, there.before if arriving.renamed else arriving.after, there.raced)
        else:
            self._edits[path] = Edit(there.before, arriving.after, there.raced, arriving.source, arriving.renamed)


def _refusal(path: str, reason: str) -> UsageError:
    return UsageError(f"{quoted(path)} {reason}, so nothing was moved")


def _plain(path: str) -> str:
    plain = posixpath.normpath(path)
    if plain.startswith("/") or plain.split("/")[0] == "..":
        raise UsageError(f"{quoted(path)} is outside the workspace")
    return "" if plain == "." else plain
