"""What an attempt did to the files that existed, whatever its calls were."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from appliance.core.documents import Reader
from appliance.core.errors import ApplianceError
from appliance.core.formats.text_encoding import SavedText
from appliance.core.stage import Change, Stage
from appliance.documents.kinds import kind_by_name

_ZIPPED = ("Word", "Excel", "PowerPoint", "OpenDocument")
"""These hold the time at which they were saved, so the same edit never gives the same bytes."""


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
        new = (change.path for change in changes if change.kind == "added" and not change.moved_from)
        fates |= {path: Fate(path, digests.get(path)) for path in new if path not in fates and not may_differ(path)}
    return Effect(stage, fates, changes != list(earlier))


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
            texts = [saved.text for content in contents if (saved := SavedText.decode(content))]
    except ApplianceError:
        return False
    lines = [[line.rstrip() for line in text.rstrip().split("\n")] for text in texts]
    # With the same bytes, it is their permissions that differ.
    return contents[0] != contents[1] and len(lines) == 2 and lines[0] == lines[1]
