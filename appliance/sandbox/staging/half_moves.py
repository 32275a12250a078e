"""A move happens whole or not at all. These find the commands that made only half of one."""

from collections.abc import Collection, Mapping

from appliance.changes.edits import Edits, Entry, all_ancestors, ancestors, is_folder, name_of, parent, under
from appliance.changes.fs import Tree
from appliance.changes.names import quoted


class HalfMoveError(Exception):
    """To take back only the refused part of the command would lose a file, or tear a folder apart."""


def refuse_split_files(
    removed: Mapping[str, Entry], edits: Edits, sources: Mapping[str, str], refused: Mapping[str, str]
) -> None:
    """`removed` is what the command took away, and `sources` are the moves that it made."""
    # A move keeps a file's size and date, and these are known even of what may not be read.
    dated = {(last.size, last.mtime_ns): path for path, last in removed.items() if last.kind == "file"}
    for path, reason in refused.items():
        after = edits[path].after
        source = sources.get(path) or (dated.get((after.size, after.mtime_ns)) if after else None)
        if source and source not in refused:
            raise HalfMoveError(f"it moved {quoted(source)} to {quoted(path)}, which {reason}")
    for source in sources.values():
        if source in refused:
            raise HalfMoveError(f"it moved {quoted(source)}, which {refused[source]}")


def refuse_split_folders(
    edits: Edits, touched: Collection[str], fixed: Collection[str], workspace: Tree, *, says_move: bool
) -> None:
    """`fixed` are the paths that cannot leave their folders, such as `.git` and a secret."""
    holders = all_ancestors(fixed)
    emptied = holders & all_ancestors(path for path in touched if path in edits and not edits[path].after)
    made = [path for path in touched if says_move and _is_new_folder(path, edits)]
    for folder in sorted(holders) if emptied or made else ():
        kept = min(under([folder], fixed))
        target = _moved_to(folder, kept, edits, workspace) if folder in emptied else None
        if target and not _has_only(folder, fixed, holders, edits, workspace):
            target = None
        if target := target or _copied_to(folder, made, edits, workspace):
            raise HalfMoveError(
                f"it moved {quoted(folder)} to {quoted(target)} without {quoted(kept)}, which is hidden or protected. "
                "A folder moves whole or not at all, so leave this one for the owner to move"
            )


def _is_new_folder(path: str, edits: Edits) -> bool:
    return path in edits and is_folder(edits[path].after) and not is_folder(edits[path].before)


def _moved_to(folder: str, kept: str, edits: Edits, workspace: Tree) -> str | None:
    """A new folder that has this one's files, and is plainly meant to be the same folder."""
    for path, edit in edits.items():
        if not (edit.source and edit.source.startswith(f"{folder}/")):
            continue
        target = path.removesuffix(edit.source[len(folder) :])
        if target != path and _is_new_folder(target, edits):
            copied = target + kept[len(folder) :] in edits
            same_name = name_of(target) == name_of(folder)
            if copied or same_name or name_of(kept).startswith(".") or _same_date(folder, target, edits, workspace):
                return target
    return None


def _has_only(folder: str, fixed: Collection[str], holders: Collection[str], edits: Edits, workspace: Tree) -> bool:
    for path, _ in workspace.walk(folder, lambda inner: inner not in fixed):
        if path not in fixed and path not in holders and (path not in edits or edits[path].after):
            return False
    return True


def _copied_to(folder: str, made: Collection[str], edits: Edits, workspace: Tree) -> str | None:
    """`mv` copies a folder in an overlay. If it cannot read all of it, it stops, and leaves the part that it copied."""
    for target in made:
        if folder in ancestors(target) or not _same_date(folder, target, edits, workspace):
            continue
        inner = under([target], edits)
        names = {name_of(path) for path in inner if parent(path) == target}
        explained = any(edits[path].source for path in inner)
        if names and not explained and names.issubset(workspace.names(folder)):
            return target
    return None


def _same_date(folder: str, target: str, edits: Edits, workspace: Tree) -> bool:
    status, after = workspace.status(folder), edits[target].after
    return status is not None and after is not None and status.st_mtime_ns == after.mtime_ns
