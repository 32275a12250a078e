"""Which files go to the box for `--file`."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from appliance.changes.names import folded, quoted
from appliance.core.config.secrets import SECRETS
from appliance.core.errors import TooLargeError, UsageError
from appliance.core.formats.gitignore import Patterns
from appliance.core.formats.listing import first_of
from appliance.core.run import MOST_FILES

MADE_BY_TOOLS = {".venv", "node_modules", "__pycache__", ".DS_Store"}


class Secrets:
    """Those of the box's list. A usual one that the box excepts must be `included` here too, so that no secret leaves
    this machine on the box's word alone."""

    def __init__(self, of_box: Sequence[str] = (), included: Sequence[str] = ()) -> None:
        self._usual, self._included = Patterns(SECRETS, any_case=True), Patterns(included)
        self._of_box = Patterns((*SECRETS, *of_box), any_case=True)

    def matches(self, path: str, folder: bool) -> bool:
        usual = self._usual.matches(folded(path), folder) and not self._included.matches(path, folder)
        return usual or self._of_box.matches(path, folder) or self._of_box.matches(folded(path), folder)

    def among(self, prefix: str, names: Mapping[str, bool]) -> set[str]:
        """`names` are those in one folder, each with whether it is a folder."""
        return {name for name in self._of_box.candidates(prefix, names) if self.matches(prefix + name, names[name])}


def files_to_send(paths: Iterable[str | os.PathLike[str]]) -> tuple[dict[str, Path], str]:
    """By their names on the box, and a sentence about the secrets among them, which are left out.

    A folder keeps its name, and links inside it are not followed.
    """
    found: dict[str, Path] = {}
    secrets, withheld = Secrets(), []
    for given in (Path(os.path.abspath(os.path.expanduser(path))) for path in paths):
        if not (given.is_file() or given.is_dir()):
            raise UsageError(f"{given} is neither a file nor a folder")
        for file in _walk(given) if given.is_dir() else [given]:
            name = file.relative_to(given.parent).as_posix().encode(errors="replace").decode()
            if secrets.matches(file.as_posix().lstrip("/"), False):
                withheld.append(quoted(name))
            elif found.setdefault(name, file) != file:
                raise UsageError(f"{found[name]} and {file} would have the same name on the box")
            if len(found) > MOST_FILES:
                raise TooLargeError(f"a run can be sent {MOST_FILES:,} files; name a workspace on the box for more")
    if not found:
        why = f"secrets are left out ({first_of(withheld, 3)})" if withheld else "the folder is empty"
        raise UsageError(f"there is no file to send: {why}")
    return found, f"Secrets were left out: {first_of(withheld, 10)}" if withheld else ""


def _walk(folder: Path) -> Iterator[Path]:
    for entry in sorted(folder.iterdir()):
        if entry.name not in (".git", *MADE_BY_TOOLS) and not entry.is_symlink():
            yield from _walk(entry) if entry.is_dir() else [entry] * entry.is_file()
