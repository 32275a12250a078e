"""Listing edits, and taking some of them without tearing apart what belongs together. Pure."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from appliance.changes.edits import Edit, Edits, all_ancestors, is_folder, parent, under
from appliance.changes.moves import moved_files, moved_folders
from appliance.changes.names import escaped, unescaped
from appliance.core.errors import NotFoundError
from appliance.core.stage import Change

_BESIDE_DATABASE = re.compile(r"(.+)-(?:wal|shm|journal)", re.DOTALL)


def database_of(path: str) -> str | None:
    """The database to which a file would belong, if it is named as SQLite names its logs."""
    match = _BESIDE_DATABASE.fullmatch(path)
    return match[1] if match else None


def summary(edits: Edits) -> list[Change]:
    sources = moved_files(edits) | moved_folders(edits)
    changes = []
    for path in sorted(_listed(edits)):
        edit, moved_from = edits[path], escaped(sources[path]) if path in sources else None
        if edit.before and edit.after:
            changes.append(Change(path=escaped(path), kind="modified", moved_from=moved_from))
        else:
            changes.append(Change(path=escaped(path), kind="added" if edit.after else "deleted", moved_from=moved_from))
    return changes


def _listed(edits: Edits) -> set[str]:
    """A folder that comes or goes is listed only when nothing in it speaks for it."""
    implied = all_ancestors(edits)
    shown = {path: edit for path, edit in edits.items() if not (edit.renewed and edit.before == edit.after)}
    return {path for path, edit in shown.items() if (edit.before and edit.after) or path not in implied}


def named(edits: Edits, names: Iterable[str]) -> set[str]:
    """The paths of the edits at or under these names."""
    wanted = set()
    known = edits.keys() | all_ancestors(edits)
    for name in names:
        path = unescaped(name)
        if path == ".":
            return set(edits)
        if path not in known:
            raise NotFoundError(f"the run did not change {name!r}")
        wanted.add(path)
    return (wanted & edits.keys()) | set(under(wanted, edits))


def chosen(edits: Edits, names: Iterable[str]) -> dict[str, Edit]:
    """The named edits, with all that they need: the other end of a move, the rest of a moved folder, new folders."""
    return {path: edits[path] for path in _reached(named(edits, names), _needs(edits))}


def confined(edits: Edits, names: Iterable[str]) -> dict[str, Edit]:
    """Those of the named edits that need no change beyond the named ones."""
    wanted, needs = named(edits, names), list(_needs(edits))
    barred = _reached(_listed(edits) - wanted, _turned(needs))
    return {path: edits[path] for path in _reached(wanted - barred - all_ancestors(barred), needs)}


def dependants(edits: Edits, paths: Iterable[str]) -> set[str]:
    """These paths, and the edits that cannot be made without them."""
    return _reached(paths, _turned(_needs(edits)))


def without(edits: Edits, refused: Iterable[str]) -> dict[str, Edit]:
    """Take edits back, along with those that make no sense without them."""
    dropped = dependants(edits, refused)
    kept = {path: edit for path, edit in edits.items() if path not in dropped}
    scaffolding = {folder for folder in all_ancestors(dropped) if folder in kept and kept[folder].before is None}
    scaffolding -= all_ancestors(kept.keys() - scaffolding)
    return {path: edit for path, edit in kept.items() if path not in scaffolding}


def _needs(edits: Edits) -> Iterator[tuple[str, str]]:
    """Pairs of edits, of which the first cannot be made without the second."""
    for path, source in (moved_files(edits) | moved_folders(edits)).items():
        yield from ((path, source), (source, path))
    for path, edit in edits.items():
        above = edits.get(parent(path))
        if above and not above.keeps_folder:
            yield (path, parent(path)) if is_folder(above.after) else (parent(path), path)
        if edit.before and (database := database_of(path)) and database in edits:
            yield from ((path, database), (database, path))


def _turned(pairs: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    return ((second, first) for first, second in pairs)


def _reached(start: Iterable[str], pairs: Iterable[tuple[str, str]]) -> set[str]:
    onward: Mapping[str, list[str]] = defaultdict(list)
    for first, second in pairs:
        onward[first].append(second)
    reached = set(start)
    pending = list(reached)
    while pending:
        for path in onward.get(pending.pop(), ()):
            if path not in reached:
                reached.add(path)
                pending.append(path)
    return reached
