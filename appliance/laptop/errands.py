"""Carrying out a run's apply or undo in the laptop's folder, with the ledger and the journal that the box uses.

`errand.json` is written before any file changes, and deleted once the box has been told. After a crash the ledger
says whether the errand happened, so it is either reported or done again, and never half done or done twice.
"""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from appliance.changes import fs, install, system, transaction
from appliance.changes.edits import Edits
from appliance.changes.history import reversed_edits
from appliance.changes.ledger import Ledger
from appliance.changes.listing import edits_from_wire
from appliance.changes.names import quoted, unquoted
from appliance.changes.selection import completed
from appliance.changes.transfer import Incoming, batches
from appliance.client.link import Link
from appliance.core.config.sandbox import SandboxConfig
from appliance.core.errors import ApplianceError, ConflictError, NotFoundError, UnreachableError
from appliance.core.laptop import ErrandReport, Orders
from appliance.laptop import sync
from appliance.laptop.admission import admitted, moving_with, speller
from appliance.laptop.folders import Folder
from appliance.laptop.scan import Scan, as_sent
from appliance.sandbox.staging import pruning

PENDING = "errand.json"


def recover(link: Link, folder: Folder, say: sync.Say) -> None:
    """Settle what a crash interrupted, which needs no box, and tell the box what it has not heard yet."""
    pending = [file.parent for file in folder.runs.glob(f"*/{PENDING}")]
    for kept in [kept for kept in pending if _happened(folder, kept)]:
        with suppress(NotFoundError, ConflictError):  # It is another box's run, or is working. Tell it later.
            _report(link, folder, kept, say)


def carry_out(link: Link, folder: Folder, run_id: str, say: sync.Say) -> Orders | None:
    """Returns what was done. Raises `ConflictError`, once the box knows, if nothing could be changed."""
    kept, route = folder.ledger(run_id).folder, f"/v1/runs/{run_id}/errand"
    if _happened(folder, kept):
        _report(link, folder, kept, say)
    try:
        orders = TypeAdapter[Orders | None](Orders | None).validate_json(link.call("GET", route).content)
    except ValidationError:
        raise ConflictError("nothing was changed, because the box's list of changes is malformed") from None
    if orders is None:
        return None
    try:
        if not folder.path.is_dir():
            raise ConflictError(f"nothing was changed, because {quoted(str(folder.path))} is not there")
        _act(link, folder, Ledger(kept, folder.path), orders, route)
    except UnreachableError:
        raise
    except (ApplianceError, OSError) as error:
        if not _happened(folder, kept):
            refusal = f"nothing was changed: {error}" if isinstance(error, OSError) else str(error)
            refusal = refusal.encode(errors="replace").decode()[:10_000]
            if folder.is_as_seen_by(run_id):  # So that the review can show the owner's version.
                _send(link, folder, say)
            link.call("POST", route, repeatable=True, json=ErrandReport(id=orders.id, refusal=refusal).model_dump())
            raise ConflictError(refusal) from None
    _report(link, folder, kept, say)
    limits = SandboxConfig(undo_days=folder.record.undo_days, undo_mb=folder.record.undo_mb)
    pruning.prune(folder.runs, limits, [file.parent.name for file in folder.runs.glob(f"*/{PENDING}")])
    return orders


def _act(link: Link, folder: Folder, ledger: Ledger, orders: Orders, route: str) -> None:
    if orders.action == "undo" and not ledger.state.earliest:
        raise ConflictError("nothing was undone, because this laptop has no undo data for the run")
    ledger.create()
    (ledger.folder / pruning.MARK).unlink(missing_ok=True)
    scan, undo, snapshot = folder.scan(), orders.action == "undo", ledger.state.snapshot
    edits: Edits = ledger.state.applied
    if not undo:
        ledger.require_workspace("nothing was applied")
        edits = admitted(edits_from_wire(orders.edits, orders.digests), folder, scan)
        _fetch(link, ledger, edits, route)
        _keep_originals(ledger, edits)
    elif orders.paths is not None:
        edits = completed(edits, map(speller(fs.Tree(folder.path)), map(unquoted, orders.paths)), backwards=True)
    _withhold(folder, scan, reversed_edits(edits) if undo else edits)
    fs.save(ledger.folder / PENDING, {"id": orders.id, "snapshot": snapshot})
    if not (transaction.undo if undo else transaction.apply)(ledger, edits) and ledger.state.snapshot == snapshot:
        nothing_to_do = ledger.advanced({})
        ledger.commit(replace(nothing_to_do, earliest=nothing_to_do.snapshot))


