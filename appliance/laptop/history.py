"""The part of a git repository that goes to the box: its history, without its hooks, addresses and credentials."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

from appliance.sandbox.mounts.git_files import pointed_at, repository_of_worktree, settings_in, shared_configs

_SHARED = ("objects", "refs", "packed-refs", "reftable", "shallow", "info/exclude", "info/attributes")
_OWN = ("HEAD", "index", "ORIG_HEAD", "MERGE_HEAD", "info/sparse-checkout")
_KEPT_SETTINGS = (
    *("core.repositoryformatversion", "core.filemode", "core.symlinks", "core.autocrlf", "core.eol"),
    *("core.sparsecheckout", "core.sparsecheckoutcone", "extensions.objectformat", "extensions.refstorage"),
)
# The index holds the laptop's inodes. Comparing those, git would read every file at every `git status`.
_FOR_A_COPY = "[core]\n\tcheckStat = minimal\n\ttrustctime = false\n"


def _data_folders(git: Path) -> tuple[Path, Path]:
    """Those of this checkout, and of its repository. They differ for a linked worktree."""
    own = pointed_at(git, "gitdir: ") or git
    return own, pointed_at(own / "commondir") or own


def parts(git: Path) -> dict[str, Path | bytes]:
    """What the mirror's `.git` is made of. For a linked worktree or a submodule, it becomes a whole repository."""
    if git.is_symlink() or not (git.is_dir() or repository_of_worktree(git.parent)):
        return {}
    own, common = _data_folders(git)
    found = {name: common / name for name in _SHARED} | {name: own / name for name in _OWN}
    found |= {file.name: file for file in own.glob("sharedindex.*")}
    kept = {key: value for key, value in _settings(git) if key in _KEPT_SETTINGS and value.isalnum()}
    lines = ["[{}]\n\t{} = {}\n".format(*key.split("."), value) for key, value in kept.items()]
    return {**found, "config": "".join([*lines, _FOR_A_COPY]).encode()}


def _settings(git: Path) -> list[tuple[str, str]]:
    """Later ones win."""
    return [
        pair
        for config in (*reversed(shared_configs()), _data_folders(git)[1] / "config")
        for pair in settings_in(config)
    ]


def exclude_files(git: Path) -> list[Path]:
    """The lists of ignored files that lie outside the checkout, the one that ranks lowest first."""
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "git/ignore"
    named = dict(_settings(git)).get("core.excludesfile")
    return [Path(os.path.expanduser(named)) if named else usual, _data_folders(git)[1] / "info/exclude"]


def ignores_case(git: Path) -> bool:
    return dict(_settings(git)).get("core.ignorecase", "").lower() in ("true", "yes", "on", "1")


def tracked(folder: Path) -> set[str]:
    """Git keeps these whatever the ignore files say. Without git there are none."""
    command = ["git", "-C", str(folder), "-c", "core.fsmonitor=false", "ls-files", "-z"]
    with suppress(OSError):
        return set(os.fsdecode(subprocess.run(command, capture_output=True, check=False).stdout).split("\0")[:-1])
    return set()
