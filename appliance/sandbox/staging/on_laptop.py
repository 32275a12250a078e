"""A stage over a mirror. Its edits are installed on the laptop, and here only recorded. All of it blocks.

Edits outside the workspace, such as remembered facts, belong to the box, and are installed here once the laptop has
done its part.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from appliance.changes import install, transaction
from appliance.changes.choosing import choose
from appliance.changes.conflicts import outstanding
from appliance.changes.edits import Edit, Edits, inside, outside, stored_sizes
from appliance.changes.history import reversed_edits
from appliance.changes.ledger import Ledger
from appliance.changes.listing import edits_to_wire
from appliance.changes.names import escaped, unquoted
from appliance.changes.selection import completed, summary
from appliance.changes.transfer import BATCH_BYTES, Piece, pack, read_piece
from appliance.core.errors import ConflictError, UsageError
from appliance.core.laptop import Errand, Orders
from appliance.core.stage import Change


def chosen_paths(ledger: Ledger, action: str, names: Sequence[str] | None, skip_conflicts: bool) -> list[str] | None:
    state = ledger.state
    if action == "undo" and state.pruned:
        raise ConflictError(transaction.PRUNED)
    edits = choose(ledger, names, undo=action == "undo", skip_conflicts=skip_conflicts)
    if not inside(edits):
        return []
    return None if edits is state.applied or edits is state.staged else [escaped(path) for path in edits]


def _edits_of(ledger: Ledger, errand: Errand) -> Edits:
    undo = errand.action == "undo"
    edits = ledger.state.applied if undo else ledger.staged_at(errand.snapshot)
    return edits if errand.paths is None else completed(edits, map(unquoted, errand.paths), backwards=undo)


def orders(ledger: Ledger, number: int, errand: Errand) -> Orders:
    if errand.action == "undo":
        return Orders(id=number, action="undo", edits={}, paths=errand.paths)
    edits = inside(_edits_of(ledger, errand))
    digests = {escaped(path): e.after.digest for path, e in edits.items() if e.after and e.after.digest}
    return Orders(id=number, action="apply", edits=edits_to_wire(edits), digests=digests)


def pieces(ledger: Ledger, wanted: Sequence[Piece]) -> bytes:
    staged = stored_sizes(ledger.state.staged_inside)
    if sum(length for _, _, length in wanted) > BATCH_BYTES or any(p[0] not in staged for p in wanted):
        raise UsageError(f"ask for at most {BATCH_BYTES >> 20} MB at a time, and only for contents that are staged")
    parts = []
    for piece in wanted:
        with (ledger.blobs.folder / piece[0]).open("rb") as file:
            parts.append(read_piece(file, piece))
    return pack(wanted, parts)


def record(ledger: Ledger, number: int, errand: Errand) -> list[Change]:
    """The ledger names the errand, so that one which is reported twice is recorded once."""
    token = f"errand {number}"
    if ledger.state.journal == token or not (edits := _edits_of(ledger, errand)):
        return []
    return summary((_record_undo if errand.action == "undo" else _record_apply)(ledger, edits, token))


def _record_apply(ledger: Ledger, edits: Edits, token: str) -> Edits:
    there, facts = inside(edits), {path: edit for path, edit in outside(edits).items() if path in ledger.state.staged}
    try:
        transaction.apply(ledger, facts)
    except ConflictError:  # A fact that cannot be applied now stays staged.
        facts = {}
    staged = {}
    for path, edit in ledger.state.staged.items():
        if path not in there:
            staged[path] = edit
        elif edit.after != there[path].after:
            staged[path] = Edit(there[path].after, edit.after)
    ledger.commit(replace(transaction.with_applied(ledger.advanced(staged), there), journal=token))
    return there | facts


def _record_undo(ledger: Ledger, edits: Edits, token: str) -> Edits:
    if ledger.state.pruned:
        ledger.commit(replace(ledger.advanced(ledger.state.staged), applied={}, pruned=False, journal=token))
        return edits
    if facts := outside(edits):
        with suppress(ConflictError):  # A fact that cannot be undone now stays applied.
            due = outstanding(reversed_edits(facts), ledger, "nothing was undone")
            install.install(ledger, due, transaction.with_undone(ledger, edits))
            ledger.commit(replace(ledger.state, journal=token))
            return edits
    ledger.commit(replace(transaction.with_undone(ledger, inside(edits)), journal=token))
    return inside(edits)
