"""Installs edits in the workspace, whole or not at all.

1. The journal is written.
2. Each new file or folder is built near its place, under a temporary name. A full disk shows here.
3. Each original that moves is lifted to a temporary name, so that moves can cross and form rings.
4. Each old one is renamed aside and checked once more, and the new or lifted one is renamed in.
5. The ledger names this journal. That one rename is the moment at which the edits have happened.
6. `settle` deletes what was set aside or, if step 5 was not reached, renames everything back.

Settling needs no free space and can be repeated, so it is also all that recovery has to do.
"""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from appliance.changes import fs, system
from appliance.changes.building import Builder
from appliance.changes.edits import Edit, Edits, Entry, child, from_json, is_folder, name_of, parent, to_json, under
from appliance.changes.ledger import Ledger, State
from appliance.changes.moves import moved_folders
from appliance.changes.names import quoted
from appliance.changes.steps import Contents, Steps
from appliance.core.errors import ConflictError, StorageError

JOURNAL = "journal.json"
_BUILT = "journal.built"
_LIFTED = "journal.lifted"
"""Before this exists, a missing temporary name means "not lifted yet". Afterwards it means "put in its new place"."""


def install(ledger: Ledger, edits: Edits, state: State) -> None:
    """Make the edits and move the ledger to `state`, as one step."""
    workspace = fs.Tree(ledger.workspace)
    copied = workspace.crossing(moved_folders(edits))
    journal = _Journal(ledger, secrets.token_hex(6), {**_closed_folders(edits, workspace), **edits}, copied)
    try:
        fs.save(ledger.folder / JOURNAL, {"token": journal.token, "edits": to_json(journal.edits), "copied": copied})
        journal.build()
        fs.save(ledger.folder / _BUILT, {})
        if journal.steps.lifts:
            journal.lift()
            fs.save(ledger.folder / _LIFTED, {})
        journal.swap()
        ledger.note_workspace()
        ledger.commit(replace(state, journal=journal.token))
    except (OSError, ConflictError, StorageError):
        if (ledger.folder / JOURNAL).exists():
            _settle(ledger, journal)
        if ledger.state.journal != journal.token:
            raise
        return
    # The edits have happened. If tidying fails, the journal stays and it is tried again.
    with suppress(OSError):
        _settle(ledger, journal)


def settle(ledger: Ledger) -> None:
    if document := fs.load(ledger.folder / JOURNAL):
        edits = from_json(document["edits"])
        absent = (
            [drive for drive in ledger.absent_drives() if under([drive], edits)] if ledger.has_workspace() else [""]
        )
        if absent:
            folder = ledger.workspace / absent[0]
            raise StorageError(f"an interrupted change to {folder} cannot be settled until that folder is back")
        _settle(ledger, _Journal(ledger, document["token"], edits, document.get("copied", [])))


def _settle(ledger: Ledger, journal: "_Journal") -> None:
    happened = ledger.state.journal == journal.token
    built, lifted = ledger.folder / _BUILT, ledger.folder / _LIFTED
    if built.exists():
        if not happened and (lifted.exists() or not journal.steps.lifts):
            journal.swap_back()
        _unmark(lifted)
        if not happened:
            journal.put_back()
        _unmark(built)
    journal.tidy(happened)
    os.unlink(ledger.folder / JOURNAL)


def _unmark(file: Path) -> None:
    if file.exists():
        os.unlink(file)
        system.flush([file.parent])


def _is_closed(entry: Entry | None) -> bool:
    return entry is not None and entry.kind == "folder" and entry.mode & 0o700 != 0o700


def _is_own(entry: Entry) -> bool:
    return entry.owner is not None and entry.owner[0] == system.user()


def _closed_folders(edits: Edits, workspace: fs.Tree) -> dict[str, Edit]:
    """Read-only folders that must be opened for a moment. As edits, they get their mode back whatever happens."""
    entries = {folder: workspace.entry(folder, None) for folder in {parent(path) for path in edits} - edits.keys()}
    return {
        folder: Edit(entry, entry)
        for folder, entry in entries.items()
        if entry and _is_closed(entry) and _is_own(entry)
    }


