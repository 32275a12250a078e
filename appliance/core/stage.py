"""A run's view of its workspace: commands go in, and changes come out only when they are applied."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from pydantic import Field

from appliance.core.laptop import Errand, Orders
from appliance.core.review import Of, Review, Standing, Version
from appliance.core.value import Value

SKILLS = "/run/appliance/skills"
INPUTS = "/run/inputs"

Limit = Literal["time", "output", "memory", "processes", "staged", "tmp"]


class Access(Value):
    """What a run may see and change. Patterns use .gitignore's syntax, relative to the workspace.

    One that starts with `//` is matched against the absolute path.
    """

    hidden: tuple[str, ...] = ()
    """Masked: their content cannot be read, and they cannot be changed. A leading `!` makes an exception."""
    protected: tuple[str, ...] = ()
    """Readable, but never changed."""
    writable: tuple[str, ...] | None = None
    """If given, nothing else is changed."""
    folders: tuple[Path, ...] = ()
    """Further folders, read-only at their real paths."""
    python: Path | None = None
    """A virtual environment, read-only and first on PATH."""
    skills: dict[str, Path] = Field(default_factory=dict)
    """Folders, each read-only under its name in `SKILLS`."""
    inputs: Path | None = None
    """A folder, read-only at `INPUTS`."""
    mirror: bool = False
    """The workspace is the box's copy of a laptop's folder."""
    check: str | None = None
    """The command that proves the work. A change to what it runs waits for a person."""
    outputs: tuple[str, ...] = ()
    """Files that the owner expects. They do not wait merely because git ignores them."""


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    stdin: bytes = b""
    view: Literal["read", "write", "throwaway"] = "read"
    """Readers run side by side, and a writer alone. A throwaway view is writable, and forgotten afterwards."""
    seconds: float | None = None
    """None is the configured limit, as for `output_bytes`."""
    output_bytes: int | None = None
    merge_output: bool = True
    """Send standard error to `stdout`, in the order written."""
    since: float | None = None
    """To change a file that the owner has changed since this time is a conflict. None is the command's own start."""
    attached: bool = False
    """It gets this process's own input and output. `stdout` then holds its standard error."""
    asked_seconds: float | None = None
    """The time that the model asks for. It is held to the owner's limit."""
    keeps_tmp: bool = False
    """From this command on, `/tmp` lasts for the run. A throwaway view never shares it."""


class Change(Value):
    path: str
    """The plain name, unless it is not UTF-8 or starts with `"`: then quoted as git does, as in `"caf\\351"`."""
    kind: Literal["added", "modified", "deleted"]
    moved_from: str | None = Field(default=None, exclude_if=lambda source: source is None)
    """Set at the far end of a move. The near end is listed too, as `deleted` unless something took its place."""


@dataclass(frozen=True)
class Outcome:
    exit_code: int
    stdout: bytes
    stderr: bytes = b""
    limit: Limit | None = None
    """The limit at which the command was stopped."""
    refused: tuple[str, ...] = ()
    """A sentence for each change that was taken back out of the stage, naming the path and the reason."""
    changed: tuple[Change, ...] = ()
    """What this one command changed, compared with the files as it found them."""
    seconds: float = 0
    """The time that it was allowed."""

    @property
    def last_error_line(self) -> str:
        """Where a program that fails gives its reason."""
        return self.stderr.decode(errors="replace").strip().rpartition("\n")[2]


@dataclass(frozen=True)
class Job:
    """A command in the background, a moment after its start."""

    log: str
    """Where later commands can read its output."""
    switch: str
    """A file that they can delete to stop it."""
    output: bytes
    outcome: Outcome | None
    """None while it is running."""


@dataclass(frozen=True)
class Moved:
    path: str
    """Where it now is. That is inside the destination, if the destination is a folder."""
    changed: tuple[Change, ...]


