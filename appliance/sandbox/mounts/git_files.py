"""What git would read or run on the host, found without running git."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from appliance.changes.edits import Edits, child, name_of, parent, under
from appliance.changes.fs import Tree, start_of

REPOSITORY_PARTS = (
    *("HEAD", "config", "config.worktree", "commondir", "objects", "refs", "packed-refs", "reftable"),
    *("hooks", "info", "logs", "shallow"),
)
_SIGNS = {"head", "objects", "refs", "commondir"}
_MOST_FILES = 200
_SETTING = re.compile(r'(?:^|\])[ \t]*([a-z][\w-]*)[ \t]*=[ \t]*((?:"(?:\\.|[^"\n])*"|[^#;\n])*)', re.I | re.M)
_SECTION = re.compile(r"^[ \t]*(?=\[)", re.MULTILINE)
_COMMANDS = {
    *("fsmonitor", "clean", "smudge", "process", "textconv", "command", "driver", "external", "cmd"),
    *("sshcommand", "pager", "editor", "askpass", "helper", "program"),
}


def is_repository(names: Iterable[str]) -> bool:
    """Whether git would take a folder with these names for a repository, and obey its config."""
    signs = {name.lower() for name in names} & _SIGNS
    return "head" in signs and ("commondir" in signs or {"objects", "refs"} <= signs)


def planted_repositories(paths: Iterable[str], edits: Edits, workspace: Tree) -> set[str]:
    """The edits in each folder that one of these paths helps to look like a repository."""
    planted = set()
    for folder in {parent(path) for path in paths if name_of(path).lower() in _SIGNS and edits[path].after}:
        inner = under([folder], edits) if folder else list(edits)
        staged = {name_of(path): edits[path].after for path in inner if parent(path) == folder}
        if is_repository(name for name in {*workspace.names(folder), *staged} if staged.get(name, True)):
            parts = {
                child(folder, name) for name in staged if folder or name in REPOSITORY_PARTS or name.lower() in _SIGNS
            }
            planted |= {*parts, *under(parts, inner)}
    return planted


def data_folders(git: Path) -> tuple[Path, Path]:
    """Those of this checkout, and of its repository. They differ for a linked worktree."""
    own = _pointed_at(git, "gitdir: ") or git
    return own, _pointed_at(own / "commondir") or own


def settings_of(git: Path) -> dict[str, str]:
    """Those that hold in a repository, with the user's and the system's."""
    configs = (*reversed(_shared_configs()), data_folders(git)[1] / "config")
    return {key: value for config in configs for key, value in _settings_in(config)}


def obeyed_by_git(git: Path) -> Iterator[Path]:
    """For a `.git` or a bare repository: where its data lies, the configs that it includes, and what those run."""
    own, common = data_folders(git)
    yield from {own, common} - {git}
    configs = [common / "config", own / "config.worktree", *common.glob("modules/*/config"), *_shared_configs()]
    yield from _named_in(configs, git.parent if git.name.lower() == ".git" else git)


def obeyed_everywhere() -> Iterator[Path]:
    return _named_in(_shared_configs(), _home())


def repository_of_worktree(workspace: Path) -> list[Path]:
    """What git needs from outside a linked worktree or a submodule.

    A `.git` file may have been uploaded, so it is believed only if the repository points back at the workspace.
    """
    if (own := _pointed_at(workspace / ".git", "gitdir: ")) is None:
        return []
    own = own.resolve()
    backwards = [own / value for key, value in _settings_in(own / "config") if key == "core.worktree"]
    if linked := _pointed_at(own / "gitdir"):
        backwards.append(linked.parent)
    if own.is_relative_to(workspace) or workspace not in [path.resolve() for path in backwards]:
        return []
    common = (_pointed_at(own / "commondir") or own).resolve()
    shared = [common / name for name in REPOSITORY_PARTS] if common == own.parent.parent else []
    return [path for path in (*shared, own) if path.exists() and not workspace.is_relative_to(path)]


def _home() -> Path:
    """A container's user may have no home, and `Path.home` would then raise."""
    return Path("/", os.path.expanduser("~"))


def user_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or _home() / ".config", "git")


def _shared_configs() -> list[Path]:
    return [_home() / ".gitconfig", user_folder() / "config", Path("/etc/gitconfig")]


def _named_in(configs: list[Path], top: Path) -> Iterator[Path]:
    pending, count = list(configs), 0
    while pending and (count := count + 1) <= _MOST_FILES:
        config = pending.pop()
        for key, value in _settings_in(config):
            section, _, name = key.partition(".")
            if key in ("include.path", "includeif.path"):
                pending.append(config.parent / os.path.expanduser(value))
                yield pending[-1]
            elif key in ("core.hookspath", "init.templatedir"):
                yield top / os.path.expanduser(value)
            elif name in _COMMANDS or (section == "alias" and value.startswith("!")):
                places = (top / os.path.expanduser(word) for word in re.findall(r"[\w~./+@-]+", value))
                yield from (place for place in places if os.path.isfile(place))
                if re.fullmatch(r"\S*/\S+", value):
                    yield top / os.path.expanduser(value)


def _settings_in(config: Path) -> Iterator[tuple[str, str]]:
    """Keys are in lower case, and without their subsection."""
    for block in _SECTION.split(_text(config).replace("\\\n", "")):
        if section := re.match(r"\[\s*([\w-]+)", block):
            for name, value in _SETTING.findall(block):
                if plain := re.sub(r'\\(.)|"', r"\1", value.strip()):
                    yield f"{section[1]}.{name}".lower(), plain


def _pointed_at(file: Path, prefix: str = "") -> Path | None:
    line = _text(file).partition("\n")[0]
    return file.parent / line.removeprefix(prefix) if line.startswith(prefix) and line != prefix else None


def _text(file: Path) -> str:
    return os.fsdecode(start_of(file, 2**20).replace(b"\0", b"")).removeprefix("\ufeff").replace("\r\n", "\n")
