"""What can be done with a ledger's changes: rewind, apply, undo, discard and restore. All of it blocks."""

from collections.abc import Sequence
from dataclasses import replace

from appliance.changes import install
from appliance.changes.conflicts import outstanding
from appliance.changes.edits import Edit, Edits, all_ancestors, is_folder, stored_sizes
from appliance.changes.fs import Tree
from appliance.changes.history import after_apply, after_undo, merged, reversed_edits
from appliance.changes.ledger import Ledger, State
from appliance.changes.moves import renamed_files
from appliance.changes.selection import summary, without
from appliance.core.errors import ConflictError, NotFoundError, UsageError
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
    """Install these of the staged edits, as `choosing` picks them. The rest stays staged."""
    if not edits:
        return []
    ledger.require_workspace("nothing was applied")
    install.settle(ledger)
    state = ledger.state
    due = _with_copies(outstanding(edits, ledger, "nothing was applied"), ledger)
    rest = {path: edit for path, edit in state.staged.items() if path not in edits}
    install.install(ledger, due, with_applied(ledger.advanced(rest), due))
    return list(state.changes) if edits is state.staged else summary(edits)


def with_applied(state: State, edits: Edits) -> State:
    applied, beneath = (edits, ()) if state.pruned else after_apply(state.applied, state.beneath, edits)
    return replace(state, applied=applied, beneath=beneath, earliest=state.snapshot, pruned=False)


def _with_copies(edits: dict[str, Edit], ledger: Ledger) -> Edits:
    """A file cannot be renamed onto another drive. It is stored, and built there like a new one."""
    workspace, renames, digests = Tree(ledger.workspace), renamed_files(edits), set()
    with ledger.blobs.drafting():
        for path in workspace.crossing(renames):
            source = renames[path]
            if (now := workspace.entry(source, ledger.blobs.add)) is None or now.as_unread() != edits[path].after:
                raise install.edited_meanwhile(source)
            edits[source] = edits[source].starting_from(now)
            edits[path] = replace(edits[path], after=now, renamed=False)
            digests.add(now.content)
        ledger.blobs.commit(digests)
    return edits


def undo(ledger: Ledger, edits: Edits) -> list[Change]:
    """Reverse these of the applied edits. Returns them as they were applied."""
    state = ledger.state
    if not edits:
        return []
    if state.pruned:
        raise ConflictError(PRUNED)
    ledger.require_workspace("nothing was undone")
    install.settle(ledger)
    due = _with_copies(outstanding(reversed_edits(edits), ledger, "nothing was undone"), ledger)
    install.install(ledger, due, with_undone(ledger, edits))
    return list(state.applied_changes) if edits is state.applied else summary(edits)


def with_undone(ledger: Ledger, edits: Edits) -> State:
    """The work is set aside, until it is pruned."""
    state = ledger.advanced(ledger.state.staged)
    applied, beneath = after_undo(state.applied, state.beneath, edits)
    return ledger.setting_aside(replace(state, applied=applied, beneath=beneath), edits)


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


def restore(ledger: Ledger, which: int | None) -> list[Change]:
    """Stage again a set that was discarded or undone, by default the last. It joins what is staged."""
    state = ledger.state
    if not state.set_aside:
        raise ConflictError("this run has no discarded or undone work that is still kept")
    if (which := state.set_aside[-1] if which is None else which) not in state.set_aside:
        raise NotFoundError(f"there is no set {which} to restore; there are {', '.join(map(str, state.set_aside))}")
    edits = ledger.set_aside_at(which)
    if (staged := merged(edits, state.staged) if state.staged else edits) is None:
        raise ConflictError(
            f"the staged changes are another version of the same files; discard them, then restore set {which}"
        )
    ledger.commit(replace(ledger.advanced(staged), set_aside=tuple(each for each in state.set_aside if each != which)))
    return summary(edits)
