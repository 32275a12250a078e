"""The part of a git repository that goes to the box: its history, without its hooks, addresses and credentials."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

from appliance.sandbox.mounts.git_files import data_folders, repository_of_worktree, settings_of

_SHARED = ("objects", "refs", "packed-refs", "reftable", "shallow", "info/exclude", "info/attributes")
_OWN = ("HEAD", "index", "ORIG_HEAD", "MERGE_HEAD", "info/sparse-checkout")
_KEPT_SETTINGS = (
    *("core.repositoryformatversion", "core.filemode", "core.symlinks", "core.autocrlf", "core.eol"),
    *("core.sparsecheckout", "core.sparsecheckoutcone", "extensions.objectformat", "extensions.refstorage"),
)
# The index holds the laptop's inodes. Comparing those, git would read every file at every `git status`.
_FOR_A_COPY = "[core]\n\tcheckStat = minimal\n\ttrustctime = false\n"


def parts(git: Path) -> dict[str, Path | bytes]:
    """What the mirror's `.git` is made of. For a linked worktree or a submodule, it becomes a whole repository."""
    if git.is_symlink() or not (git.is_dir() or repository_of_worktree(git.parent)):
        return {}
    own, common = data_folders(git)
    found = {name: common / name for name in _SHARED} | {name: own / name for name in _OWN}
    found |= {file.name: file for file in own.glob("sharedindex.*")}
    kept = {key: value for key, value in settings_of(git).items() if key in _KEPT_SETTINGS and value.isalnum()}
    lines = ["[{}]\n\t{} = {}\n".format(*key.split("."), value) for key, value in kept.items()]
    return {**found, "config": "".join([*lines, _FOR_A_COPY]).encode()}


def tracked(folder: Path) -> set[str]:
    """Git keeps these whatever the ignore files say. Without git there are none."""
    command = ["git", "-C", str(folder), "-c", "core.fsmonitor=false", "ls-files", "-z"]
    with suppress(OSError):
        return set(os.fsdecode(subprocess.run(command, capture_output=True, check=False).stdout).split("\0")[:-1])
    return set()
