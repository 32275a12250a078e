"""A stage over a mirror. Its edits are installed on the laptop, and here only recorded. All of it blocks.

Edits outside the workspace, such as remembered facts, belong to the box, and are installed here once the laptop has
done its part.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from appliance.changes import fs, install, transaction
from appliance.changes.conflicts import outstanding
from appliance.changes.edits import Edit, Edits, inside, outside, stored_sizes
from appliance.changes.history import combined, reversed_edits
from appliance.changes.ledger import Ledger
from appliance.changes.listing import edits_to_wire
from appliance.changes.transfer import BATCH_BYTES, Piece, pack, read_piece
from appliance.core.errors import ConflictError, UsageError


def for_undo(ledger: Ledger) -> dict[str, Any]:
    if ledger.state.pruned:
        raise ConflictError(transaction.PRUNED)
    return edits_to_wire(inside(ledger.state.applied))


def pieces(ledger: Ledger, wanted: Sequence[Piece]) -> bytes:
    staged = stored_sizes(ledger.state.staged_inside)
    if sum(length for _, _, length in wanted) > BATCH_BYTES or any(p[0] not in staged for p in wanted):
        raise UsageError(f"ask for at most {BATCH_BYTES >> 20} MB at a time, and only for contents that are staged")
    parts = []
    for piece in wanted:
        with (ledger.blobs.folder / piece[0]).open("rb") as file:
            parts.append(read_piece(file, piece))
    return pack(wanted, parts)


def record_apply(ledger: Ledger, edits: Edits, token: str) -> None:
    """`token` names the errand, so that one which is reported twice is recorded once."""
    state, there = ledger.state, inside(edits)
    if state.journal == token:
        return
    # A fact that cannot be applied now stays staged.
    with suppress(ConflictError):
        transaction.apply(ledger, {path: edit for path, edit in outside(edits).items() if path in state.staged})
    state, staged = ledger.state, {}
    for path, edit in state.staged.items():
        if path not in there:
            staged[path] = edit
        elif edit.after != there[path].after:
            staged[path] = Edit(there[path].after, edit.after)
    rest = ledger.advanced(staged)
    applied = combined(state.applied, there, ()) if state.applied and not state.pruned else there
    ledger.commit(replace(rest, applied=applied, earliest=rest.snapshot, pruned=False, journal=token))


def record_undo(ledger: Ledger, token: str) -> None:
    state = ledger.state
    if state.journal == token or not state.applied:
        return
    undone = replace(ledger.advanced(state.staged), applied={}, pruned=False, journal=token)
    if state.pruned:
        ledger.commit(undone)
        return
    if facts := outside(state.applied):
        try:
            due = outstanding(reversed_edits(facts), fs.Tree(ledger.workspace), "nothing was undone")
            install.install(ledger, due, ledger.setting_aside(undone, state.applied))
            return
        except ConflictError:
            undone = replace(undone, applied=facts)
    ledger.commit(ledger.setting_aside(undone, inside(state.applied)))
