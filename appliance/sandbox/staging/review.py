"""What a person is shown of a stage: its review, its diff and its files."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import TypeVar

from appliance.changes import fs
from appliance.changes.conflicts import blocked
from appliance.changes.edits import Edit, Edits, Entry, inside, outside
from appliance.changes.ledger import Ledger
from appliance.changes.moves import all_moves, moved_files
from appliance.changes.names import quoted, unescaped
from appliance.changes.patch import MAX_BYTES, MAX_FILE_BYTES, Describes, Versions, comment, commented, patch
from appliance.changes.review import Reviewed
from appliance.changes.selection import named, summary
from appliance.changes.transaction import PRUNED
from appliance.core.documents import Reader
from appliance.core.errors import ConflictError, NotFoundError, TooLargeError
from appliance.core.formats.listing import first_of
from appliance.core.review import Item, Of, Review, Standing, Summary, Version
from appliance.documents.kinds import kind_by_name
from appliance.sandbox.locks import holding, in_thread
from appliance.sandbox.mounts.plan import MountPlan
from appliance.sandbox.staging import document_changes, external_files
from appliance.sandbox.staging.holds import holds

T = TypeVar("T")

_MOST_CONFLICTS_SHOWN = 20


class Reviewer:
    """For one request."""

    def __init__(
        self, ledger: Ledger, plan: MountPlan, reader: Reader | None, contents: threading.Lock, undo_mb: int
    ) -> None:
        """Without a reader, documents count as binary files. `contents` keeps stored files from being deleted."""
        self._ledger, self._plan, self._reader, self._contents, self._undo_mb = ledger, plan, reader, contents, undo_mb
        self._state, self._workspace = ledger.state, fs.Tree(ledger.workspace)
        self._documents: list[Versions] = []

    async def review(self, of: Of | None) -> Review:
        reviewed = await self._locked(lambda: self._reviewed(of))
        items, short = await self._items(reviewed, to_choose=True)
        reasons = await in_thread(lambda: self._holds(reviewed))
        items = () if reviewed.applied and self._state.pruned else items
        return Review(of=self._which(of), snapshot=self._state.snapshot, summary=short, items=items, holds=reasons)

    async def standing(self) -> Standing:
        sets = await in_thread(lambda: (self._reviewed("staged"), self._reviewed("applied")))
        staged, applied = [(await self._items(each, to_choose=False))[1] if each.edits else Summary() for each in sets]
        return Standing(staged=staged, applied=applied, set_aside=self._state.set_aside)

    async def diff(self, paths: Sequence[str] | None, of: Of | None, *, binary: bool) -> bytes:
        notes, body = await self._locked(lambda: self._patch(self._reviewed(of), paths, binary))
        return notes + await self._described() + body

    async def theirs(self, paths: Sequence[str] | None, of: Of | None) -> bytes:
        notes = await self._locked(lambda: b"".join(self._conflicts(self._reviewed(of), paths)))
        return notes + await self._described()

    async def read(self, name: str, version: Version, of: Of | None) -> bytes:
        return await self._locked(lambda: self._read(name, version, of))

    async def _locked(self, work: Callable[[], T]) -> T:
        return await in_thread(holding(self._contents, work))

    def _which(self, of: Of | None) -> Of:
        return of if of is not None else "staged" if self._state.staged or not self._state.applied else "applied"

    def _reviewed(self, of: Of | None) -> Reviewed:
        state, ledger, hidden = self._state, self._ledger, self._plan.rules.hidden
        match self._which(of):
            case "staged":
                return Reviewed(ledger, state.staged, state.changes, False, hidden)
            case "applied":
                return Reviewed(ledger, state.applied, state.applied_changes, True, hidden)
            case number if number in state.set_aside:
                edits = ledger.set_aside_at(number)
            case number if 0 <= number <= state.snapshot:
                edits = ledger.staged_at(number) if number >= state.earliest else {}
            case _:
                raise NotFoundError(f"this run keeps no set of changes with the number {of}")
        return Reviewed(ledger, edits, summary(edits), False, hidden)

    def _holds(self, reviewed: Reviewed) -> tuple[str, ...]:
        return () if reviewed.applied else tuple(holds(self._ledger, reviewed.edits, self._plan, self._undo_mb))

    async def _items(self, reviewed: Reviewed, *, to_choose: bool) -> tuple[tuple[Item, ...], Summary]:
        def documents() -> Iterator[Versions]:
            for path, entries in reviewed.rewritten.items():
                if document_changes.is_document(path) and max(entry.size for entry in entries) <= MAX_FILE_BYTES:
                    with suppress(FileNotFoundError):  # The undo data has been pruned.
                        yield Versions(path, *(self._ledger.blobs.read(entry.content) for entry in entries))

        def items() -> tuple[tuple[Item, ...], Summary]:
            pictures = {path for path in reviewed.rewritten if kind_by_name(path) == "picture"}
            found = reviewed.items(measured, pictures, to_choose=to_choose)
            return tuple(found), reviewed.summary(found)

        files = await self._locked(lambda: list(islice(documents(), document_changes.MOST_DOCUMENTS)))
        measured = await document_changes.percents_lost(self._reader, files) if files and self._reader else {}
        return await self._locked(items)

    def _describes(self, file: Versions) -> bool:
        room = self._reader is not None and len(self._documents) < document_changes.MOST_DOCUMENTS
        if taken := room and document_changes.is_document(file.path, file.new or file.old):
            self._documents.append(file)
        return taken

    async def _described(self) -> bytes:
        reader, files = self._reader, self._documents
        return await document_changes.as_comments(reader, files) if files and reader else b""

    def _patch(self, reviewed: Reviewed, paths: Sequence[str] | None, binary: bool) -> tuple[bytes, bytes]:
        if reviewed.applied and self._state.pruned:
            raise NotFoundError(PRUNED)
        edits, read = reviewed.edits, self._ledger.blobs.read
        if paths is not None:
            edits = _only(edits, named(edits, paths))
        notes = [comment(f"Waits for you, because {why}") for why in (self._holds(reviewed) if paths is None else ())]
        notes += external_files.as_comments(outside(edits), read)
        if hidden := self._hidden(edits):
            notes.append(comment(f"not shown, because they are hidden: {first_of(sorted(hidden), 10, quoted)}"))
        shown = {path: edit for path, edit in inside(edits).items() if path not in hidden}
        most = MAX_FILE_BYTES if paths is None else MAX_BYTES // 2
        body = patch(
            shown,
            read,
            lambda path: self._moved(reviewed, path),
            binary=binary,
            file_bytes=most,
            describes=self._describes,
        )
        return b"".join(notes), body

    def _hidden(self, edits: Edits) -> set[str]:
        """With the other ends of their moves."""
        hidden = self._plan.rules.hidden
        found = {path for path, edit in inside(edits).items() if hidden(path, edit.of_folder)}
        return found.union(*(pair for pair in moved_files(edits).items() if found and not found.isdisjoint(pair)))

    def _conflicts(self, reviewed: Reviewed, paths: Sequence[str] | None) -> Iterator[bytes]:
        """Each conflict, with what was changed outside the run. All of it is comments."""
        edits = reviewed.edits
        wanted = edits.keys() if paths is None else _only(edits, named(edits, paths)).keys()
        reasons = blocked(edits, self._ledger, backwards=reviewed.applied)
        shown = sorted((reasons.keys() & wanted) - self._hidden(edits)) if reasons else []
        for path in shown[:_MOST_CONFLICTS_SHOWN]:
            yield comment(f"Conflict: {quoted(path)} {reasons[path]}")
            expected = edits[path].after if reviewed.applied else edits[path].before
            with suppress(OSError, NotFoundError, TooLargeError):
                now = self._now(path, MAX_FILE_BYTES)
                # In a race the stored original is already the owner's version, so all of that is shown.
                known = expected and expected.kind == "file" and not (expected.unread or edits[path].raced)
                old = self._ledger.blobs.read(expected.content) if expected and known else None
                if old != now and (old is not None or edits[path].raced or expected is None):
                    yield from _in_comments(path, old, now, self._describes)
        if more := shown[_MOST_CONFLICTS_SHOWN:]:
            yield comment(f"{len(more):,} more conflicts are left out. Name a path to see its own.")

    def _now(self, path: str, most: int) -> bytes:
        if (content := self._workspace.read(path, most + 1)) is None:
            raise NotFoundError(f"there is no file {quoted(path)} now")
        if len(content) > most:
            raise TooLargeError(f"{quoted(path)} is larger than the limit of {most // 2**20} MB")
        return content

    def _moved(self, reviewed: Reviewed, path: str) -> bytes:
        """A file that only moves is not in the store. It is read from the workspace, at whichever end it now is."""
        edit = reviewed.edits[path]
        end = path if reviewed.applied else edit.source or path
        if self._workspace.entry(end, None) != edit.after:
            raise ConflictError(
                f"the run only moved {quoted(path)}, and it has been changed since; it is not in the stage"
            )
        return self._now(end, MAX_BYTES)

    def _read(self, name: str, version: Version, of: Of | None) -> bytes:
        path, state, hidden = unescaped(name), self._state, self._plan.rules.hidden
        sets: Sequence[Of] = ("staged", "applied", *reversed(state.set_aside)) if of is None else (of,)
        reviewed = next((each for each in map(self._reviewed, sets) if path in each.edits), None)
        edit = reviewed.edits[path] if reviewed else Edit(None, None)
        if reviewed is None or any(hidden(end, False) for end in (path, edit.source) if end and end[0] != "/"):
            raise NotFoundError(f"{name!r} is not a file that the run added or changed")
        if version == "now":
            return self._now(path, MAX_BYTES)
        if version == "after":
            return self._content(reviewed, name, edit.after, path)
        moves = all_moves(reviewed.edits)
        targets = {source: target for target, source in moves.items()}
        # What a move replaced is the `before` of its path. Otherwise that is the file which moved there.
        origin = path if edit.before and path not in targets else edit.source or path
        return self._content(reviewed, name, reviewed.edits[origin].before, targets.get(origin, path))

    def _content(self, reviewed: Reviewed, name: str, entry: Entry | None, moved_to: str) -> bytes:
        if entry is None or entry.kind not in ("file", "link"):
            raise NotFoundError(f"{name!r} is not a file that the run added or changed")
        if entry.kind == "link":
            return os.fsencode(entry.content)
        if reviewed.applied and self._state.pruned:
            # The stage's copy has gone, but a chat with no folder is the only way to the file that it saved.
            if (now := self._workspace.entry(moved_to)) and now.content == entry.content:
                return self._now(moved_to, MAX_BYTES)
            raise NotFoundError(PRUNED)
        if entry.size > MAX_BYTES:
            raise TooLargeError(
                f"{name!r} is larger than the limit of {MAX_BYTES // 2**20} MB; apply the run to get it"
            )
        return self._moved(reviewed, moved_to) if entry.unread else self._ledger.blobs.read(entry.content)


def _only(edits: Edits, paths: set[str]) -> dict[str, Edit]:
    """The edits of these items alone. A file that moves away and a new one in its place share a path, and no more."""
    moves = moved_files(edits)
    paths = paths | {path for path, source in moves.items() if source in paths and not edits[source].after}
    found, left = {path: edits[path] for path in paths}, set(moves.values())
    sources = {moves[path] for path in paths & moves.keys()}
    found |= {path: replace(edits[path], before=None) for path in (paths & left) - sources}
    return found | {source: Edit(edits[source].before, None) for source in sources - paths}


def _in_comments(path: str, old: bytes | None, new: bytes, describes: Describes) -> Iterator[bytes]:
    contents = {"old": old or b"", "new": new}
    before, after = (Entry("file", 0o644, name, len(content)) for name, content in contents.items())
    shown = patch({path: Edit(None if old is None else before, after)}, contents.__getitem__, describes=describes)
    if hunks := shown.partition(b"\n@@")[2]:
        yield comment("Its version outside the run:")
        yield from commented([b"@@" + hunks])
