"""What can be done with a ledger's changes: rewind, apply, undo, discard and restore. All of it blocks."""

from collections.abc import Sequence
from dataclasses import replace

from appliance.changes import install
from appliance.changes.conflicts import outstanding
from appliance.changes.edits import Edits, all_ancestors, is_folder, stored_sizes
from appliance.changes.fs import Tree
from appliance.changes.history import combined, reversed_edits
from appliance.changes.ledger import Ledger
from appliance.changes.selection import summary, without
from appliance.core.errors import ConflictError, UsageError
from appliance.core.stage import Change

PRUNED = "this run's undo data has been pruned (see sandbox.undo_days and sandbox.undo_mb)"


def rewind(ledger: Ledger, snapshot: int) -> None:
    state = ledger.state
    if not 0 <= snapshot <= state.snapshot:
        raise UsageError(f"there is no snapshot {snapshot}; the latest is {state.snapshot}")
    if snapshot < state.earliest and (snapshot or state.applied):
        raise ConflictError("the files cannot be rewound to before they were applied, or dropped for good")
    if (staged := ledger.staged_at(snapshot)) != state.staged:
        ledger.commit(ledger.advanced(staged))


def take_over(ledger: Ledger, other: Ledger) -> None:
    if (staged := other.state.staged) != ledger.state.staged:
        ledger.create()
        ledger.blobs.share(other.blobs, stored_sizes(staged))
        ledger.commit(ledger.advanced(dict(staged)))


def apply(ledger: Ledger, edits: Edits) -> list[Change]:
    """Install these of the staged edits, as `selection` picks them. The rest stays staged."""
    if not edits:
        return []
    ledger.require_workspace("nothing was applied")
    install.settle(ledger)
    state, workspace = ledger.state, Tree(ledger.workspace)
    due = outstanding(edits, workspace, "nothing was applied")
    rest = ledger.advanced({path: edit for path, edit in state.staged.items() if path not in edits})
    earlier = {} if state.pruned else state.applied
    left = {path: earlier[path].after for path in due if path in earlier}
    disturbed = {path for path, entry in left.items() if workspace.entry_like(path, entry) != entry}
    applied = combined(earlier, due, disturbed) if earlier else due
    install.install(ledger, due, replace(rest, applied=applied, earliest=rest.snapshot, pruned=False))
    return summary(edits)


def undo(ledger: Ledger) -> list[Change]:
    state = ledger.state
    if not state.applied:
        return []
    if state.pruned:
        raise ConflictError(PRUNED)
    ledger.require_workspace("nothing was undone")
    install.settle(ledger)
    edits = reversed_edits(state.applied)
    due = outstanding(edits, Tree(ledger.workspace), "nothing was undone")
    undone = replace(ledger.advanced(state.staged), applied={})
    install.install(ledger, due, ledger.setting_aside(undone, state.applied))
    return summary(edits)


def discard(ledger: Ledger) -> None:
    """The work is set aside, until it is pruned."""
    if staged := ledger.state.staged:
        ledger.commit(ledger.setting_aside(ledger.advanced({}), staged))


def unstage(ledger: Ledger, paths: Sequence[str]) -> None:
    staged = ledger.state.staged
    above = (folder for folder in all_ancestors(paths) if folder in staged and not is_folder(staged[folder].after))
    if hiding := {*(path for path in paths if path in staged), *above}:
        # A file that was moved away from there stays at its far end only if the stage holds its content.
        copies = {p: replace(e, source=None) for p, e in staged.items() if e.source in hiding and not e.renamed}
        ledger.commit(ledger.advanced(without({**staged, **copies}, hiding)))


def purge(ledger: Ledger) -> None:
    """Delete what is staged, what was set aside and the earlier snapshots. What an undo needs stays."""
    if ledger.state.snapshot:
        state = ledger.advanced({}) if ledger.state.staged else ledger.state
        ledger.commit(replace(state, earliest=state.snapshot, set_aside=()))
        ledger.forget_history()


def restore(ledger: Ledger) -> None:
    """Stage again the work that was last discarded or undone."""
    state = ledger.state
    if not state.set_aside:
        raise ConflictError("this run has no discarded or undone work that is still kept")
    if state.staged:
        raise ConflictError("this run has staged changes; apply them first, or discard them with --purge")
    restaged = ledger.advanced(ledger.set_aside_at(state.set_aside[-1]))
    ledger.commit(replace(restaged, set_aside=state.set_aside[:-1]))
