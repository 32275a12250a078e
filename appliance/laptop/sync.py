"""Brings the box's mirror of a folder up to date. Every request can be repeated, so a dropped link only delays it."""

from collections.abc import Callable
from contextlib import suppress

from appliance.changes import fs
from appliance.changes.listing import contents_of, from_wire, sums_of, to_wire, within
from appliance.changes.names import escaped, quoted
from appliance.changes.transfer import Piece, batches, pack, read_piece
from appliance.client.link import Link
from appliance.core.errors import ConflictError, TooLargeError
from appliance.core.formats.listing import first_of
from appliance.core.formats.sizes import spell_size
from appliance.core.laptop import CompareRequest, Comparison, Missing
from appliance.laptop.folders import Folder
from appliance.laptop.scan import Scan

Say = Callable[[str], None]

_ROUNDS = 4
_WORTH_SAYING_BYTES = 8 * 2**20


def compare(link: Link, folder: Folder) -> tuple[Scan, Comparison]:
    """The first request holds only sums, so the box's own list of secrets is known before any name is sent."""
    for _ in range(_ROUNDS):
        refusal = None
        try:
            scan = folder.scan()
        except TooLargeError as error:  # The owner may have raised the limit since.
            scan, refusal = Scan(), error
        body = CompareRequest(sums=sums_of(scan.listing)).model_dump()
        answer = link.call("POST", f"/v1/mirrors/{folder.name}/compare", repeatable=True, json=body)
        found, assumed = Comparison.model_validate_json(answer.content), folder.record
        folder.note(**found.model_dump(include={"secrets", "most_bytes", "undo_days", "undo_mb"}))
        if refusal and found.most_bytes <= assumed.most_bytes:
            raise refusal
        if not refusal and folder.same_secrets(assumed):
            return scan, found
    raise ConflictError("the box's settings keep changing; try again")


def send(link: Link, folder: Folder, say: Say, compared: tuple[Scan, Comparison] | None = None) -> None:
    scan, found = compared or compare(link, folder)
    if not found.exists:
        say(_announcement(folder, scan, link.url))
    for _ in range(_ROUNDS):
        if not found.groups or not (unsteady := _update(link, folder, scan, found, say)):
            return
        scan, found = compare(link, folder)
    raise ConflictError(f"{first_of(unsteady, 3)} changed each time that it was sent; name it in .gitignore")


def _update(link: Link, folder: Folder, scan: Scan, found: Comparison, say: Say) -> list[str]:
    """Returns the files that changed on the way."""
    theirs, ours = from_wire(found.rows), within(scan.listing, found.groups)
    rows = {path: row for path, row in ours.items() if theirs.get(path) != row}
    shown = folder.record.path.encode(errors="replace").decode()
    body = {"folder": shown, "rows": to_wire(rows), "removed": [escaped(path) for path in theirs.keys() - ours.keys()]}
    route, sizes = f"/v1/mirrors/{folder.name}", contents_of(rows)
    paths = {row[2]: path for path, row in rows.items() if row[0] == "file"}

    def missing() -> dict[str, int]:
        held = Missing.model_validate_json(link.call("POST", route, repeatable=True, json=body).content).held
        if held.keys() - sizes.keys():
            raise ConflictError("the box asked for a file that it was not offered")
        return held

    if not (held := missing()):
        return []
    if (size := sum(sizes[digest] - offset for digest, offset in held.items())) > _WORTH_SAYING_BYTES and found.exists:
        say(f"Sending {spell_size(size)} in {len(held):,} files.")
    for batch in batches(sizes, held):
        parts = [_read(scan.sources[paths[piece[0]]], piece) for piece in batch.pieces]
        link.call("PUT", f"{route}/contents", repeatable=True, content=pack(batch.pieces, parts))
    return [quoted(paths[digest]) for digest in missing()]


def _read(source: str | bytes, piece: Piece) -> bytes:
    if isinstance(source, bytes):
        return source[piece[1] : piece[1] + piece[2]]
    with suppress(OSError), fs.open_file(source) as file:
        return read_piece(file, piece)
    return b""


def _announcement(folder: Folder, scan: Scan, url: str) -> str:
    files = {path: row[3] for path, row in scan.listing.items() if row[0] != "folder"}
    own = [size for path, size in files.items() if ".git" not in path.split("/")]
    history = f", and {spell_size(sum(files.values()) - sum(own))} of git history" if len(own) < len(files) else ""
    lines = [f"Sending {quoted(folder.record.path)} to {url}: {len(own):,} files, {spell_size(sum(own))}{history}."]
    labels = {"secret": "Secrets stay here", "ignored": "Ignored files stay here", "unreadable": "Cannot be read"}
    for reason, label in labels.items():
        if paths := sorted((path for path, why in scan.left_out.items() if why == reason), key=lambda p: (len(p), p)):
            advice = " (--include adds one)" if reason == "ignored" else ""
            lines.append(f"  {label}{advice}: {first_of(paths, 6, quoted)}")
    return "\n".join([*lines, "The box keeps a copy, and from now on only changes are sent."])
