"""What the owner edited between two messages of a conversation, and a command may since have written over.

The model may have written from the text that it saw earlier, or the command may only have changed one line. Nobody can
tell which, so this is no conflict, which could never be applied. The change waits for a person if it drops the edit.

For each such file, `unseen.json` has the digest of the run's own last version, if there is one, and of the owner's.
"""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from appliance.changes import fs
from appliance.changes.edits import Edit, Edits, Entry, differing, same_content
from appliance.changes.ledger import Ledger
from appliance.changes.losses import COMPARED_BYTES
from appliance.changes.moves import moved_files
from appliance.sandbox.staging.baseline import Notes

_FILE = "unseen.json"


def note(ledger: Ledger, earlier: Edits, later: Edits, notes: Notes, known_ns: int, seen: Sequence[str]) -> None:
    """For the originals that one command has first written over. `known_ns` and `seen` are as in its `Start`."""
    versions, history, changed = _load(ledger), notes.history, notes.changed_since(known_ns)
    taken_back = cache(lambda: {path for number in history.state.set_aside for path in history.set_aside_at(number)})
    for path in differing(earlier, later) if known_ns or versions else ():
        if (original := _stored_original(later.get(path))) is None or _stored_original(earlier.get(path)):
            continue
        if not known_ns or original.content.startswith(tuple(seen)):
            versions.pop(path, None)
            continue
        own = applied.after if (applied := history.state.applied.get(path)) else None
        if not changed(path) or (own and same_content(replace(own, mode=original.mode), original)):
            continue
        # An undo leaves a file looking changed, but gives it its old date back.
        if original.mtime_ns > known_ns or path not in taken_back():
            older = own.sha256 if own and own.kind == "file" else ""
            versions[path] = [versions.get(path, [older])[0], original.content]
    _save(ledger, versions)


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
    if after.kind != "file" or after.unread or original.size > max(after.size, COMPARED_BYTES):
        return True
    older, theirs = digests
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
