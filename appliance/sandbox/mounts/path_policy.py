"""Which paths a run may read and change, from its access and from what protects the host."""

import glob
import os
import re
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

from appliance.changes import system
from appliance.changes.edits import Edit, Edits, all_ancestors, ancestors, differing, parent
from appliance.changes.fs import Tree, trail
from appliance.changes.names import quoted
from appliance.changes.selection import without
from appliance.core.config.home import Home
from appliance.core.errors import UsageError
from appliance.core.formats.gitignore import Patterns, literal
from appliance.core.io import package_data
from appliance.core.stage import Access
from appliance.sandbox.mounts.defaults import protected
from appliance.sandbox.mounts.git_files import obeyed_everywhere, planted_repositories
from appliance.sandbox.mounts.host_scripts import loaded_by

HIDDEN = "is hidden from this run"
PROTECTED = "is protected"
RUN_BY_HOST = "is protected, because the host runs it"
_PLANTED = "would make its folder a git repository, whose settings git would run"
_PACKAGE = Path(__file__).resolve().parents[2]
_NEVER_MOUNTED = ("/proc", "/sys", "/dev", "/run/appliance")


def expand(path: str) -> str | None:
    """Fill in `~` and variables. None if one of them is not set."""
    expanded = os.path.expanduser(os.path.expandvars(path))
    return expanded if expanded.startswith("/") else None


def own_folders(home: Home) -> set[Path]:
    return {home.config.resolve(), home.data.resolve(), home.stages.resolve()}


def homes_under_usr(home: Home) -> list[Path]:
    """Every sandbox shows /usr, so these need masks."""
    return [folder for folder in own_folders(home) if folder.is_relative_to("/usr") and folder.is_dir()]


def can_enter(folder: str | Path, status: os.stat_result) -> bool:
    """Whether a sandboxed command can. In there root has no privileges, so it is bound by modes like anyone else."""
    if system.user() != 0:
        return os.access(folder, os.X_OK)
    return status.st_uid == 0 or bool(status.st_mode & (0o010 if status.st_gid == os.getegid() else 0o001))


def usable_folder(folder: Path, home: Home, role: str, *, mirror: bool = False) -> Path:
    """The real path of a folder that may be shown to a run."""
    real = Path(os.path.realpath(folder))
    name = f"the {role} {quoted(str(folder))}"
    if not os.path.isdir(real):
        raise UsageError(f"{name} {'is not a folder' if os.path.exists(real) else 'does not exist'}")
    if not os.access(real, os.R_OK | os.X_OK):
        raise UsageError(f"{name} may not be read by the user that runs the appliance")
    if closed := next((step for step in (real, *real.parents) if not can_enter(step, step.stat())), None):
        raise UsageError(f"{name} is closed to the sandbox: {closed} is another user's; run the appliance as that user")
    special = any(real.is_relative_to(part) for part in _NEVER_MOUNTED) and Path("/dev/shm") not in real.parents
    if special or str(real) in ("/", "/usr", "/usr/bin", "/usr/lib", "/run"):
        raise UsageError(f"{name} is part of the system; choose a folder of your own files")
    inside_home = any(real.is_relative_to(part) for part in own_folders(home))
    if inside_home and (home.mirrors if mirror else home.scratch).resolve() not in real.parents:
        raise UsageError(f"{name} is inside the appliance's own home; choose another folder")
    return real


def _host_paths(programs: Iterable[Path]) -> set[Path]:
    """What the host runs, with every link on the way to it, since changing a link changes what is run."""
    own = [_PACKAGE, sys.prefix, sys.base_prefix, sys.executable, *(_PACKAGE / "data").iterdir(), package_data.SANDBOX]
    named = [*own, *programs, *obeyed_everywhere()]
    for pattern in filter(None, map(expand, protected().host)):
        named += [p for p in glob.glob(pattern) if os.path.islink(p)] if pattern.endswith("*") else [pattern]
    paths: set[Path] = set()
    for path in named:
        links, end = trail(Path(str(path)).absolute())
        paths |= {*links, end}
    # A system-wide Python has these for its prefix, and they hold far more than an installation.
    return paths - {Path("/usr"), Path("/usr/local")}


