"""What the owner edited between two messages of a conversation, and a command may since have written over.

The model may have written from the text that it saw earlier, or the command may only have changed one line. Nobody can
tell which, so this is no conflict, which could never be applied. The change waits for a person if it drops the edit.

For each such file, `unseen.json` has the digest of the run's own last version, if there is one, of the owner's, and of
the latest one that a command plainly made from the owner's.
"""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from appliance.changes import fs
from appliance.changes.edits import Edit, Edits, Entry, differing, same_content
from appliance.changes.ledger import Ledger
from appliance.changes.losses import COMPARED_BYTES
from appliance.changes.moves import moved_files
from appliance.sandbox.staging.baseline import Notes

_FILE = "unseen.json"


class Recall(NamedTuple):
    """A command in a later message of a conversation, and what it may have been written from."""

    first_ns: int = 0
    """The first message's time. What the model knows of a file may be that old."""
    command: str = ""
    digests: Sequence[str] = ()
    shown: str = ""
    named: str = ""
    shown_before: str = ""
    """These four are as in `Known`."""


def note(ledger: Ledger, earlier: Edits, later: Edits, notes: Notes, recall: Recall) -> None:
    """For the originals that one command has written over."""
    versions, history, changed = _load(ledger), notes.history, notes.changed_since(recall.first_ns)
    taken_back = cache(lambda: {path for number in history.state.set_aside for path in history.set_aside_at(number)})
    globs = {word.removeprefix("./") for word in re.findall(r"[^\s'\";|&()<>]+", recall.named) if "*" in word}

    def was_named(path: str) -> bool:
        return any(name in recall.named for name in path.split("/")) or any(fnmatchcase(path, glob) for glob in globs)

    def note_first_write(path: str, original: Entry) -> None:
        own = applied.after if (applied := history.state.applied.get(path)) else None
        if not recall.first_ns or original.content.startswith(tuple(recall.digests)):
            versions.pop(path, None)
        elif not changed(path) or not (own or was_named(path)):
            return
        elif _is_shown(text := _start(ledger, original.content), recall.shown):
            versions.pop(path, None)
        elif not own and _is_shown(text, recall.shown_before):
            return  # Only its dates are new, or at least none of its lines.
        elif own and same_content(replace(own, mode=original.mode), original):
            return
        # An undo leaves a file looking changed, but gives it its old date back.
        elif original.mtime_ns > recall.first_ns or path not in taken_back():
            older = own.sha256 if own and own.kind == "file" else ""
            versions[path] = [versions.get(path, [older])[0], original.content]

    for path in differing(earlier, later) if recall.first_ns or versions else ():
        if (original := _stored_original(later.get(path))) is None:
            continue
        if not _stored_original(earlier.get(path)):
            note_first_write(path, original)
        last, after = earlier[path].after if path in earlier else original, later[path].after
        if (row := versions.get(path)) and last and after and last.kind == after.kind == "file":
            had_edit = last == original or not _drops(ledger, row, original, last)
            if had_edit and _builds_on(ledger, (*row[:2], last.sha256, after.sha256), recall.command):
                versions[path] = [*row[:2], after.content]
    _save(ledger, versions)


def _is_shown(content: bytes, shown: str) -> bool:
    text = content.decode(errors="replace").replace("\r\n", "\n").rstrip("\n")
    return bool(text) and f"\n{text}\n" in f"\n{shown}\n"


def _builds_on(ledger: Ledger, digests: Sequence[str], command: str) -> bool:
    """Whether most of the owner's words stay. Those that the command spells out prove nothing."""
    texts = (_start(ledger, digest).decode(errors="replace") for digest in digests)
    at_first, edited, found, left = (set(re.findall(r"\w+", text)) for text in texts)
    spelled = set(re.findall(r"\w+", re.sub(r"\\\w", " ", command)))
    theirs = ((edited or found) & found) - at_first - spelled
    return len(theirs & left) > len(theirs - left)


def take_over(ledger: Ledger, other: Ledger) -> None:
    _save(ledger, _load(other))


def dropped(edits: Edits, ledger: Ledger) -> list[str]:
    """A deletion is not among them. It is made from no text, and a review opens with it."""
    versions = _load(ledger)
    targets = {source: path for path, source in moved_files(edits).items()} if versions else {}
    return [
        path
        for path in versions.keys() & edits.keys()
        if (original := _stored_original(edits[path])) and not edits[path].raced
        if (after := edits[targets.get(path, path)].after) and _drops(ledger, versions[path], original, after)
    ]


def _drops(ledger: Ledger, digests: Sequence[str], original: Entry, after: Entry) -> bool:
    """Whether a line that the owner added goes, or one that they removed comes back.

    With no older version, any line may be theirs.
    """
    older, theirs, *built = digests
    if after.content in built:
        return False
    if after.kind != "file" or after.unread or original.size > max(after.size, COMPARED_BYTES):
        return True
    old, new = _start(ledger, original.content), _start(ledger, after.content)
    texts = _start(ledger, older), _start(ledger, theirs) or old, old, new
    at_first, edited, found, left = (Counter(text.splitlines()) for text in texts)
    added, removed = edited - at_first, at_first - edited
    if removed & (left - found):
        return True
    only_reordered = not (added or removed)
    return not new.startswith(old) and (only_reordered or bool(added & (found - left)))


def _start(ledger: Ledger, digest: str) -> bytes:
    with suppress(FileNotFoundError):  # It has been pruned, or was never stored.
        return ledger.blobs.start(digest, COMPARED_BYTES) if digest else b""
    return b""


def _stored_original(edit: Edit | None) -> Entry | None:
    """A file that only moves is not stored, and loses nothing."""
    return edit.before if edit and edit.before and edit.before.kind == "file" and not edit.before.unread else None


def _load(ledger: Ledger) -> dict[str, list[str]]:
    return dict((fs.load(ledger.folder / _FILE) or {}).get("versions", {}))


def _save(ledger: Ledger, versions: dict[str, list[str]]) -> None:
    if versions != _load(ledger):
        ledger.create()
        fs.save(ledger.folder / _FILE, {"versions": versions})
