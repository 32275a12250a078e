"""What git ignores, found without running git. A laptop does not send it, and a run that adds it waits."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from appliance.changes.fs import start_of
from appliance.core.formats.gitignore import Patterns, is_valid
from appliance.sandbox.mounts.git_files import data_folders, settings_of, user_folder

_MOST_BYTES = 2**20


@dataclass(frozen=True)
class Ignores:
    """The ignore files that hold in one folder."""

    fitted: Callable[[str], str]
    """Gives each line as it is to be matched."""
    files: tuple[tuple[Patterns, str], ...] = ()
    """The nearest first. Each has the way from its own folder to this one."""
    folds: bool = False
    """Git ignores letter case in this repository, as it does on macOS and Windows."""

    def from_above(self, folder: Path) -> "Ignores":
        """A folder inside a repository obeys the ignore files above it."""
        if (top := repository_above(folder)) is None:
            return self
        ignores, step = self.of_repository(top), top
        for name in folder.relative_to(top).parts:
            if (ignores := ignores.adding_file(step / ".gitignore")).has(name, True):
                ignores = self  # The owner has chosen to work in an ignored folder.
            ignores, step = ignores.entering(name), step / name
        return ignores

    def of_repository(self, top: Path) -> "Ignores":
        """A repository starts afresh, with the lists that lie outside its checkout."""
        settings = settings_of(top / ".git")
        ignores = Ignores(self.fitted, folds=settings.get("core.ignorecase", "").lower() in ("true", "yes", "on", "1"))
        users = os.path.expanduser(settings.get("core.excludesfile", user_folder() / "ignore"))
        return ignores.adding_file(Path(users)).adding_file(data_folders(top / ".git")[1] / "info/exclude")

    def adding_file(self, file: Path) -> "Ignores":
        return self.adding(start_of(file, _MOST_BYTES))

    def adding(self, content: bytes) -> "Ignores":
        # PowerShell's `>` writes UTF-16. Git cannot read that, but what it names was still meant to be ignored.
        wide = content.startswith((b"\xff\xfe", b"\xfe\xff"))
        text = content.decode("utf-16", "replace") if wide else os.fsdecode(content).removeprefix("\ufeff")
        lines = [line for line in map(self.fitted, re.split("\r?\n", text)) if line and line[0] != "#"]
        if not (valid := [self._spelled(line) for line in lines if is_valid(line)]):
            return self
        return replace(self, files=((Patterns(valid, as_git=True), ""), *self.files))

    def entering(self, name: str) -> "Ignores":
        return replace(self, files=tuple((patterns, f"{way}{self._spelled(name)}/") for patterns, way in self.files))

    def has(self, name: str, folder: bool) -> bool:
        """A pattern that names it outranks one that names a folder above it, also in a nearer file."""
        name, judges = self._spelled(name), (Patterns.own_verdict, Patterns.verdict)
        verdicts = (judge(patterns, way + name, folder) for judge in judges for patterns, way in self.files)
        return next((verdict for verdict in verdicts if verdict is not None), False)

    def among(self, names: Mapping[str, bool]) -> set[str]:
        """Quicker than `has` for a whole folder. `names` says of each whether it is a folder."""
        spelled = {name: self._spelled(name) for name in names}
        likely = {name for patterns, way in self.files for name in patterns.candidates(way, spelled.values())}
        return {name for name, seen in spelled.items() if seen in likely and self.has(name, names[name])}

    def _spelled(self, text: str) -> str:
        return text.lower() if self.folds else text


def repository_above(folder: Path) -> Path | None:
    """The top of the repository that a folder lies in, unless it is that top itself."""
    top = next((each for each in (folder, *folder.parents) if os.path.exists(each / ".git")), folder)
    return None if top == folder else top
