"""Installs edits in the workspace, whole or not at all.

1. The journal is written.
2. Each new file or folder is built beside its place, under a temporary name. A full disk shows here.
3. Each old one is renamed aside and checked once more, and the new one is renamed in.
4. The ledger names this journal. That one rename is the moment at which the edits have happened.
5. `settle` deletes what was set aside or, if step 4 was not reached, renames everything back.

Settling needs no free space and can be repeated, so it is also all that recovery has to do.
"""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from appliance.changes import fs
from appliance.changes.edits import Edit, Edits, Entry, from_json, is_folder, parent, to_json
from appliance.changes.ledger import Ledger, State
from appliance.changes.names import quoted
from appliance.core.errors import ConflictError, StorageError

JOURNAL = "journal.json"
_BUILT = "journal.built"


@dataclass
class _Swap:
    """A path that is replaced as a whole. What it holds is keyed by the rest of its path, parents first."""

    path: str
    new: str
    old: str
    before: dict[str, Entry] = field(default_factory=dict)
    after: dict[str, Entry] = field(default_factory=dict)


def install(ledger: Ledger, edits: Edits, state: State) -> None:
    """Make the edits and move the ledger to `state`, as one step."""
    workspace = fs.Tree(ledger.workspace)
    journal = _Journal(ledger, secrets.token_hex(6), {**_closed_folders(edits, workspace), **edits})
    try:
        fs.save(ledger.folder / JOURNAL, {"token": journal.token, "edits": to_json(journal.edits)})
        journal.build()
        fs.save(ledger.folder / _BUILT, {})
        journal.swap()
        ledger.commit(replace(state, journal=journal.token))
    except (OSError, ConflictError, StorageError):
        settle(ledger)
        if ledger.state.journal != journal.token:
            raise
    # The edits have happened. If tidying fails, the journal stays and it is tried again.
    with suppress(OSError):
        settle(ledger)


def settle(ledger: Ledger) -> None:
    document = fs.load(ledger.folder / JOURNAL)
    if document is None:
        return
    if not ledger.workspace.is_dir():
        raise StorageError(f"an interrupted change to {ledger.workspace} cannot be settled until that folder is back")
    journal = _Journal(ledger, document["token"], from_json(document["edits"]))
    happened = ledger.state.journal == journal.token
    if (ledger.folder / _BUILT).exists():
        if not happened:
            journal.swap_back()
        os.unlink(ledger.folder / _BUILT)
        fs.flush([ledger.folder])
    journal.tidy(happened)
    os.unlink(ledger.folder / JOURNAL)


def _closed_folders(edits: Edits, workspace: fs.Tree) -> dict[str, Edit]:
    """Read-only folders that must be opened for a moment. As edits, they get their mode back whatever happens."""
    entries = {folder: workspace.entry(folder) for folder in {parent(path) for path in edits} - edits.keys()}
    return {
        folder: Edit(entry, entry)
        for folder, entry in entries.items()
        if entry and entry.mode & 0o700 != 0o700 and entry.owner and entry.owner[0] == os.geteuid()
    }


