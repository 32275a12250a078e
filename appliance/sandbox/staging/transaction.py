"""What can be done with a stage's snapshots: review, rewind, apply, undo and discard. All of it blocks."""

import os
from collections.abc import Sequence
from dataclasses import replace

from appliance.changes import install
from appliance.changes.conflicts import outstanding
from appliance.changes.edits import Edits, chosen, combined, inside, is_folder, outside, reversed_edits, summary
from appliance.changes.fs import Tree
from appliance.changes.ledger import Ledger
from appliance.changes.names import listed, quoted, unescaped
from appliance.changes.patch import MAX_BYTES, patch
from appliance.core.errors import ConflictError, NotAFileError, NotFoundError, TooLargeError, UsageError
from appliance.core.stage import Change
from appliance.sandbox.mounts.path_policy import Rules
from appliance.sandbox.staging.external_files import as_comments
from appliance.sandbox.staging.gitignore import without_ignored

_PRUNED = "this run's undo data has been pruned (see sandbox.undo_days and sandbox.undo_mb)"


def diff(ledger: Ledger, rules: Rules, paths: Sequence[str] | None) -> bytes:
    state = ledger.state
    if not state.staged and state.pruned:
        raise NotFoundError(_PRUNED)
    edits = state.staged or state.applied
    edits = edits if paths is None else chosen(edits, paths)
    remembered, edits = b"".join(as_comments(outside(edits), ledger.blobs.read)), inside(edits)
    edits = without_ignored(edits, Tree(ledger.workspace), ledger.blobs) if paths is None else edits
    shown = {path: edit for path, edit in edits.items() if not rules.hidden(path, is_folder(edit.after or edit.before))}
    return remembered + patch(shown, ledger.blobs.read)


def read(ledger: Ledger, rules: Rules, name: str) -> bytes:
    state, path = ledger.state, unescaped(name)
    edit = state.staged.get(path) or state.applied.get(path)
    hidden = not path.startswith("/") and rules.hidden(path, False)
    if edit is None or edit.after is None or edit.after.kind == "folder" or hidden:
        raise NotAFileError(f"{name!r} is not a file that the run added or changed")
    if edit.after.kind == "link":
        return os.fsencode(edit.after.content)
    if path not in state.staged and state.pruned:
        raise NotFoundError(_PRUNED)
    if edit.after.size > MAX_BYTES:
        raise TooLargeError(f"{name!r} is larger than the limit of {MAX_BYTES // 2**20} MB; apply the run to get it")
    return ledger.blobs.read(edit.after.content)


def rewind(ledger: Ledger, snapshot: int) -> None:
    state = ledger.state
    if not 0 <= snapshot <= state.snapshot:
        raise UsageError(f"there is no snapshot {snapshot}; the latest is {state.snapshot}")
    if snapshot < state.earliest and (snapshot or state.applied):
        raise ConflictError("the files cannot be rewound to before they were applied or discarded")
    if (staged := ledger.staged_at(snapshot)) != state.staged:
        ledger.commit(ledger.advanced(staged))


def apply(ledger: Ledger, rules: Rules, paths: Sequence[str] | None) -> list[Change]:
    install.settle(ledger)
    state = ledger.state
    edits = state.staged if paths is None else chosen(state.staged, paths)
    if not edits:
        return []
    _refuse_forbidden(edits, rules)
    due = outstanding(edits, Tree(ledger.workspace), "nothing was applied")
    rest = ledger.advanced({path: edit for path, edit in state.staged.items() if path not in edits})
    applied = combined({} if state.pruned else state.applied, due)
    install.install(ledger, due, replace(rest, applied=applied, earliest=rest.snapshot, pruned=False))
    return summary(edits)


def _refuse_forbidden(edits: Edits, rules: Rules) -> None:
    """Each command's changes were checked already, but the rules may have changed since."""
    if refused := rules.admit(inside(edits))[1]:
        named = listed([f"{quoted(path)} {reason}" for path, reason in sorted(refused.items())])
        raise ConflictError(f"nothing was applied: {named}")


def undo(ledger: Ledger) -> list[Change]:
    install.settle(ledger)
    state = ledger.state
    if not state.applied:
        return []
    if state.pruned:
        raise ConflictError(_PRUNED)
    edits = reversed_edits(state.applied)
    due = outstanding(edits, Tree(ledger.workspace), "nothing was undone")
    install.install(ledger, due, replace(ledger.advanced(state.staged), applied={}))
    return summary(edits)


def discard(ledger: Ledger) -> None:
    install.settle(ledger)
    if ledger.state.snapshot:
        state = ledger.advanced({}) if ledger.state.staged else ledger.state
        ledger.commit(replace(state, earliest=state.snapshot))
        ledger.forget_history()
