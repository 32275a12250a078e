"""The moves in a set of edits. Each function maps far ends to near ends. Pure."""

from collections import Counter, defaultdict

from appliance.changes.edits import Edits, all_ancestors, ancestors, child, is_folder, name_of, parent


def all_moves(edits: Edits) -> dict[str, str]:
    return moved_files(edits) | moved_folders(edits)


def moved_files(edits: Edits) -> dict[str, str]:
    """Files and links, whether or not they were also changed."""
    return {path: e.source for path, e in edits.items() if e.source and e.source in edits and edits[e.source].before}


def renamed_files(edits: Edits) -> dict[str, str]:
    """Those that are installed by renaming the original."""
    moved = moved_files(edits).items()
    return {path: source for path, source in moved if edits[path].renamed and edits[source].before == edits[path].after}


def moved_folders(edits: Edits) -> dict[str, str]:
    """A folder has moved if it is gone, and most of what moved out of it has the same place in one new folder."""
    gone = {path for path, edit in edits.items() if is_folder(edit.before) and not is_folder(edit.after)}
    new = {path for path, edit in edits.items() if is_folder(edit.after) and not is_folder(edit.before)}
    if not (gone and new):
        return {}
    votes, totals = Counter[tuple[str, str]](), Counter[str]()
    ends = ((path.rpartition("/"), source.rpartition("/")) for path, source in moved_files(edits).items())
    for (path, source, same_name), count in Counter((far[0], near[0], far[2] == near[2]) for far, near in ends).items():
        totals.update(dict.fromkeys((source, *ancestors(source)), count))
        while same_name and path in new and source in gone:
            votes[path, source] += count
            path, source, same_name = parent(path), parent(source), name_of(path) == name_of(source)
    found: dict[str, str] = {}
    for (path, source), count in sorted(votes.items(), key=lambda item: (-item[1], item[0])):
        if 2 * count > totals[source]:
            found.setdefault(path, source)
    return found | _without_files(edits, found, new - found.keys(), gone - totals.keys())


def _without_files(edits: Edits, known: dict[str, str], new: set[str], gone: set[str]) -> dict[str, str]:
    """A folder that holds no file moves with the folder above it, or is known by its date, which a move keeps."""
    if not (new and gone):
        return known
    filled = all_ancestors(path for path, edit in edits.items() if edit.before and not is_folder(edit.before))
    dated = defaultdict(list)
    for source in sorted(gone - filled):
        if before := edits[source].before:
            dated[before.mtime_ns].append(source)
    found, free = dict(known), set(gone)
    for path in sorted(new):
        after = edits[path].after
        candidates = [child(found[parent(path)], name_of(path))] if parent(path) in found else []
        candidates += dated.get(after.mtime_ns, [])[:8] if after else []
        if source := next((each for each in candidates if each in free), ""):
            found[path] = source
            free.remove(source)
    return found
