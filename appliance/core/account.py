"""The program's own account of what changed, which does not rest on the model's words. Pure."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import get_args

from appliance.core.knowledge import Source
from appliance.core.review import Item, Kind, Loss, Standing, Summary
from appliance.core.stage import Change

_MOST_OF_A_KIND = 20
JOINERS = "\u200c\u200d"
"""Invisible, but part of ordinary names in Persian and of emoji."""
_UNDONE = {
    "deleted": "the deletion of",
    "replaced": "the replacement of",
    "moved": "the move of",
    "modified": "the change to",
    "added": "the addition of",
}
"""After "Undone", "added a" would read as what the undo itself had done."""


def kinds_of(changes: Sequence[Change]) -> Iterator[tuple[Change, Kind]]:
    """Each change as a person would name it. The near end of a move is left out, since its far end speaks for it."""
    sources = {change.moved_from for change in changes}
    for change in changes:
        displaces = change.kind != "added" and change.path not in sources
        if change.moved_from:
            yield change, "replaced" if displaces else "moved"
        elif displaces:
            yield change, change.kind
        elif change.kind != "deleted":
            yield change, "added"


def summary_of(changes: Sequence[Change], *, folded: bool = True) -> Summary:
    """From the list alone. A stage's own summary also knows of copies, and of files that lose much of their text."""
    items = (
        Item(path=c.path, kind=kind, moved_from=c.moved_from, loss=Loss() if kind in ("deleted", "replaced") else None)
        for c, kind in kinds_of(changes)
    )
    return summarise(items, folded=folded)


def summarise(items: Iterable[Item], *, folded: bool = True) -> Summary:
    losses, others, counts = list[Item](), defaultdict[Kind, list[Item]](list), Counter[Kind]()
    for item in items:
        counts[item.kind] += item.files
        (losses if item.loss else others[item.kind]).append(item)
    return Summary(
        losses=tuple(losses),
        counts={kind: counts[kind] for kind in get_args(Kind) if counts[kind]},
        others=tuple(item for kind in get_args(Kind) for item in (_folded(others[kind]) if folded else others[kind])),
    )


def _folded(items: list[Item]) -> list[Item]:
    """Items of one kind by their folders, as deep as leaves few enough. The smallest may have to share the top."""
    if len(items) <= _MOST_OF_A_KIND:
        return items
    folders: dict[str, list[Item]] = defaultdict(list)
    for item in items:
        folders[item.path.rpartition("/")[0]].append(item)
    while len(folders) > _MOST_OF_A_KIND:
        depth = max(folder.count("/") for folder in folders)
        deepest = sorted((f for f in folders if f and f.count("/") == depth), key=lambda f: len(folders[f]))
        for folder in deepest if depth else deepest[: 1 - _MOST_OF_A_KIND]:
            folders[folder.rpartition("/")[0]] += folders.pop(folder)
    return [
        inside[0] if len(inside) == 1 else Item(path=folder or ".", kind=inside[0].kind, folder=True, files=len(inside))
        for folder, inside in sorted(folders.items())
    ]


def phrases(summary: Summary, room: int | None = None, *, undone: bool = False) -> list[str]:
    """One line each: the losses, then the counts if anything is folded, then the rest.

    `room` is for a push or a prompt, in characters. What does not fit is counted, and losses are the last to go:
    their names matter more than the remarks on their copies.
    """
    counts = f"in all {', '.join(f'{count:,} {kind}' for kind, count in summary.counts.items())}"
    lines: list[str] = []
    items = (*summary.losses, *summary.others)
    tight = room is not None and sum(len(_phrase(item)) + 2 for item in summary.losses[:room]) > room
    for number, item in enumerate(items):
        line = _phrase(item, undone=undone, with_remarks=not tight or item.kind not in ("deleted", "replaced"))
        if room is not None and (room := room - len(line) - 2) < 0:
            rest, lost = (sum(each.files for each in part[number:]) for part in (items, summary.losses))
            return [*lines, f"and {rest:,} more" + (f", of which {lost:,} lose content" if lost else ""), counts]
        lines.append(line)
    if 1 < len(lines) < summary.total or len(lines) > _MOST_OF_A_KIND:
        lines.insert(len(summary.losses), counts)
    return lines


def describe(summary: Summary, room: int | None = None, *, undone: bool = False) -> str:
    """As in "deleted a.txt (no copy remains); moved 120 files into Bills/2026"."""
    return "; ".join(phrases(summary, room, undone=undone))


def account(standing: Standing, acts: Sequence[str] = (), earlier: bool = False) -> str:
    """`acts` are sentences on what was done outside the files. With `earlier`, the latest message changed none."""
    parts = (("Applied", standing.applied), ("Staged, and not applied", standing.staged))
    sentences = [f"{label}: {describe(summary)}." for label, summary in parts if summary.total]
    if earlier and sentences:
        sentences.insert(0, "No file was changed for this message. From earlier ones:")
    return " ".join([*(sentences or ["No file was changed."]), *acts])


def cited(sources: Iterable[Source]) -> list[str]:
    """What each number in an answer stands for."""
    return list(dict.fromkeys(f"[{each.number}] {printable(each.place)}" for each in sources if each.number))


def list_changes(changes: Sequence[Change]) -> str:
    """What one command changed, for the model."""
    return describe(summary_of(changes), room=1000)


def printable(name: str) -> str:
    """A name cannot break its line, or turn the text around it."""
    if name.isprintable():
        return name
    return "".join(letter if letter.isprintable() or letter in JOINERS else ascii(letter)[1:-1] for letter in name)


def _phrase(item: Item, *, undone: bool = False, with_remarks: bool = True) -> str:
    path, source = printable(item.path), printable(item.moved_from or "")
    did = _UNDONE[item.kind] if undone else item.kind
    if item.files > 1 and item.loss:
        return f"{did} the folder {path} with all its {item.files:,} files"
    if item.files > 1:
        place = "the workspace" if path == "." else path
        return f"{did} {item.files:,} files {'into' if item.kind == 'moved' else 'in'} {place}"
    if item.kind == "moved":
        text = f"{did} {source} to {path}"
    else:
        text = f"{did} {path}" + (f" with {source}" if source else "")
    remarks = _remarks(item.kind, item.loss) if item.loss and with_remarks else []
    return f"{text} ({', '.join(remarks)})" if remarks else text


def _remarks(kind: Kind, loss: Loss) -> list[str]:
    remarks = [] if kind in ("deleted", "replaced") else [f"it loses {loss.percent}% of its content"]
    of = "" if kind == "deleted" else " of the old file"
    if loss.copy_at:
        remarks.append(f"an identical copy{of} remains at {printable(loss.copy_at)}")
    elif loss.searched and not remarks:
        remarks.append(f"no copy{of} remains")
    return remarks