class _Journal:
    def __init__(self, ledger: Ledger, token: str, edits: Edits) -> None:
        self.token, self.edits = token, edits
        self._blobs, self._workspace = ledger.blobs, fs.Tree(ledger.workspace)

    @cached_property
    def _swaps(self) -> list[_Swap]:
        swaps: list[_Swap] = []
        holder: dict[str, _Swap] = {}
        for path, edit in sorted(self.edits.items()):
            if edit.keeps_folder:
                continue
            if parent(path) not in holder:
                name = os.path.join(parent(path), f".appliance-{self.token}-{len(swaps)}")
                swaps.append(_Swap(path, f"{name}.new", f"{name}.old"))
            swap = holder[path] = holder.get(parent(path), swaps[-1])
            for side, entry in ((swap.before, edit.before), (swap.after, edit.after)):
                if entry:
                    side[path[len(swap.path) :]] = entry
        return swaps

    def _folder_modes(self) -> Iterator[tuple[str, int, int]]:
        for path, edit in sorted(self.edits.items()):
            if edit.keeps_folder and edit.before and edit.after:
                yield path, edit.before.mode, edit.after.mode

    def build(self) -> None:
        for path, before, _ in self._folder_modes():
            self._set_mode(path, before | 0o700)
        written = []
        for swap in self._swaps:
            for rest, entry in swap.after.items():
                with self._naming(swap.path + rest):
                    self._create(swap.new + rest, entry, swap.path + rest)
                if entry.kind != "link":
                    written.append(self._workspace.root / (swap.new + rest))
            for rest, entry in reversed(swap.after.items()):
                if is_folder(entry):
                    self._set_mode(swap.new + rest, entry.mode)
        fs.flush(written)
        self._flush_folders()

    def swap(self) -> None:
        for swap in self._swaps:
            if swap.before:
                self._rename(swap.path, swap.old)
            unchanged = not swap.before or self._holds(swap.old, swap.before)
            if not unchanged or (swap.after and self._workspace.status(swap.path)):
                raise ConflictError(f"nothing was changed, because {quoted(swap.path)} was edited at that very moment")
            if swap.after:
                self._rename(swap.new, swap.path)
        self._flush_folders()

    def swap_back(self) -> None:
        exists = self._workspace.status
        for swap in reversed(self._swaps):
            set_aside = exists(swap.old)
            swapped_in = swap.after and not exists(swap.new) and (set_aside or not swap.before)
            if swapped_in and self._holds(swap.path, swap.after):
                self._rename(swap.path, swap.new)
            if set_aside:
                # After a crash the owner may have worked on what was there. Then both versions stay.
                rescued = os.path.join(
                    parent(swap.path), f"{os.path.basename(swap.path)[:50]}.before-{swap.old[-12:-4]}"
                )
                self._rename(swap.old, rescued if exists(swap.path) else swap.path)
        self._flush_folders()

    def tidy(self, happened: bool) -> None:
        for swap in self._swaps:
            with suppress(*fs.ABSENT), self._workspace.place(swap.old if happened else swap.new) as place:
                fs.remove(place)
        for path, before, after in reversed(list(self._folder_modes())):
            status = self._workspace.status(path)
            if status and status.st_mode == stat.S_IFDIR | before | 0o700:
                self._set_mode(path, after if happened else before)
        self._flush_folders()

    def _create(self, path: str, entry: Entry, replaces: str) -> None:
        like = self._workspace.status(replaces) or self._workspace.status(parent(path))
        with self._workspace.place(path) as place:
            if entry.kind == "folder":
                os.mkdir(place, 0o700)
            elif entry.kind == "link":
                os.symlink(entry.content, place)
            else:
                with open(os.open(place, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                    self._blobs.copy(entry.content, file)
                    file.flush()
                    self._dress(file.fileno(), entry, replaces, like)
                return
            with suppress(PermissionError):
                os.chown(place, *_owner(entry, like), follow_symlinks=False)

    def _dress(self, file: int, entry: Entry, replaces: str, like: os.stat_result | None) -> None:
        """Give a new file the owner and the attributes, access lists among them, of the one that it replaces."""
        with suppress(PermissionError):
            os.chown(file, *_owner(entry, like))
        with suppress(OSError), self._workspace.place(replaces) as old:
            for name in os.listxattr(old, follow_symlinks=False):
                if name.startswith("user.") or name == "system.posix_acl_access":
                    os.setxattr(file, name, os.getxattr(old, name, follow_symlinks=False))
        status = os.fstat(file)
        restored = entry.owner == (status.st_uid, status.st_gid)
        os.chmod(file, entry.mode if restored else entry.mode & ~0o6000)
        # A moved photo keeps its date. An edited file is dated now, or a build made meanwhile would seem newer.
        before = self.edits[replaces].before
        if entry.owner or before is None or before.content == entry.content:
            os.utime(file, ns=(entry.mtime_ns, entry.mtime_ns))

    def _holds(self, path: str, expected: dict[str, Entry]) -> bool:
        """Whether just these contents are there. Some file systems invent modes, so those are not compared."""
        present = {"", *(inner[len(path) :] for inner, _ in self._workspace.walk(path))}
        found = ((self._workspace.entry(path + rest), entry) for rest, entry in expected.items())
        return present == expected.keys() and all(now and replace(now, mode=e.mode) == e for now, e in found)

    @contextmanager
    def _naming(self, path: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            error.filename = quoted(str(self._workspace.root / path))
            raise

    def _rename(self, source: str, target: str) -> None:
        with self._naming(source), self._workspace.folder(parent(source)) as folder:
            os.rename(f"{folder}/{os.path.basename(source)}", f"{folder}/{os.path.basename(target)}")

    def _set_mode(self, folder: str, mode: int) -> None:
        with self._workspace.folder(folder) as pinned:
            os.chmod(pinned, mode)

    def _flush_folders(self) -> None:
        folders = {parent(swap.path) for swap in self._swaps} | {path for path, _, _ in self._folder_modes()}
        present = (folder for folder in folders if (s := self._workspace.status(folder)) and stat.S_ISDIR(s.st_mode))
        fs.flush([self._workspace.root / folder for folder in present])


def _owner(entry: Entry, like: os.stat_result | None) -> tuple[int, int]:
    """An original goes back to whom it belonged. Anything else belongs with what it replaces, or with its folder."""
    if entry.owner:
        return entry.owner
    if like is None or (os.geteuid() != 0 and stat.S_ISDIR(like.st_mode)):
        return -1, -1
    return (like.st_uid if os.geteuid() == 0 else -1), like.st_gid
