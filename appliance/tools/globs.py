"""The paths and wildcards that models give to tools that look through many files."""

from collections.abc import Iterable
from posixpath import dirname

from appliance.core.errors import UsageError
from appliance.core.folder_map import NOT_ENTERED
from appliance.core.formats.gitignore import Patterns
from appliance.core.formats.globs import alternatives
from appliance.core.tool import ToolContext, ToolError, relative_path

PRUNED = ("(", *[word for name in NOT_ENTERED for word in ("-o", "-name", name)][1:], ")", "-prune")
EXCLUDED = tuple(f"--exclude-dir={name}" for name in NOT_ENTERED)
"""These keep `find` and `grep` out of the folders that are not entered."""


def operand(path: str, context: ToolContext) -> str:
    """As a command takes it, so that it is never read as an option."""
    path = relative_path(path, context.workspace)
    return path if path.startswith("/") or path == "." else f"./{path}"


def split_glob(path: str, glob: str) -> tuple[str, str]:
    """Models also write the wildcard into the path, as in `logs/*.txt`."""
    if glob or "*" not in path:
        return path, glob
    return dirname(path.partition("*")[0]) or ".", path.removeprefix("./")


def matching(paths: Iterable[str], glob: str, folder: str) -> list[str]:
    """A glob may be relative to the folder that is searched, or to the workspace. With none, every path matches."""
    if not glob:
        return list(paths)
    try:
        # Letter case is ignored, as cameras and people differ on it.
        matches = Patterns(alternatives(glob.lower().removeprefix("./")), as_git=True).matches
    except UsageError as error:
        raise ToolError(f"{error}. Write a wildcard such as *.txt.") from None
    inside = folder.removeprefix("./").rstrip("/").lower() + "/"
    return [path for path in paths if matches(path.lower()) or matches(path.lower().removeprefix(inside))]
