"""Short reports on the box itself, each from fixed commands that only read."""

import asyncio
import re
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from appliance.core.errors import ApplianceError
from appliance.core.formats.sizes import spell_size
from appliance.core.io.host_command import run_on_host
from appliance.core.tool import ToolError

_SECONDS = 20
_MOST_LINES, _LONGEST_LINE = 60, 300
_NOT_DISKS = ("tmpfs", "devtmpfs", "squashfs", "efivarfs", "iso9660")
_DISKS_MEASURED, _FOLDERS_NAMED = 3, 8
_NEARLY_FULL = 90
_DF_ROW = re.compile(r"(?m)^(.+?) +(\d+) +(\d+) +(\d+) +(\d+)% +(/.*)$")
_UNIT = re.compile(r"\w[\w:.@\\-]{0,254}", re.ASCII)


@dataclass(frozen=True)
class _Printed:
    text: str
    problem: str = ""


@dataclass(frozen=True)
class _Disk:
    place: str
    size_kb: int
    used_kb: int
    free_kb: int
    percent: int


async def disk() -> str:
    # Only local disks, since a network mount may hang.
    listed = await _run("df", "-P", "-k", "-l", *(f"--exclude-type={kind}" for kind in _NOT_DISKS))
    rows = reversed(_DF_ROW.findall(listed.text))  # A device that is mounted twice goes by its first place.
    disks = {device: _Disk(place, *map(int, figures)) for device, *figures, place in rows}
    if not disks:
        raise ToolError(f"The disks cannot be listed: {listed.problem or 'df names none'}.")
    fullest = sorted(disks.values(), key=lambda each: -each.percent)[:_MOST_LINES]
    folders = await asyncio.gather(*map(_largest_folders, fullest[:_DISKS_MEASURED]))
    lines = []
    for at, each in enumerate(fullest):
        state = f"{each.percent}% used" + (", nearly full" if each.percent >= _NEARLY_FULL else "")
        lines.append(f"The disk at {each.place} is {state}: {_size(each.free_kb)} free of {_size(each.size_kb)}.")
        lines += folders[at] if at < len(folders) else []
    return "\n".join(lines)


async def _largest_folders(disk: _Disk) -> list[str]:
    least = f"--threshold={max(1, disk.used_kb // 200)}K"
    measured = await _run("du", "-x", "-k", "--null", "--max-depth=6", least, "--", disk.place)
    sizes = {PurePosixPath(path): int(kb) for kb, path in re.findall(r"(\d+)\t([^\0]+)\0", measured.text)}
    named = [f"  {_size(sizes[path])} in {_one_line(str(path))}" for path in _most_telling(sizes, disk.place)]
    gaps = [f"  (Some folders are not counted: {measured.problem})"] if measured.problem else []
    return [*([" Its largest folders:"] if named else []), *named, *gaps]


def _most_telling(sizes: Mapping[PurePosixPath, int], top: str) -> list[PurePosixPath]:
    """A folder that is large only because of one inside it says less than that one."""
    explained = {path.parent for path, kb in sizes.items() if kb >= 0.8 * sizes.get(path.parent, 0)}
    named = sizes.keys() - explained - {PurePosixPath(top)} or sizes.keys()
    return sorted(named, key=lambda path: (-sizes[path], path))[:_FOLDERS_NAMED]


async def memory() -> str:
    largest = await _run("ps", "-e", "-o", "rss=RSS_kB", "-o", "pcpu,comm", "--sort=-rss")
    top = _Printed("\n".join(largest.text.splitlines()[:11]), largest.problem)
    return _joined({"Memory": await _run("free", "-h"), "Load": await _run("uptime"), "The largest processes": top})


async def units() -> str:
    failed = ("list-units", "--failed", "--no-legend", "--plain", "--no-pager")
    system, own = await asyncio.gather(_run("systemctl", *failed), _run("systemctl", "--user", *failed))
    return _joined({"Failed units of the system": system, "Failed units of the owner": own})


async def journal(unit: str) -> str:
    if unit and not _UNIT.fullmatch(unit):
        raise ToolError("`unit` must be the name of one unit, such as backup.service.")
    chosen = (f"--unit={unit}", f"--user-unit={unit}") if unit else ("--priority=warning",)
    printed = await _run("journalctl", "--no-pager", "--no-hostname", "-o", "short-iso", f"-n{_MOST_LINES}", *chosen)
    return _joined({f"The latest lines of {unit}" if unit else "The latest warnings and errors": printed})


async def containers() -> str:
    listing = ("ps", "--all", "--format", "{{.Names}} ({{.Image}}): {{.Status}}")
    programs = filter(shutil.which, ("docker", "podman"))
    found = {f"Containers of {program}": await _run(program, *listing) for program in programs}
    return _joined(found) or "Neither Docker nor Podman is installed."


def _joined(parts: Mapping[str, _Printed]) -> str:
    """A command's complaint is always passed on, or a report that could not be had would read as all well."""
    lines = []
    for title, printed in parts.items():
        own = printed.text.strip("\n").splitlines()
        lines += [f"{title}:", *(line[:_LONGEST_LINE] for line in own[-_MOST_LINES:])]
        if len(own) > _MOST_LINES:
            lines.append(f"(and {len(own) - _MOST_LINES} lines before these)")
        if printed.problem or not own:
            lines.append(f"(This could not be read in full: {printed.problem})" if printed.problem else "(none)")
    return "\n".join(lines)


async def _run(*argv: str) -> _Printed:
    """With what it had printed, also if it was stopped."""
    with tempfile.TemporaryFile() as output:
        try:
            finished = await run_on_host(
                argv, cwd=Path("/"), environment={"LC_ALL": "C"}, seconds=_SECONDS, stdout=output, most_mb=4
            )
            problem = finished.stderr or (f"{argv[0]} ended with {finished.exit_code}" if finished.exit_code else "")
        except OSError as error:
            problem = f"{argv[0]}: {error.strerror}"
        except ApplianceError as error:
            problem = f"{argv[0]} was stopped, since {error}"
        output.seek(0)
        return _Printed(output.read().decode(errors="replace"), _one_line(problem))


def _one_line(text: str) -> str:
    return " ".join(text.split())[:_LONGEST_LINE]


def _size(kb: int) -> str:
    return spell_size(kb * 1024)