class _Journal:
    def __init__(self, ledger: Ledger, token: str, edits: Edits, copied: list[str]) -> None:
        self.token, self.edits, self.steps = token, edits, Steps(edits, token, set(copied))
        self._workspace = fs.Tree(ledger.workspace)
        self._builder = Builder(edits, self.steps.folder_sources, ledger.blobs, self._workspace)
        self._folders = sorted(path for path, edit in edits.items() if is_folder(edit.before) or is_folder(edit.after))

    def build(self) -> None:
        for path in self._folders:
            if (before := self.edits[path].before) and _is_closed(before) and _is_own(before):
                self._set_mode(path, before.mode | 0o700)
        written = []
        for swap in self.steps.swaps:
            for rest, entry in swap.after.items():
                with self._naming(swap.path + rest):
                    self._builder.create(swap.new + rest, entry, swap.path + rest)
                if entry.kind != "link":
                    written.append(self._workspace.root / (swap.new + rest))
            for rest, entry in swap.after.items():
                if is_folder(entry) and entry.owner:
                    with self._workspace.folder(swap.new + rest) as folder, suppress(PermissionError):
                        os.utime(folder, ns=(entry.mtime_ns, entry.mtime_ns))
        system.flush(written)
        self._flush_folders()

    def lift(self) -> None:
        for lift in reversed(self.steps.lifts):
            self._rename(lift.path, lift.held, lift.path)
            if lift.dropped and not self._holds(lift.held, lift.dropped):
                raise edited_meanwhile(lift.path)
        self._flush_folders()

    def swap(self) -> None:
        for swap in self.steps.swaps:
            if swap.before:
                self._rename(swap.path, swap.old, swap.path)
            unchanged = not swap.before or self._holds(swap.old, swap.before)
            if not unchanged or (swap.fills and self._workspace.status(swap.path)):
                raise edited_meanwhile(swap.path)
            if swap.fills:
                self._rename(swap.new, swap.path, swap.path)
        self._flush_folders()

    def swap_back(self) -> None:
        exists = self._workspace.status
        for swap in reversed(self.steps.swaps):
            set_aside = exists(swap.old)
            swapped_in = swap.fills and not exists(swap.new) and (set_aside or not swap.before)
            if swapped_in and (exists(swap.path) if swap.moved else self._holds(swap.path, swap.after)):
                self._rename(swap.path, swap.new, swap.path)
            if set_aside:
                self._restore(swap.old, swap.path)
        self._flush_folders()

    def put_back(self) -> None:
        for lift in self.steps.lifts:
            if self._workspace.status(lift.held):
                self._restore(lift.held, lift.path)
        self._flush_folders()

    def tidy(self, happened: bool) -> None:
        if happened:
            litter = [swap.old for swap in self.steps.swaps if swap.before]
            litter += [lift.held for lift in self.steps.lifts if lift.dropped]
        else:
            litter = [swap.new for swap in self.steps.swaps if swap.after]
        for path in litter:
            with suppress(*fs.ABSENT), self._workspace.place(path) as place:
                fs.remove(place)
        for path in reversed(self._folders):
            edit = self.edits[path]
            wanted, status = edit.after if happened else edit.before, self._workspace.status(path)
            opened = edit.before if edit.keeps_folder else wanted
            if not (wanted and opened and is_folder(wanted) and status and stat.S_ISDIR(status.st_mode)):
                continue
            if happened and edit.renewed:
                self._builder.renew_folder(path, wanted)
            # Any other mode is one that the owner has set since a crash.
            if stat.S_IMODE(status.st_mode) in {opened.mode, opened.mode | 0o700} - {wanted.mode}:
                self._set_mode(path, wanted.mode)
        self._flush_folders()

    def _restore(self, held: str, path: str) -> None:
        """After a crash the owner may have worked on what was there. Then both versions stay."""
        folder = parent(path) if self._workspace.is_folder(parent(path)) else parent(held)
        if folder != parent(path) or self._workspace.status(path):
            path = child(folder, f"{name_of(path)[:50]}.before-{name_of(held).removeprefix('.appliance-')}")
        self._rename(held, path, path)

    def _holds(self, path: str, expected: Contents) -> bool:
        """Whether just these contents are there. Some file systems invent modes, so those are not compared."""
        present = {"", *(inner[len(path) :] for inner, _ in self._workspace.walk(path))}
        found = ((self._workspace.entry_like(path + rest, entry), entry) for rest, entry in expected.items())
        return present == expected.keys() and all(now and replace(now, mode=e.mode) == e for now, e in found)

    @contextmanager
    def _naming(self, path: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            error.filename = quoted(str(self._workspace.root / path))
            raise

    def _rename(self, source: str, target: str, shown: str) -> None:
        with self._naming(shown), self._workspace.place(source) as old, self._workspace.place(target) as new:
            os.rename(old, new)

    def _set_mode(self, folder: str, mode: int) -> None:
        with self._workspace.folder(folder) as pinned:
            os.chmod(pinned, mode)

    def _flush_folders(self) -> None:
        paths = [path for swap in self.steps.swaps for path in (swap.path, swap.old)]
        paths += [path for lift in self.steps.lifts for path in (lift.path, lift.held)]
        folders = {*map(parent, paths), *(path for path in self._folders if self.edits[path].keeps_folder)}
        system.flush([self._workspace.root / folder for folder in folders if self._workspace.is_folder(folder)])


def edited_meanwhile(path: str) -> ConflictError:
    return ConflictError(f"nothing was changed, because {quoted(path)} was edited at that very moment")
