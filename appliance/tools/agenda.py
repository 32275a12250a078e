"""The events between two days, from every calendar that a run may read. The reader's sandbox works them out."""

import asyncio
import io
import os
import tarfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from itertools import islice
from pathlib import Path
from typing import Protocol

from pydantic import Field

from appliance.core.errors import SandboxError
from appliance.core.run import Settings
from appliance.core.stage import INPUTS, Command
from appliance.core.tool import Result, Tool, ToolContext, ToolError
from appliance.core.value import Value
from appliance.documents.kinds import CALENDARS, kind_by_name
from appliance.tools.builtin import telling, tool

MOST_DAYS, MOST_EVENTS, _MOST_PROBLEMS = 366, 500, 5
MOST_BYTES = 256 * 2**20
_OCCURRENCES, _SECONDS = "appliance.documents.occurrences", 120
_FOLDERS_GLANCED_AT = 500
_PASSED_OVER = (".git", ".venv", "node_modules")
_PRUNED = " -o ".join(f"-name {name}" for name in _PASSED_OVER)
_NAMED = " -o ".join(f"-iname '*{suffix}'" for suffix in CALENDARS)
_ARCHIVE = f"""
find "$@" \\( {_PRUNED} \\) -prune -o -type f \\( {_NAMED} \\) -print0 |
tar --null --no-recursion --absolute-names --ignore-failed-read -T - -cf -
"""


class Calendars(Protocol):
    """Those in a run's collections."""

    async def exist(self) -> bool: ...

    async def read(self, most_bytes: int) -> tuple[dict[str, bytes], list[str]]:
        """The files by name, and a line for each that could not be had."""


class _Agenda(Value):
    """List the appointments and events on some days, repeating ones too."""

    since: str = Field(description="YYYY-MM-DD")
    until: str = Field(description="The last day")


class _Found(Value):
    """Checked, since the process that wrote it has parsed a stranger's file."""

    events: list[tuple[str, str, str, str]]
    problems: list[str]


def agenda_tool(indexed: Calendars, settings: Settings) -> Tool:
    @tool(_Agenda, reads_only=True, argument_aliases={"start": "since", "from": "since", "end": "until", "to": "until"})
    async def agenda(call: _Agenda, context: ToolContext) -> Result:
        since, until = _period(call)
        files, problems = await indexed.read(MOST_BYTES)
        own, unread = await _from_workspace(context, [".", *([INPUTS] if settings.attached else [])])
        archives = (own, await asyncio.to_thread(_archive, files)) if files else (own,)
        found = await asyncio.gather(*(_work_out(archive, since, until, context) for archive in archives))
        events = sorted({event for each in found for event in each.events})
        return _told(events, [*problems, *unread, *(line for each in found for line in each.problems)], since, until)

    async def has_work() -> bool:
        if "calendar" in map(kind_by_name, settings.attached) or await indexed.exist():
            return True
        return await asyncio.to_thread(_holds_calendar, settings.workspace)

    return replace(agenda, has_work=has_work)


def _holds_calendar(workspace: Path) -> bool:
    """A glance at the names in the topmost folders, since it is taken for every run."""
    folders = [str(workspace)]
    for folder in islice(folders, _FOLDERS_GLANCED_AT):
        _, inner, files = next(os.walk(folder), ("", [], []))
        if "calendar" in map(kind_by_name, files):
            return True
        paths = (os.path.join(folder, name) for name in inner if name not in _PASSED_OVER)
        folders += (path for path in paths if not os.path.islink(path))
    return False


def _period(call: _Agenda) -> tuple[date, date]:
    try:
        since, until = (date.fromisoformat(day.strip()) for day in (call.since, call.until))
    except ValueError:
        raise ToolError(f"Write both days as YYYY-MM-DD. Today is {date.today()}.") from None
    if not 0 <= (until - since).days <= MOST_DAYS:
        raise ToolError(f"`until` must be `since` or a later day, and at most {MOST_DAYS} days later.")
    return since, until


async def _from_workspace(context: ToolContext, folders: Sequence[str]) -> tuple[bytes, list[str]]:
    command = Command(["sh", "-c", _ARCHIVE, "agenda", *folders], output_bytes=MOST_BYTES, merge_output=False)
    outcome = await context.stage.run(command)
    complaints = outcome.stderr.decode(errors="replace").splitlines()
    if outcome.limit or outcome.exit_code:
        cause = f"it passed the limit on {outcome.limit}" if outcome.limit else " ".join(complaints)[:300]
        raise ToolError(f"The workspace's calendars cannot be read: {cause}.")
    return outcome.stdout, complaints


def _archive(files: Mapping[str, bytes]) -> bytes:
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


async def _work_out(archive: bytes, since: date, until: date, context: ToolContext) -> _Found:
    if not archive[:1].strip(b"\0"):  # It has no member.
        return _Found(events=[], problems=[])
    with telling("The calendars cannot be read", SandboxError):
        outcome = await context.reader.run(_OCCURRENCES, [str(since), str(until)], archive, _SECONDS)
    if outcome.limit or outcome.exit_code:
        cause = f"it passed the limit on {outcome.limit}" if outcome.limit else outcome.last_error_line[:200]
        raise ToolError(f"The calendars cannot be read: {cause}.")
    return _Found.model_validate_json(outcome.stdout)


def _told(events: Sequence[tuple[str, str, str, str]], problems: Sequence[str], since: date, until: date) -> Result:
    remarks = [f"[Events may be missing or wrong: {problem}]" for problem in problems[:_MOST_PROBLEMS]]
    if len(problems) > _MOST_PROBLEMS:
        remarks.append(f"[There are {len(problems) - _MOST_PROBLEMS} more such problems.]")
    if len(events) > MOST_EVENTS:
        remarks.append(f"[These are the first {MOST_EVENTS} of {len(events)} events. Ask for fewer days.]")
    text = "\n".join(_line(*event) for event in events[:MOST_EVENTS]) or f"(no events from {since} to {until})"
    return Result(text, empty=not events and not remarks, remark="\n".join(remarks))


def _line(start: str, end: str, title: str, place: str) -> str:
    day, _, time = start.partition(" ")
    ending = "" if end == start else f" until {end.removeprefix(f'{day} ')}"
    when = f"{date.fromisoformat(day):%a} {start}{'' if time else ' all day'}{ending}"
    return f"{when}: {title}" + (f" (at {place})" if place else "")
