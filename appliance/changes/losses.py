"""What a set of edits would lose: how much of a changed file goes, and whether a copy of it remains."""

import stat
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import islice

from appliance.changes import fs
from appliance.changes.edits import Edits, Entry, name_of

COMPARED_BYTES = 4 * 2**20
"""Of each version of a file."""
_LEAST_PERCENT, _LEAST_BYTES = 50, 16
_LEAST_PERCENT_IF_SHORTER = 30
"""New words in the place of old ones are mostly an edit. Where none take their place, less is a loss."""
_MOST_SEARCHED_FILES, _MOST_SEARCHED_BYTES = 200_000, 2**30
_BETWEEN_WORDS = bytes(byte if byte > 127 or chr(byte).isalnum() else 32 for byte in range(256))


def percent_lost(old: bytes, new: bytes) -> int:
    """The share of the old words that the new version lacks, or 0 if that is not much. Their order does not count."""
    if new.startswith(old):
        return 0
    words, kept = (Counter(content.translate(_BETWEEN_WORDS).split()) for content in (old, new))
    whole, lost = (sum(len(word) * count for word, count in each.items()) for each in (words, words - kept))
    percent = 100 * lost // max(whole, 1)
    if not kept or percent_shrunk(len(old), len(new)):
        return percent if percent >= _LEAST_PERCENT_IF_SHORTER else 0
    return percent if percent >= _LEAST_PERCENT and lost >= _LEAST_BYTES else 0


def percent_shrunk(old_size: int, new_size: int) -> int:
    """Likewise for files that are not read whole."""
    percent = 100 * (old_size - new_size) // max(old_size, 1)
    return percent if percent >= _LEAST_PERCENT_IF_SHORTER else 0


def find_copies(
    lost: Collection[Entry], pending: Edits, workspace: fs.Tree, hidden: Callable[[str, bool], bool]
) -> tuple[dict[str, str], bool]:
    """Where each lost content also is once the `pending` edits are made, by its digest, and whether all was searched.

    A file that stays where it is comes first, since it remains whichever changes are chosen.
    """
    wanted, sizes = {entry.content for entry in lost}, {entry.size for entry in lost}
    walk = workspace.walk("", lambda folder: name_of(folder) != ".git" and not hidden(folder, True))
    seen = islice(walk, _MOST_SEARCHED_FILES)
    candidates = sorted(
        (path, path, status.st_size)
        for path, status in seen
        if status.st_size in sizes and stat.S_ISREG(status.st_mode) and path not in pending
    )
    complete, written = next(walk, None) is None, dict[str, str]()
    for path, edit in sorted(pending.items()):
        if (after := edit.after) and after.kind == "file" and after.size in sizes:
            if after.sha256:
                written.setdefault(after.sha256, path)
            elif edit.source:
                candidates.append((path, edit.source, after.size))
    found: dict[str, str] = {}
    room = _MOST_SEARCHED_BYTES
    for path, place, size in candidates:
        if len(found) == len(wanted) or (room := room - size) < 0:
            break
        with suppress(OSError):
            if not hidden(place, False) and (entry := workspace.entry(place)) and entry.content in wanted:
                found.setdefault(entry.content, path)
    return written | found, complete and room >= 0
