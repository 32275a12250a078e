"""Builds the items of a review from a set of edits. All of it blocks."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from appliance.changes import fs
from appliance.changes.conflicts import blocked
from appliance.changes.edits import Edit, Edits, Entry, all_ancestors, ancestors, inside, is_folder, parent
from appliance.changes.ledger import Ledger
from appliance.changes.losses import COMPARED_BYTES, find_copies, percent_lost, percent_shrunk
from appliance.changes.moves import moved_folders
from appliance.changes.names import escaped, unquoted
from appliance.changes.selection import groups
from appliance.core.account import kinds_of, summarise
from appliance.core.review import Item, Kind, Loss, Summary
from appliance.core.stage import Change

_MOST_COMPARED_BYTES = 256 * 2**20
"""Of all files together. Past it, sizes alone tell what is lost."""
_MOST_NAMED_IN_A_FOLDER = 200
"""A larger folder that is deleted whole is one loss in a summary."""


@dataclass
class Reviewed:
    """One set of a run's edits."""

    ledger: Ledger
    edits: Edits
    changes: Sequence[Change]
    applied: bool
    hidden: Callable[[str, bool], bool]

    @cached_property
    def _kinds(self) -> list[tuple[str, Change, Kind]]:
        """What takes the place of a folder that moved away replaces nothing, though the list omits that move."""
        kinds = [(unquoted(change.path), change, kind) for change, kind in kinds_of(self.changes)]
        over = {path for path, _, kind in kinds if kind == "replaced" and is_folder(self.edits[path].before)}
        if vacated := over and over & set(moved_folders(self.edits).values()):
            return [(path, change, "moved" if path in vacated else kind) for path, change, kind in kinds]
        return kinds

    @cached_property
    def rewritten(self) -> dict[str, tuple[Entry, Entry]]:
        """The files that get new content, each with its old and new version."""
        found = {}
        for path, _, kind in self._kinds:
            edit = self.edits[path]
            if kind in ("modified", "moved") and not edit.renamed:
                old, new = self.edits.get(edit.source or path, edit).before, edit.after
                if old and new and old.kind == new.kind == "file" and old.sha256 != new.sha256:
                    found[path] = old, new
        return found

    def items(self, measured: Mapping[str, int], pictures: Collection[str], *, to_choose: bool) -> list[Item]:
        """The losses first. `to_choose` adds groups and conflicts.

        `measured` has the percent that documents lose. `pictures` with new content count as replaced.
        """
        losses = self._losses({**measured, **dict.fromkeys(pictures, 100)})
        conflicts = blocked(self.edits, self.ledger, backwards=self.applied) if to_choose else {}
        numbers = self._group_numbers() if to_choose else {}
        items = []
        for path, change, kind in self._kinds:
            edit = self.edits[path]
            row: dict[str, Any] = {"path": change.path, "kind": kind, "folder": edit.of_folder}
            if change.moved_from:
                source = self.edits[unquoted(change.moved_from)]
                row |= {"moved_from": change.moved_from, "only_moved": kind == "moved" and source.before == edit.after}
            elif kind == "modified" and (path in pictures or _changes_kind(edit)):
                row["kind"] = "replaced"
            items.append(Item(**row, loss=losses.get(path), group=numbers.get(path), conflict=conflicts.get(path)))
        items += self._folders_in_conflict(conflicts)
        return sorted(items, key=lambda item: item.loss is None)

    def summary(self, items: Sequence[Item]) -> Summary:
        deleted = [item.path for item in items if item.kind == "deleted"]
        if len(deleted) <= _MOST_NAMED_IN_A_FOLDER:
            return summarise(items)
        left = all_ancestors(edit.source for edit in self.edits.values() if edit.source)
        gone = {path for path, edit in self.edits.items() if is_folder(edit.before) and not edit.after} - left
        tops = {path: folders[-1] for path in deleted if (folders := [f for f in ancestors(path) if f in gone])}
        sizes = {folder: n for folder, n in Counter(tops.values()).items() if n > _MOST_NAMED_IN_A_FOLDER}
        whole = [Item(path=escaped(f), kind="deleted", folder=True, files=n, loss=Loss()) for f, n in sizes.items()]
        return summarise([*whole, *(item for item in items if tops.get(item.path) not in sizes)])

    def _losses(self, measured: Mapping[str, int]) -> dict[str, Loss]:
        lost: dict[str, tuple[Entry, int]] = {}
        for path, _, kind in self._kinds:
            before = self.edits[path].before
            if (
                before
                and not is_folder(before)
                and (kind in ("deleted", "replaced") or (kind == "modified" and _changes_kind(self.edits[path])))
            ):
                lost[path] = before, 100
        room = _MOST_COMPARED_BYTES
        for path, (old, new) in self.rewritten.items():
            room -= min(old.size, COMPARED_BYTES)
            if percent := measured[path] if path in measured else self._percent(old, new, read=room >= 0):
                lost[path] = old, percent
        files = {
            path: entry for path, (entry, _) in lost.items() if entry.kind == "file" and entry.size and path[0] != "/"
        }
        copies, searched = self._copies(list(files.values()))
        return {
            path: Loss(percent=percent, copy_at=copies.get(entry.content), searched=searched)
            if path in files
            else Loss(percent=percent)
            for path, (entry, percent) in lost.items()
        }

    def _percent(self, old: Entry, new: Entry, *, read: bool) -> int:
        if read:
            with suppress(FileNotFoundError):  # The undo data has been pruned.
                starts = (self.ledger.blobs.start(entry.content, COMPARED_BYTES) for entry in (old, new))
                beyond = percent_shrunk(old.size, new.size) if old.size > COMPARED_BYTES else 0
                return max(percent_lost(*starts), beyond)
        return percent_shrunk(old.size, new.size)

    def _copies(self, lost: list[Entry]) -> tuple[dict[str, str], bool]:
        if not lost or not self.ledger.has_workspace():
            return {}, False
        pending = {} if self.applied else inside(self.edits)
        copies, searched = find_copies(lost, pending, fs.Tree(self.ledger.workspace), self.hidden)
        return {digest: escaped(path) for digest, path in copies.items()}, searched

    def _group_numbers(self) -> dict[str, int]:
        """A move alone is one item, and needs no number."""
        group_of = groups(self.edits)
        sizes = Counter(group_of[path] for path, _, _ in self._kinds if path in group_of)
        numbers = {group: number for number, group in enumerate((g for g, size in sizes.items() if size > 1), 1)}
        return {path: numbers[group] for path, group in group_of.items() if group in numbers}

    def _folders_in_conflict(self, conflicts: Mapping[str, str]) -> Iterator[Item]:
        """A folder that cannot go is listed, unless a change in it already shows a conflict."""
        told = all_ancestors(conflicts) | {path for path, _, _ in self._kinds if path in conflicts}
        for path in sorted((conflicts.keys() - told) & {parent(path) for path in self.edits} if conflicts else ()):
            kind: Kind = "added" if self.edits[path].after else "deleted"
            yield Item(path=escaped(path), kind=kind, folder=True, conflict=conflicts[path])


def _changes_kind(edit: Edit) -> bool:
    return edit.before is not None and edit.after is not None and edit.before.kind != edit.after.kind
