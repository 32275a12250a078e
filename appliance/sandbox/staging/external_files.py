"""Files outside the workspace that belong to a run's transaction, which are the memory's facts and proposed tasks.

They are edits like any other, under their absolute paths. No command sees or makes them.
"""

import io
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from appliance.changes.edits import Edit, Edits, Entry, outside, stored_sizes
from appliance.changes.fs import Tree
from appliance.changes.hunks import text_hunks
from appliance.changes.ledger import Ledger
from appliance.changes.names import quoted
from appliance.changes.patch import Read, comment, commented
from appliance.core.errors import UsageError

_MOST_BYTES = 2**20


def revise(ledger: Ledger, file: Path, change: Callable[[bytes | None], bytes | None]) -> None:
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    ledger.create()
    path, blobs, tree = str(file.resolve()), ledger.blobs, Tree(ledger.workspace)
    with blobs.drafting():
        if (edit := ledger.state.staged.get(path)) is None:
            if (status := tree.status(path)) and (not file.is_file() or status.st_size > _MOST_BYTES):
                raise UsageError(f"{file.name} is not a file of at most 1 MB")
            before = tree.entry(path, blobs.add)
            edit = Edit(before, before)
            blobs.commit(stored_sizes({path: edit}))
        after = None
        if (content := change(blobs.read(edit.after.content) if edit.after else None)) is not None:
            digest = blobs.add(io.BytesIO(content))
            after = Entry("file", edit.after.mode if edit.after else 0o600, digest, len(content), time.time_ns())
            blobs.commit({digest})
    others = {other: each for other, each in ledger.state.staged.items() if other != path}
    staged = others | ({path: replace(edit, after=after)} if after != edit.before else {})
    if staged != ledger.state.staged:
        ledger.commit(ledger.advanced(staged))


def contents(ledger: Ledger) -> dict[str, bytes | None]:
    edits = outside(ledger.state.staged)
    return {path: ledger.blobs.read(edit.after.content) if edit.after else None for path, edit in edits.items()}


def is_task(path: str) -> bool:
    """The only other files are facts, which are Markdown."""
    return path.lower().endswith(".toml")


def as_comments(edits: Edits, read: Read) -> Iterator[bytes]:
    """They are shown in the run's patch, but `git apply` in the workspace must pass them over."""
    for path, edit in sorted(edits.items()):
        what = ("A task", "A task removed") if is_task(path) else ("Remembered", "Forgotten")
        yield comment(f"{what[edit.after is None]}, in {quoted(path)}:")
        old, new = (read(entry.content) if entry else b"" for entry in (edit.before, edit.after))
        yield from commented(hunk for hunk in text_hunks(old, new) if not hunk.startswith(b"@@"))