def _with_real_start(pattern: str) -> set[str]:
    """Paths are matched with links resolved, so the fixed start of an absolute pattern is resolved too."""
    start = re.split(r"/[^/]*[*?\[\\]", pattern, maxsplit=1)[0].rstrip("/")
    return {pattern, literal(os.path.realpath(start)) + pattern[len(start) :]} if start else {pattern}


class _Places:
    """Patterns relative to a folder, together with absolute ones, which start with `//`."""

    def __init__(self, root: Path, lines: Iterable[str], any_case: bool = False) -> None:
        self._prefix = f"{str(root)[1:]}/"
        relative, absolute = [], []
        for line in lines:
            sign, pattern = ("!", line[1:]) if line.startswith("!") else ("", line)
            if pattern.startswith("//"):
                absolute += [sign + form for form in _with_real_start(pattern[1:])]
            else:
                relative.append(line)
        self._relative, self._absolute = Patterns(relative, any_case=any_case), Patterns(absolute, any_case=any_case)
        self._everything = self._absolute.matches(self._prefix[:-1], True)

    def matches(self, path: str, folder: bool) -> bool:
        return self._relative.matches(path, folder) or self._absolute.matches(self._prefix + path, folder)

    def candidates(self, prefix: str, names: Collection[str]) -> set[str]:
        if self._everything:
            return set(names)
        return self._relative.candidates(prefix, names) | self._absolute.candidates(self._prefix + prefix, names)


