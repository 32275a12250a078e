"""Listing edits, and taking some of them without tearing apart what belongs together. Pure.

With `backwards`, the edits are taken in order to be undone.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from appliance.changes.edits import Edit, Edits, all_ancestors, is_folder, parent, under
from appliance.changes.moves import all_moves
from appliance.changes.names import escaped, quoted, unescaped
from appliance.core.errors import ConflictError, NotFoundError
from appliance.core.formats.listing import first_of
from appliance.core.stage import Change

_BESIDE_DATABASE = re.compile(r"(.+)-(?:wal|shm|journal)", re.DOTALL)

Pairs = Iterable[tuple[str, str]]


def database_of(path: str) -> str | None:
    """The database to which a file would belong, if it is named as SQLite names its logs."""
    match = path.endswith(("-wal", "-shm", "-journal")) and _BESIDE_DATABASE.fullmatch(path)
    return match[1] if match else None


def summary(edits: Edits) -> list[Change]:
    sources = all_moves(edits)
    changes = []
    for path in sorted(listed_paths(edits)):
        edit, moved_from = edits[path], escaped(sources[path]) if path in sources else None
        if edit.before and edit.after:
            changes.append(Change(path=escaped(path), kind="modified", moved_from=moved_from))
        else:
            changes.append(Change(path=escaped(path), kind="added" if edit.after else "deleted", moved_from=moved_from))
    return changes


def listed_paths(edits: Edits) -> set[str]:
    """A folder that comes or goes is listed only when nothing in it speaks for it."""
    implied = all_ancestors(edits)
    shown = ((path, e) for path, e in edits.items() if e.source or not (e.renewed and e.before == e.after))
    return {path for path, edit in shown if (edit.before and edit.after) or path not in implied}


def named(edits: Edits, names: Iterable[str]) -> set[str]:
    """The paths of the edits at or under these names. One that is itself listed stands for more only with a `/`."""
    wanted, folders = set(), set()
    above = all_ancestors(edits)
    for name in names:
        path = unescaped(name)
        if path == ".":
            return set(edits)
        if path not in edits and path not in above:
            raise NotFoundError(f"the run did not change {name!r}")
        wanted.add(path)
        if path in above and (name.endswith("/") or not (path in edits and edits[path].before and edits[path].after)):
            folders.add(path)
    return (wanted & edits.keys()) | set(under(folders, edits))


def chosen(edits: Edits, names: Iterable[str], *, backwards: bool = False) -> dict[str, Edit]:
    """The named edits with what they imply: the other end of a move, new folders.

    Raises `ConflictError` if they need a change that the review lists and that was not named.
    """
    wanted, moves = named(edits, names), all_moves(edits)
    near_ends = {source: path for path, source in moves.items() if not edits[source].after}
    wanted |= {near_ends[path] for path in wanted & near_ends.keys()}
    reached = _reached(wanted, _needs(edits, moves, backwards))
    if more := (reached & listed_paths(edits)) - wanted - near_ends.keys():
        # Deletions first, since they are what a person would least want to be drawn into.
        others = sorted(more, key=lambda path: (bool(edits[path].after), path))
        raise ConflictError(
            f"nothing was {'undone' if backwards else 'applied'}, because what you chose goes only together with: "
            f"{first_of(others, 30, quoted)}. Name those too, or leave the whole group out"
        )
    return {path: edits[path] for path in reached}


def completed(edits: Edits, paths: Iterable[str], *, backwards: bool = False) -> dict[str, Edit]:
    """The edits at exactly these paths, with all that they need."""
    return {path: edits[path] for path in _reached(edits.keys() & paths, _needs(edits, all_moves(edits), backwards))}


def confined(edits: Edits, names: Iterable[str]) -> dict[str, Edit]:
    """Those of the named edits that need no change beyond the named ones."""
    wanted, needs = named(edits, names), list(_needs(edits, all_moves(edits), False))
    barred = _reached(listed_paths(edits) - wanted, _turned(needs))
    return {path: edits[path] for path in _reached(wanted - barred - all_ancestors(barred), needs)}


def dependants(edits: Edits, paths: Iterable[str], *, backwards: bool = False) -> dict[str, str]:
    """These paths, and the edits that cannot be made without them. Each has the one that it waits for."""
    return _origins(paths, _onward(_turned(_needs(edits, all_moves(edits), backwards))))


def groups(edits: Edits) -> dict[str, str]:
    """For each edit that goes together with others, one path that stands for them all.

    A folder that merely comes or goes with its files ties nothing together. One that moves, or replaces a file, does.
    """
    moves = all_moves(edits)
    ends, anchors = moves.keys() | moves.values(), dict[str, str]()
    pairs = [*moves.items(), *_beside_databases(edits)]
    for folder in sorted(all_ancestors(edits) & edits.keys()):
        edit = edits[folder]
        if not edit.keeps_folder and (folder in ends or (edit.before and edit.after)):
            anchors[folder] = folder
        elif not edit.keeps_folder and parent(folder) in anchors:
            anchors[folder] = anchors[parent(folder)]
    if anchors:
        pairs += [(path, anchors[parent(path)]) for path in edits if parent(path) in anchors]
    onward = _onward([*pairs, *_turned(pairs)])
    found: dict[str, str] = {}
    for path in onward:
        if path not in found:
            found |= _origins([path], onward)
    return found


def tied(edits: Edits, paths: Iterable[str]) -> set[str]:
    """These paths, and every edit that they need or that needs them, at any remove."""
    if not (start := set(paths)):
        return start
    needs = list(_needs(edits, all_moves(edits), False))
    return _reached(start, [*needs, *_turned(needs)])


def without(edits: Edits, refused: Iterable[str]) -> dict[str, Edit]:
    """Take edits back, along with those that make no sense without them."""
    dropped = dependants(edits, refused)
    kept = {path: edit for path, edit in edits.items() if path not in dropped}
    scaffolding = {folder for folder in all_ancestors(dropped) if folder in kept and kept[folder].before is None}
    scaffolding -= all_ancestors(kept.keys() - scaffolding)
    return {path: edit for path, edit in kept.items() if path not in scaffolding}


def _needs(edits: Edits, moves: Mapping[str, str], backwards: bool) -> Iterator[tuple[str, str]]:
    """Pairs of edits, of which the first cannot be made without the second."""
    for path, other in (*moves.items(), *_beside_databases(edits)):
        yield from ((path, other), (other, path))
    for path in edits:
        folder = parent(path)
        if (above := edits.get(folder)) and not above.keeps_folder:
            yield (path, folder) if is_folder(above.before if backwards else above.after) else (folder, path)


def _beside_databases(edits: Edits) -> Iterator[tuple[str, str]]:
    for path, edit in edits.items():
        if edit.before and (database := database_of(path)) and database in edits:
            yield path, database


def _turned(pairs: Pairs) -> Iterator[tuple[str, str]]:
    return ((second, first) for first, second in pairs)


def _onward(pairs: Pairs) -> Mapping[str, list[str]]:
    onward = defaultdict(list)
    for first, second in pairs:
        onward[first].append(second)
    return onward


def _reached(start: Iterable[str], pairs: Pairs) -> set[str]:
    return set(_origins(start, _onward(pairs)))


def _origins(start: Iterable[str], onward: Mapping[str, list[str]]) -> dict[str, str]:
    """Every path that can be reached, with the start from which it was."""
    origins = {path: path for path in start}
    pending = list(origins)
    while pending:
        step = pending.pop()
        for path in onward.get(step, ()):
            if path not in origins:
                origins[path] = origins[step]
                pending.append(path)
    return origins
