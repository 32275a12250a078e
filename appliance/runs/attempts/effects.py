"""What an attempt did to the files that existed, whatever its calls were."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import NamedTuple

from appliance.core.documents import Reader
from appliance.core.errors import ApplianceError
from appliance.core.formats.text_encoding import SavedText
from appliance.core.review import Version
from appliance.core.stage import Change, Stage
from appliance.documents.kinds import MARKDOWN, PROSE, extension, kind_by_name

_ZIPPED = ("Word", "Excel", "PowerPoint", "OpenDocument")
"""These hold the time at which they were saved, so the same edit never gives the same bytes."""
_MOST_COMPARED = 100
"""Of the deleted files. Each reading is dear, and a merger of more has lines of these too."""


class Fate(NamedTuple):
    """Of one file that existed."""

    path: str | None
    """Where it now is. None if it is gone."""
    content: str | None = None
    """A name for its new content, if that must agree."""


@dataclass(frozen=True)
class Effect:
    stage: Stage
    fates: dict[str, Fate]
    """By the path at which the attempt found each file."""
    changes_anything: bool


async def effect_of(stage: Stage, earlier: Sequence[Change], may_differ: Callable[[str], bool]) -> Effect:
    """`earlier` was staged before the attempt began, so those files existed too."""
    changes, digests, known = await stage.changes(), await stage.digests(), {change.path for change in earlier}
    fates = {}
    for change in sorted(changes, key=lambda change: change.moved_from is not None):
        if change.kind == "deleted":
            fates[change.path] = Fate(None)
        elif change.moved_from or change.kind == "modified" or change.path in known:
            content = "prose" if may_differ(change.path) and change.path in digests else digests.get(change.path)
            fates[change.moved_from or change.path] = Fate(change.path, content)
    if Fate(None) in fates.values():
        # Where a file is gone for good, what is new may be all that is left of it.
        added = (change.path for change in changes if change.kind == "added" and not change.moved_from)
        new = [path for path in added if path not in fates and not may_differ(path)]
        notes = await _notes(stage, new, [path for path, fate in fates.items() if fate.path is None])
        fates |= {path: Fate(path, "prose" if path in notes else digests.get(path)) for path in new}
    return Effect(stage, fates, changes != list(earlier))


def is_prose(path: str) -> bool:
    return extension(path) in MARKDOWN or extension(path) in PROSE


async def _notes(stage: Stage, new: Sequence[str], gone: Sequence[str]) -> set[str]:
    """The new prose that has neither the name nor a line of a file that is gone, and so is no copy or merger."""
    stems = {PurePosixPath(path).stem for path in gone}
    prose = (path for path in new if is_prose(path) and PurePosixPath(path).stem not in stems)
    notes = {path: lines for path in prose if (lines := await _lines(stage, path, "after"))}
    written, copied = set[bytes]().union(*notes.values()), set[bytes]()
    for path in gone[:_MOST_COMPARED] if notes else ():
        copied |= written & await _lines(stage, path, "before")
    return {path for path, lines in notes.items() if lines.isdisjoint(copied)}


async def _lines(stage: Stage, path: str, version: Version) -> set[bytes]:
    with suppress(ApplianceError):
        return {line.strip() for line in (await stage.read(path, version)).splitlines()} - {b""}
    return set()


async def differences(one: Effect, other: Effect, reader: Reader) -> list[str]:
    """The paths at which the two disagree."""
    found, absent = [], Fate(None)
    for path in sorted({path for path, _ in one.fates.items() ^ other.fates.items()}):
        ours, theirs = one.fates.get(path, absent), other.fates.get(path, absent)
        both_edit = ours.path == theirs.path and ours.content and theirs.content
        if not (both_edit and ours.path and await _read_alike(ours.path, one.stage, other.stage, reader)):
            found.append(path)
    return found


async def agree(one: Effect, other: Effect, reader: Reader) -> bool:
    """New files may differ, but to write one is not the same as to do nothing."""
    return one.changes_anything == other.changes_anything and not await differences(one, other, reader)


async def _read_alike(path: str, one: Stage, other: Stage, reader: Reader) -> bool:
    """Apart from the white space at the ends of lines and of the file."""
    try:
        contents = [await stage.read(path) for stage in (one, other)]
        if kind_by_name(path) in _ZIPPED:
            texts = [(await reader.read(path, content)).text for content in contents]
        else:
            saved = list(filter(None, map(SavedText.decode, contents)))
            # One that has changed the file's encoding or all its line ends has made another edit.
            same_form = len({(each.codec, each.bom, each.line_end) for each in saved}) == 1
            texts = [each.text for each in saved if same_form]
    except ApplianceError:
        return False
    lines = [[line.rstrip() for line in text.rstrip().split("\n")] for text in texts]
    # With the same bytes, it is their permissions that differ.
    return contents[0] != contents[1] and len(lines) == 2 and lines[0] == lines[1]