class Stage(Protocol):
    @property
    def snapshot(self) -> int:
        """Names the staged files as they are now. It grows when they change, also by a rewind; 0 is nothing staged."""

    async def note_files(self, since: float | None) -> None:
        """Note the workspace as it is, for the commands with this `since`. None forgets it."""

    async def run(self, command: Command) -> Outcome:
        """Run in the sandbox, at the workspace's root. Cancelling kills everything that the command started."""

    async def start_job(self, command: Command) -> Job:
        """Run in the background until `release`, on the files as they now are. What it writes there is not kept."""

    async def move(self, source: str, destination: str) -> Moved:
        """Stage a move without copying any data, whole or not at all. Raises `UsageError` with the reason."""

    async def move_all(self, pairs: Sequence[tuple[str, str]]) -> dict[str, str]:
        """Stage many moves to exact destinations, in one snapshot. Returns why each refused source was refused."""

    async def take_over(self, other: "Stage") -> None:
        """Stage just what another stage on the same workspace has staged, as a new snapshot."""

    async def digests(self) -> dict[str, str]:
        """A name for the mode and content of each staged file or link, unless it is only an original that moves."""

    async def keep_output(self, name: str, content: bytes) -> str:
        """Save text outside the workspace, and return the path at which later commands can read it."""

    async def revise(self, file: Path, change: Callable[[bytes | None], bytes | None]) -> None:
        """Stage new content, or with None a deletion, for a file outside the workspace. No command sees it."""

    async def revisions(self) -> dict[str, bytes | None]:
        """What `revise` has staged, by absolute path."""

    async def changes(self) -> list[Change]:
        """What `apply` would do."""

    async def holds(self, paths: Sequence[str] | None = None) -> list[str]:
        """Why a person must see these staged changes, or all of them, before they are applied."""

    async def review(self, of: Of | None = None) -> Review:
        """By default of what is staged or, when nothing is, of what was applied. So also for `diff` and `theirs`."""

    async def standing(self) -> Standing: ...

    async def confined(self, paths: Sequence[str]) -> list[str]:
        """Those of these changed paths that can be applied without any other, such as the far end of a move."""

    async def diff(self, paths: Sequence[str] | None = None, *, binary: bool = False, of: Of | None = None) -> bytes:
        """A patch for `git apply`. Documents are compared in comments, and binary files only named, unless `binary`."""

    async def theirs(self, paths: Sequence[str] | None = None, of: Of | None = None) -> bytes:
        """Each conflict with what was changed outside the run, as comments for the top of a patch."""

    async def read(self, path: str, version: Version = "after", of: Of | None = None) -> bytes:
        """The content of a file that the run changed: by default staged, or else applied, discarded or undone."""

    async def rewind(self, snapshot: int) -> None: ...

    async def apply(self, paths: Sequence[str] | None = None, *, skip_conflicts: bool = False) -> list[Change]:
        """Install these paths, or all, whole or not at all. Raises `ConflictError`, also if they need other changes."""

    async def applied(self) -> list[Change]:
        """What has been installed, and an undo would reverse. This is the truth after a crash."""

    async def undo(self, paths: Sequence[str] | None = None, *, skip_conflicts: bool = False) -> list[Change]:
        """The reverse of `apply`. Returns the changes as they had been applied."""

    async def for_laptop(self, action: str, paths: Sequence[str] | None, *, skip_conflicts: bool) -> list[str] | None:
        """Every path that such an `apply` or `undo` takes. None is all. It is empty if the laptop has no part in it."""

    async def orders(self, number: int, errand: Errand) -> Orders: ...

    async def pieces(self, wanted: Sequence[tuple[str, int, int]]) -> bytes:
        """Parts of staged contents, each named by a digest, an offset and a length, packed for the laptop."""

    async def done_on_laptop(self, number: int, errand: Errand) -> list[Change]:
        """Record that errand, and leave the workspace alone. A repeat does nothing."""

    async def unstage(self, paths: Sequence[str]) -> None:
        """Drop what is staged at these paths, or hides them, so that the workspace's own files show."""

    async def discard(self, purge: bool = False) -> bool:
        """Set aside what is staged. With `purge`, or on a full disk, delete it instead. Returns whether it is kept."""

    async def restore(self, which: int | None = None) -> list[Change]:
        """Stage again a set that was discarded or undone, by default the last. Raises `ConflictError`."""

    async def release(self) -> None:
        """End its jobs, and free what can be rebuilt from the snapshots. The stage stays usable."""


class Stages(Protocol):
    async def open(self, name: str, workspace: Path, access: Access) -> Stage:
        """Create the stage or reopen it, also after a restart. Cheap until a command runs."""

    async def remove(self, name: str, folders: Sequence[Path] = ()) -> None:
        """Delete a stage with its undo data, and these folders, which its commands may have made hard to delete."""

    async def prune(self) -> None:
        """Drop undo data that is too old or too large. Changes that wait are never dropped."""
