"""Finding a suite's task files, and gathering the files that each task starts from."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path, PurePosixPath

from appliance.core.errors import NotFoundError, TooLargeError, UsageError
from appliance.core.formats.parsing import parse_toml
from appliance.core.io.files import read_small
from appliance.evals.bulk import generate
from appliance.evals.folders import folder_files
from appliance.evals.task import Folder, Task

_PARTS = ("everyday-dev", "harder-dev", "everyday-test", "harder-test")
BUILT_IN = {"household": _PARTS, "dev": _PARTS[:2], "test": _PARTS[2:]} | {part: (part,) for part in sorted(_PARTS)}
MAX_TASKS = 1000
MAX_FILES = 10_000
MAX_MB = 64

_SUITES = Path(__file__).parent / "suites"


@dataclass(frozen=True)
class Case:
    """A task, and where it was found."""

    path: Path
    task: Task

    @property
    def name(self) -> str:
        return self.path.stem

    def starting_files(self) -> dict[str, bytes]:
        """Read on each call, so that a suite holds only one task's files in memory."""
        files: dict[str, bytearray] = {}
        size = 0
        try:
            for path, piece, first in self._pieces():
                if first and path in files:
                    raise UsageError(f"{self.path}: the starting file {path} is given twice")
                files.setdefault(path, bytearray()).extend(piece)
                size += len(piece)
                if size > MAX_MB * 2**20 or len(files) > MAX_FILES:
                    raise TooLargeError(f"{self.path}: starting files are limited to {MAX_MB} MB and {MAX_FILES} files")
        except OSError as error:
            raise UsageError(f"cannot read {error.filename}: {error.strerror}") from None
        except OverflowError:
            raise UsageError(f"{self.path}: generated times run past the year 9999") from None
        return {path: bytes(content) for path, content in files.items()}

    def _pieces(self) -> Iterator[tuple[str, bytes, bool]]:
        if self.task.folder:
            yield from ((path, content, True) for path, content in self._generated(self.task.folder).items())
        folder = self.path.with_suffix("")
        for file in folder.rglob("*"):
            # A suite may come from someone else, and must not be able to hand the owner's files to a run.
            if folder.is_symlink() or file.is_symlink() or not (file.is_file() or file.is_dir()):
                raise UsageError(f"{file} is a link or a special file; starting files must be plain files")
            if file.is_file():
                with file.open("rb") as stream:
                    yield file.relative_to(folder).as_posix(), stream.read(MAX_MB * 2**20 + 1), True
        for path, text in self.task.files.items():
            yield path, text.encode(), True
        for path, bulk in self.task.generate.items():
            for index, line in enumerate(generate(path, bulk)):
                yield path, line.encode(), index == 0

    def _generated(self, folder: Folder) -> dict[str, bytes]:
        files = dict(folder_files(folder.name, folder.seed))
        for path, replacements in folder.replace.items():
            for old, new in replacements.items():
                if not old or old.encode() not in files.get(path, b""):
                    raise UsageError(f"{self.path}: `folder.replace` looks for {old!r}, which {path} does not hold")
                files[path] = files[path].replace(old.encode(), new.encode())
        return files

    @cached_property
    def fingerprint(self) -> str:
        """Changes when the task does, so that results of different tasks are never set side by side."""
        digest = hashlib.sha256(self.task.model_dump_json(include={"task", "check"}, exclude_defaults=True).encode())
        for turn in self.task.then:
            digest.update(turn.model_dump_json(include={"task"}).encode())
        for path, content in sorted(self.starting_files().items()):
            digest.update(path.encode(errors="surrogateescape") + hashlib.sha256(content).digest())
        return digest.hexdigest()[:16]


@dataclass(frozen=True)
class Suite:
    name: str
    """A built-in name, or an absolute path."""
    cases: tuple[Case, ...]


def load_suite(name: str, only: Sequence[str] = (), kinds: Sequence[str] = ()) -> Suite:
    """Load a built-in suite, a folder of task files or one task file. Any fault shows now, not an hour into a run."""
    try:
        if name in BUILT_IN:
            paths = [path for half in BUILT_IN[name] for path in _task_files(_SUITES / half)]
        else:
            place = Path(os.path.expanduser(name)).resolve()
            if not place.exists():
                raise NotFoundError(f"no suite {name!r}; give a folder, a task file, or one of: {', '.join(BUILT_IN)}")
            name, paths = str(place), _task_files(place) if place.is_dir() else [place]
        if not paths:
            raise NotFoundError(f"{name} holds no task files (NAME.toml)")
        return Suite(name, _of_kinds(tuple(map(_load_case, _chosen(paths, only))), kinds))
    except OSError as error:
        raise UsageError(f"cannot read {error.filename}: {error.strerror}") from None


def _task_files(folder: Path) -> list[Path]:
    paths = [path for path in folder.iterdir() if path.suffix.lower() == ".toml" and not path.name.startswith(".")]
    if len(paths) > MAX_TASKS:
        raise TooLargeError(f"{folder} holds more than the limit of {MAX_TASKS} tasks")
    return sorted(paths)


def _chosen(paths: list[Path], only: Sequence[str]) -> list[Path]:
    only = [pattern.strip() for given in only for pattern in _patterns(given, paths)]
    for pattern in only:
        if not any(fnmatchcase(path.stem, pattern) for path in paths):
            raise NotFoundError(f"no task's name matches {pattern!r}; names look like {paths[0].stem!r}")
    return [path for path in paths if not only or any(fnmatchcase(path.stem, pattern) for pattern in only)]


def _of_kinds(cases: tuple[Case, ...], kinds: Sequence[str]) -> tuple[Case, ...]:
    known = {case.task.kind for case in cases}
    wanted = {kind.strip() for given in kinds for kind in ([given] if given in known else given.split(","))}
    if unknown := wanted - known:
        raise NotFoundError(f"no task is of the kind {min(unknown)!r}; the kinds are {', '.join(sorted(known))}")
    return tuple(case for case in cases if not wanted or case.task.kind in wanted)


def _patterns(given: str, paths: list[Path]) -> list[str]:
    """Commas separate patterns, unless they are part of a task's name."""
    return [given] if any(fnmatchcase(path.stem, given) for path in paths) else given.split(",")


def _load_case(path: Path) -> Case:
    if not path.is_file():
        raise UsageError(f"{path} is not a file")
    case = Case(path, parse_toml(Task, read_small(path), str(path)))
    if fault := next(_faults(case.task, case.starting_files()), None):
        raise UsageError(f"{path}: {fault}")
    return case


def _faults(task: Task, files: Mapping[str, bytes]) -> Iterator[str]:
    for path in files:
        for folder in map(str, PurePosixPath(path).parents):
            if folder in files:
                yield f"{folder} is both a starting file and a folder"
    for path, check in task.check.files.items():
        if check.same_as is not None and check.same_as not in files:
            yield f"`same_as` names {check.same_as}, which is not a starting file"
        if check.merged_into is not None and path not in files:
            yield f"{path} is not a starting file, so it cannot have `merged_into`"
        if check.is_edit and path not in files:
            yield f"{path} is not a starting file, so it cannot have `replace`, `drops` or `adds`"
        for old in check.replace:
            if not old or old.encode() not in files[path].replace(b"\r\n", b"\n"):
                yield f"`replace` looks for {old!r}, which {path} does not hold"
