"""A sandbox as a value, and the bubblewrap arguments that build it. Pure."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from appliance.sandbox.mounts.defaults import Profile

HOME = "/run/appliance/home"
OUTPUTS = "/run/appliance/output"
PROGRAMS = "/run/appliance/bin"
SCRATCH = ("/tmp", "/var/tmp", "/dev/shm", HOME)
"""In memory, and new for each command, unless the layout has a `tmp`."""

Mount = tuple[str, ...]


def read_only(source: Path | str, target: Path | str | None = None) -> Mount:
    return "--ro-bind", str(source), str(target or source)


@dataclass(frozen=True)
class Layout:
    folder: Path
    """Where the command starts."""
    mounts: Sequence[Mount]
    """In order: a later one covers an earlier one."""
    masks: Mapping[Path, bool] = field(default_factory=dict)
    """Paths to cover, each with whether it is a folder."""
    above_masks: Sequence[Mount] = ()
    """What is shown although it lies in a masked folder."""
    path: Sequence[str] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    """Small files to make, by path. They can be run."""
    tmp: Path | None = None
    """A folder to show as `/tmp`."""
    network: Sequence[str] = ()
    """A command that enters the run's own network. Without it, the sandbox gets a new one."""

    @property
    def places_in_tmp(self) -> dict[str, bool]:
        """The names in `/tmp` at or below which something is mounted, each with whether it is only on the way there."""
        targets = [Path(mount[-1]) for mount in (*self.mounts, *self.above_masks)] + list(self.masks)
        below = [target.parts[2:] for target in targets if target.parts[:2] == ("/", "tmp") and target.parts[2:]]
        return {parts[0]: (parts[0],) not in below for parts in below}


def options(
    profile: Profile, layout: Layout, user: tuple[int, int], scratch_bytes: int, hand_over: Callable[[bytes], int]
) -> list[str]:
    """`hand_over` gives a descriptor from which bubblewrap can read some content."""
    words = [*profile.flags, "--proc", "/proc", "--dev", "/dev"]
    if layout.network:
        words.append("--share-net")
    for folder in SCRATCH:
        lasting = layout.tmp and folder == "/tmp"
        words += ["--bind", str(layout.tmp), folder] if lasting else ["--size", str(scratch_bytes), "--tmpfs", folder]
    # The way to a mount must not lead through what an earlier command left in /tmp, which could be a link.
    ways = [f"/tmp/{name}" for name, only_a_way in layout.places_in_tmp.items() if only_a_way and layout.tmp]
    for way in ways:
        words += ["--tmpfs", way]
    for name, template in profile.files.items():
        content = template.format(uid=user[0], gid=user[1], home=HOME)
        words += ["--perms", "0644", "--file", str(hand_over(content.encode())), name]
    for name, content in layout.files.items():
        words += ["--perms", "0755", "--file", str(hand_over(content.encode())), name]
    for mount in layout.mounts:
        words += mount
    for path, is_folder in layout.masks.items():
        # A device that may not be opened: reading fails, searches pass it over, and it cannot be copied as a file.
        words += ["--tmpfs", str(path)] if is_folder else read_only("/dev/null", path)
    for mount in layout.above_masks:
        words += mount
    for sealed in (*(path for path, is_folder in layout.masks.items() if is_folder), *ways, "/proc", "/dev", "/"):
        words += ["--remount-ro", str(sealed)]
    search_path = ":".join([*layout.path, *profile.path, PROGRAMS])
    for name, value in {**profile.environment, **layout.environment, "HOME": HOME, "PATH": search_path}.items():
        words += ["--setenv", name, value]
    return [*words, "--chdir", str(layout.folder)]
