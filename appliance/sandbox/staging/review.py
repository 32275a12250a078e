"""What a person is shown of a stage: its diff, its files, and why it has to wait for them. All of it blocks."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

from appliance.changes import fs
from appliance.changes.edits import Edit, Edits, ancestors, inside, is_folder, outside, stored_sizes
from appliance.changes.ledger import Ledger
from appliance.changes.names import listed, quoted, readable_size, unescaped
from appliance.changes.patch import MAX_BYTES, MAX_FILE_BYTES, comment, patch
from appliance.changes.selection import named
from appliance.changes.transaction import PRUNED
from appliance.core.errors import ConflictError, NotFoundError, TooLargeError
from appliance.sandbox.mounts.path_policy import Rules
from appliance.sandbox.staging.external_files import as_comments
from appliance.sandbox.staging.gitignore import ignored_additions

_MOST_SUMMARISED = 30


def holds(ledger: Ledger, edits: Edits, rules: Rules, links: Mapping[str, str], undo_mb: int) -> list[str]:
    """Why these edits may not be applied unseen. `links` leads from a file to the watched name that links to it."""
    reasons = []
    watched = sorted(_watched(inside(edits), rules, links).items())
    for why in dict.fromkeys(why for _, why in watched):
        paths = [path for path, each in watched if each == why]
        files = [path for path in paths if not is_folder(edits[path].after or edits[path].before)]
        reasons.append(f"{why}: {listed([quoted(path) for path in files or paths])}")
    applied = {} if ledger.state.pruned else ledger.state.applied
    size = sum((stored_sizes(applied) | stored_sizes(edits)).values())
    if size > undo_mb * 2**20:
        reasons.append(
            f"this change is too large to be undone later: its undo data would take {readable_size(size)}, "
            f"and sandbox.undo_mb allows {undo_mb} MB"
        )
    return reasons


def _watched(edits: Edits, rules: Rules, links: Mapping[str, str]) -> dict[str, str]:
    found = {}
    for path, edit in edits.items():
        names = [path, *(links[step] for step in (path, *ancestors(path)) if step in links)] if links else [path]
        folder = any(entry.kind != "file" for entry in (edit.before, edit.after) if entry)
        if why := next(filter(None, (rules.watched(name, folder or name != path) for name in names)), None):
            found[path] = why
    return found


def diff(ledger: Ledger, rules: Rules, paths: Sequence[str] | None, reasons: Sequence[str], *, binary: bool) -> bytes:
    state = ledger.state
    if not state.staged and state.pruned:
        raise NotFoundError(PRUNED)
    edits = everything = state.staged or state.applied
    if paths is not None:
        edits = _with_other_ends(edits, named(edits, paths))
    notes = [comment(f"Waits for you, because {reason}") for reason in reasons]
    notes += as_comments(outside(edits), ledger.blobs.read)
    edits = inside(edits)
    hidden = {path for path, edit in edits.items() if rules.hidden(path, is_folder(edit.after or edit.before))}
    hidden = set(_with_other_ends(edits, hidden))
    ignored = ignored_additions(edits, ledger) if paths is None else set()
    ignored -= hidden | _watched({path: edits[path] for path in ignored}, rules, {}).keys()
    if hidden:
        notes.append(comment(f"not shown, because they are hidden: {listed([*map(quoted, sorted(hidden))])}"))
    notes += _summarised({path: edits[path] for path in ignored})
    shown = {path: edit for path, edit in edits.items() if path not in hidden and path not in ignored}
    read_moved = partial(_read_moved, ledger, everything, applied=not state.staged)
    file_bytes = MAX_FILE_BYTES if paths is None else MAX_BYTES // 2
    return b"".join(notes) + patch(shown, ledger.blobs.read, read_moved, binary=binary, file_bytes=file_bytes)


def _with_other_ends(edits: Edits, paths: set[str]) -> dict[str, Edit]:
    sources = {edits[path].source for path in paths}
    return {path: edit for path, edit in edits.items() if path in paths or path in sources or edit.source in paths}


def _summarised(ignored: Edits) -> Iterator[bytes]:
    """Each file, or where there are many, the outermost new folder that holds them."""
    files = {path: edit.after.size for path, edit in ignored.items() if edit.after and not is_folder(edit.after)}
    counts, sizes = Counter[str](), Counter[str]()
    for path, size in sorted(files.items()):
        folders = [f"{folder}/" for folder in ancestors(path) if folder in ignored and len(files) > _MOST_SUMMARISED]
        place = folders[-1] if folders else path
        counts[place] += 1
        sizes[place] += size
    if files:
        yield comment(f"New files that git ignores are left out here, and applied all the same ({len(files)}):")
    for place in list(counts)[:_MOST_SUMMARISED]:
        many = f"{counts[place]} files, " if place.endswith("/") else ""
        yield comment(f"  {quoted(place)} ({many}{readable_size(sizes[place])})")
    if len(counts) > _MOST_SUMMARISED:
        yield comment(f"  and {len(counts) - _MOST_SUMMARISED} more, which the list of changes names")


def _read_moved(ledger: Ledger, edits: Edits, path: str, *, applied: bool) -> bytes:
    """A file that only moves is not in the store. It is read from the workspace, at whichever end it now is."""
    workspace, edit = fs.Tree(ledger.workspace), edits[path]
    end = path if applied else edit.source or path
    with suppress(*fs.ABSENT), workspace.place(end) as place, fs.open_file(place) as file:
        if workspace.entry(end, None) == edit.after:
            return file.read(MAX_BYTES)
    raise ConflictError(f"the run only moved {quoted(path)}, and it has been changed since; it is not in the stage")


def read(ledger: Ledger, rules: Rules, name: str) -> bytes:
    path, state = unescaped(name), ledger.state
    edits = next((edits for edits in _newest_first(ledger) if path in edits), {})
    edit = edits.get(path)
    ends = [end for end in (path, edit and edit.source) if end and not end.startswith("/")]
    if (
        edit is None
        or edit.after is None
        or edit.after.kind == "folder"
        or any(rules.hidden(end, False) for end in ends)
    ):
        raise NotFoundError(f"{name!r} is not a file that the run added or changed")
    if edit.after.kind == "link":
        return os.fsencode(edit.after.content)
    if edits is state.applied and state.pruned:
        raise NotFoundError(PRUNED)
    if edit.after.size > MAX_BYTES:
        raise TooLargeError(f"{name!r} is larger than the limit of {MAX_BYTES // 2**20} MB; apply the run to get it")
    if edit.after.unread:
        return _read_moved(ledger, edits, path, applied=edits is state.applied)
    return ledger.blobs.read(edit.after.content)


def _newest_first(ledger: Ledger) -> Iterator[Edits]:
    yield from (ledger.state.staged, ledger.state.applied)
    yield from map(ledger.set_aside_at, reversed(ledger.state.set_aside))
