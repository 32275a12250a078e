"""A workspace, a home and a stage, driven without `await`."""

import asyncio
import os
import stat
import subprocess
from pathlib import Path

from appliance.core.config.home import Home
from appliance.core.config.sandbox import SandboxConfig
from appliance.core.stage import Access, Command
from appliance.sandbox.stages import StageFolder


class Box:
    def __init__(self, root, staging="overlay"):
        self.root, self.staging = root, staging
        self.workspace = root / "workspace"
        self.workspace.mkdir()
        self.home = Home(root / "home", root / "home")

    def write(self, files):
        write_files(self.workspace, files)
        return self

    def open(self, name="run", programs=(), config=None, **access):
        """As a newly started daemon would."""
        self.stages = StageFolder(self.home, SandboxConfig(staging=self.staging, **config or {}), programs)
        asyncio.run(self.stages.recover())
        self.stage = asyncio.run(self.stages.open(name, self.workspace, Access(**access)))
        return self

    def run(self, script, view="write", **options):
        return asyncio.run(self.stage.run(Command(["sh", "-c", script], view=view, **options)))

    def do(self, script):
        outcome = self.run(f"set -e; {script}")
        assert (outcome.exit_code, outcome.limit, outcome.refused) == (0, None, ()), outcome
        return self

    def see(self, script):
        return self.run(script, view="read").stdout.decode()

    def call(self, method, *arguments, **options):
        return asyncio.run(getattr(self.stage, method)(*arguments, **options))

    def move(self, source, destination):
        self.call("move", source, destination)
        return self

    def moves(self, method="changes"):
        return {change.path: change.moved_from for change in self.call(method) if change.moved_from}

    def stored(self):
        return b"".join(path.read_bytes() for path in self.home.stages.glob("*/blobs/*"))

    def changes(self, method="changes"):
        return {change.path: change.kind for change in self.call(method)}

    def text(self, path):
        return (self.workspace / path).read_text()

    def tree(self):
        return read_tree(self.workspace)


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def read_tree(root):
    """Every path, with its kind, mode and content."""
    tree = {}
    for folder, folders, files in os.walk(root):
        for path in (Path(folder, name) for name in (*folders, *files)):
            mode = path.lstat().st_mode
            content = os.readlink(path) if stat.S_ISLNK(mode) else path.read_bytes() if stat.S_ISREG(mode) else None
            tree[str(path.relative_to(root))] = (stat.filemode(mode), content)
    return tree


def metadata(path):
    status = path.lstat()
    attributes = {
        name: os.getxattr(path, name, follow_symlinks=False) for name in os.listxattr(path, follow_symlinks=False)
    }
    return status.st_mode, status.st_uid, status.st_gid, status.st_mtime_ns, attributes


def as_git_sees(tree):
    return {path: (mode[0], mode[3] == "x", content) for path, (mode, content) in tree.items() if mode[0] != "d"}


def git(folder, *arguments, stdin=b""):
    """Only ever on the tests' own folders."""
    environment = {"PATH": os.environ["PATH"], "GIT_CEILING_DIRECTORIES": str(folder.parent)}
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    done = subprocess.run(["git", *identity, *arguments], cwd=folder, env=environment, input=stdin, capture_output=True)
    assert done.returncode == 0, (done.stderr, stdin)
    return done.stdout


def patched_copy(folder, copy, patch):
    subprocess.run(["cp", "-a", folder, copy], check=True)
    git(copy, "apply", stdin=patch)
    return read_tree(copy)