class Rules:
    """For one folder: the workspace, or a further read-only one."""

    def __init__(self, root: Path, access: Access, home: Home, programs: Sequence[Path | str] = ()) -> None:
        """`programs` are the files and the shell commands that the daemon runs on the host."""
        self.root = root
        homes = _inside(root, own_folders(home))
        loaded = loaded_by(programs, home.config, root)
        host = _host_paths([*loaded.paths, home.config_file, home.data, *filter(None, [access.python])])
        host -= {home.data.resolve()}
        host_patterns = ["/" + literal(str(path)) for path in host if _related(path, root)]
        host_patterns += [pattern for folder, pattern in loaded.absolute_patterns() if _related(folder, root)]
        if _related(_PACKAGE.parent, root):
            host_patterns += [f"/{literal(str(_PACKAGE.parent))}/{pattern}" for pattern in protected().checkout]
        folders = _inside(root, (folder.resolve() for folder in access.folders))
        self._hidden = [_Places(root, access.hidden, any_case=True), _Places(root, map(literal, homes))]
        self._host = _Places(root, [*protected().anywhere, *host_patterns])
        self._protected = [_Places(root, access.protected), _Places(root, map(literal, folders))]
        self._writable = None if access.writable is None else _Places(root, access.writable)
        self._verdicts: dict[tuple[str, bool], str | None] = {}
        self._on_the_way = all_ancestors([*_inside(root, host), *homes])
        self._loaded_from = {folder for folder, _ in loaded.patterns}
        self._on_the_way |= all_ancestors(f"{folder}/*" for folder in _inside(root, self._loaded_from))
        self._admitted: tuple[Edits, Mapping[str, str] | None, set[str]] = {}, None, set()
        """The last edits that all passed, under which bars, and those of them that are outside `writable`."""

    def candidates(self, prefix: str, names: Collection[str], *, locked: bool) -> set[str]:
        """The names in a folder that may be forbidden. If the folder is locked already, only hidden ones are news."""
        relevant = self._hidden if locked else (*self._hidden, self._host, *self._protected)
        return {name for places in relevant for name in places.candidates(prefix, names)}

    def hidden(self, path: str, folder: bool) -> bool:
        return any(places.matches(path, folder) for places in self._hidden)

    def watched(self, path: str, folder: bool) -> str | None:
        """Why a change to this path waits for a person in every mode."""
        whole = f"{self.root}/{path}".lower()[1:] if self.root.name.startswith(".") else path.lower()
        return next((why for why, patterns in _watched() if patterns.matches(whole, folder)), None)

    def maybe_watched(self, folder: str, names: Collection[str]) -> Collection[str]:
        """The few names in a folder that are worth asking `watched` about."""
        if self.root.name.startswith(".") or (folder and self.watched(folder, True)):
            return names
        lower, prefix = [name.lower() for name in names], f"{folder.lower()}/".lstrip("/")
        found = {name for _, patterns in _watched() for name in patterns.candidates(prefix, lower)}
        return [name for name in names if name.lower() in found] if found else []

    def forbidden(self, path: str, folder: bool, barred: Mapping[str, str] | None = None) -> str | None:
        """Why nothing may be done to a path, as the rest of a sentence. `barred` adds what a survey has found."""
        if barred and (step := next((step for step in (path, *ancestors(path)) if step in barred), None)):
            return barred[step]
        # Every staged path is asked about at every command.
        if (path, folder) not in self._verdicts:
            self._verdicts[path, folder] = self._verdict(path, folder)
        return self._verdicts[path, folder]

    def _verdict(self, path: str, folder: bool) -> str | None:
        if self.hidden(path, folder):
            return HIDDEN
        if self._host.matches(path, folder):
            return RUN_BY_HOST
        return PROTECTED if any(places.matches(path, folder) for places in self._protected) else None

    def admit(self, edits: Edits, barred: Mapping[str, str], *, anew: bool = False) -> tuple[Edits, dict[str, str]]:
        """The edits that may stand, and why each other one may not. Unless `anew`, only changed ones are judged."""
        passed, passed_bars, outside = self._admitted
        if anew or barred != passed_bars:
            passed, outside = {}, set()
        news = [path for path in differing(passed, edits) if path in edits]
        ways = self._on_the_way | all_ancestors(path for path, why in barred.items() if why == RUN_BY_HOST)
        refused = {path: why for path in news if (why := self._refusal(path, edits[path], barred, ways))}
        for path in planted_repositories(news, edits, Tree(self.root)):
            refused.setdefault(path, _PLANTED)
        if self._writable is not None:
            judged = {*news, *(outside & edits.keys())} - refused.keys()
            outside = {p for p in judged if not self._writable.matches(p, edits[p].of_folder)}
            needed = all_ancestors(edits.keys() - outside - refused.keys()) if outside else set()
            for path in outside:
                if path not in needed or edits[path].before:
                    refused[path] = "is outside the paths that this run may change"
        if refused:
            return without(edits, refused), refused
        self._admitted = edits, barred, outside
        return edits, refused

    def _refusal(self, path: str, edit: Edit, barred: Mapping[str, str], ways: set[str]) -> str | None:
        if reason := self.forbidden(path, edit.may_be_folder, barred):
            return reason
        if any(entry.kind == "special" for entry in (edit.before, edit.after) if entry):
            return "is a device, pipe or socket, or cannot be read"
        link = edit.after is not None and edit.after.kind == "link"
        if link and (path in ways or self.root / parent(path) in self._loaded_from):
            return "would redirect a path that the host runs"
        return None


@cache
def _watched() -> list[tuple[str, Patterns]]:
    return [
        ("it changes what other programs run by themselves", Patterns(protected().run_by_tools)),
        ("it changes the instructions that agents follow", Patterns(protected().instructions)),
    ]


def _related(path: Path, root: Path) -> bool:
    return path.is_relative_to(root) or root.is_relative_to(path)


def _inside(root: Path, paths: Iterable[Path]) -> list[str]:
    return [path.relative_to(root).as_posix() for path in paths if root in path.parents]
