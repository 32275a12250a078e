"""A sandbox as a value, and the bubblewrap arguments that build it. Pure."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from appliance.sandbox.mounts.defaults import Profile

HOME = "/run/appliance/home"
OUTPUTS = "/run/appliance/output"
SHIMS = "/run/appliance/bin"
SCRATCH = ("/tmp", "/var/tmp", "/dev/shm", HOME)
"""In memory, and new for each command."""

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
    programs: Mapping[str, str] = field(default_factory=dict)
    """Scripts to put on PATH, by name."""


def options(
    profile: Profile, layout: Layout, user: tuple[int, int], scratch_bytes: int, hand_over: Callable[[bytes], int]
) -> list[str]:
    """`hand_over` gives a descriptor from which bubblewrap can read some content."""
    words = [*profile.flags, "--proc", "/proc", "--dev", "/dev"]
    for folder in SCRATCH:
        words += ["--size", str(scratch_bytes), "--tmpfs", folder]
    for name, template in profile.files.items():
        content = template.format(uid=user[0], gid=user[1], home=HOME)
        words += ["--perms", "0644", "--file", str(hand_over(content.encode())), name]
    for name, script in layout.programs.items():
        words += ["--perms", "0755", "--file", str(hand_over(script.encode())), f"{SHIMS}/{name}"]
    for mount in layout.mounts:
        words += mount
    for path, is_folder in layout.masks.items():
        # A device that may not be opened: reading fails, searches pass it over, and it cannot be copied as a file.
        words += ["--tmpfs", str(path)] if is_folder else read_only("/dev/null", path)
    for mount in layout.above_masks:
        words += mount
    for sealed in (*(path for path, is_folder in layout.masks.items() if is_folder), "/proc", "/dev", "/"):
        words += ["--remount-ro", str(sealed)]
    search_path = ":".join([*layout.path, *profile.path, SHIMS])
    for name, value in {**profile.environment, **layout.environment, "HOME": HOME, "PATH": search_path}.items():
        words += ["--setenv", name, value]
    return [*words, "--chdir", str(layout.folder)]