def _withhold(folder: Folder, scan: Scan, edits: Edits) -> None:
    """What is left out now stays so, wherever the edits take it and whatever they do to the files that name it."""
    private = [path for path, reason in scan.left_out.items() if reason != "unreadable"]
    moved = moving_with(
        {as_sent(path): replace(e, source=e.source and as_sent(e.source)) for path, e in edits.items()}, private
    )
    made = {as_sent(path) for path, edit in edits.items() if edit.after}
    folder.note(withheld=tuple(sorted((set(folder.record.withheld) - made) | {*private, *moved.values()})))


def _fetch(link: Link, ledger: Ledger, edits: Edits, route: str) -> None:
    new = (edit.after for edit in edits.values() if edit.after and edit.after.kind == "file" and not edit.after.unread)
    sizes = {entry.content: entry.size for entry in new if not ledger.blobs.has(entry.content)}
    incoming = Incoming(ledger.folder / "incoming")
    held = incoming.missing(sizes)
    for batch in batches(sizes, held):
        incoming.take(link.call("POST", f"{route}/contents", repeatable=True, json=batch.model_dump()).content, sizes)
    if incoming.missing({digest: sizes[digest] for digest in held}):
        raise ConflictError("nothing was applied, because the files arrived damaged; apply the run again")
    system.flush([incoming.folder / digest for digest in sizes])
    for digest in sizes:
        os.replace(incoming.folder / digest, ledger.blobs.folder / digest)
    fs.remove(incoming.folder)
    system.flush([ledger.blobs.folder])


def _keep_originals(ledger: Ledger, edits: Edits) -> None:
    """Keep what an undo will need. An original that has changed is not kept, and the apply then refuses."""
    tree, blobs = fs.Tree(ledger.workspace), ledger.blobs
    originals = {path: edit.before for path, edit in edits.items() if edit.before}
    wanted = {path: entry.content for path, entry in originals.items() if entry.kind == "file" and not entry.unread}
    with blobs.drafting():
        for path in wanted:
            with suppress(PermissionError):
                tree.entry(path, blobs.add)
        blobs.commit(set(wanted.values()))


def _happened(folder: Folder, kept: Path) -> bool:
    """An errand that did not is forgotten here. The box still holds it."""
    if not (kept / PENDING).exists():
        return False
    install.settle(ledger := Ledger(kept, folder.path))
    if (pending := fs.load(kept / PENDING)) and ledger.state.snapshot > pending["snapshot"]:
        return True
    (kept / PENDING).unlink(missing_ok=True)
    return False


def _report(link: Link, folder: Folder, kept: Path, say: sync.Say) -> None:
    """The mirror comes first, so that a run which goes on at once finds its own work in place."""
    pending = fs.load(kept / PENDING) or {}
    link.call("GET", f"/v1/runs/{kept.name}/errand")  # Another box must not be sent the folder.
    _send(link, folder, say)
    link.call("POST", f"/v1/runs/{kept.name}/errand", repeatable=True, json={"id": pending["id"]})
    (kept / PENDING).unlink()


def _send(link: Link, folder: Folder, say: sync.Say) -> None:
    try:
        sync.send(link, folder, say)
    except UnreachableError:
        raise
    except (ApplianceError, OSError) as error:
        say(f"The box's copy of the folder could not be brought up to date: {error}")
