"""A run's changes, laid out for a person to judge: the list, each file's difference, and previews."""

import asyncio
import base64
from collections.abc import Sequence
from itertools import takewhile
from typing import Literal

from fastapi import APIRouter, Request

from appliance.changes.patch import PASSED_OVER
from appliance.core.documents import Reader
from appliance.core.stage import Change, Stage
from appliance.core.tasks import Proposal
from appliance.core.value import Value
from appliance.runs.service import Runs
from appliance.server.runs import visible
from appliance.tasks.proposals import staged_proposals

_MOST_DIFF_BYTES = 1_000_000
_MOST_PREVIEW_CHARACTERS = 50_000
_HUNK_MARKS = ("+", "-", " ", "@@", "\\")


class Item(Value):
    """One change. A move is one item, under its new path."""

    path: str
    kind: Literal["added", "modified", "deleted", "moved"]
    moved_from: str | None
    only_moved: bool
    """It is known to have no difference to show."""
    conflict: str | None
    proposal: Proposal | None
    """Set if the file is a task that the run proposes."""


class Review(Value):
    snapshot: int
    items: list[Item]
    holds: list[str]
    """Why these changes must be seen, whatever the mode."""


class Difference(Value):
    patch: str = ""
    notes: Sequence[str] = ()
    """What a patch cannot say."""
    lines: Sequence[str] = ()
    """Marked as in a hunk, for a file that the patch passes over, such as a fact or a text in UTF-16."""
    too_long: bool = False


class Preview(Value):
    picture: str | None = None
    """A JPEG, in base64."""
    text: str | None = None
    cut: bool = False


def review_routes(runs: Runs, reader: Reader) -> APIRouter:
    router = APIRouter(prefix="/v1/runs/{run_id}/review")

    async def stage_of(request: Request, run_id: str) -> Stage:
        return await runs.stage(visible(runs, request, run_id).id)

    @router.get("")
    async def listing(request: Request, run_id: str) -> Review:
        """What is staged or, when nothing is, what was applied."""
        stage = await stage_of(request, run_id)
        snapshot, staged = stage.snapshot, await stage.changes()
        changes, conflicts = staged or await stage.applied(), await stage.conflicts()
        proposals = await asyncio.to_thread(staged_proposals, runs.services.home, await stage.revisions())
        items = _items(changes, conflicts, await _only_moved(stage, changes), {each.path: each for each in proposals})
        return Review(snapshot=snapshot, items=items, holds=await stage.holds() if staged else [])

    @router.get("/diff")
    async def difference(request: Request, run_id: str, path: str) -> Difference:
        return _difference(await (await stage_of(request, run_id)).diff([path]))

    @router.get("/preview")
    async def preview(request: Request, run_id: str, path: str, picture: bool = False) -> Preview:
        """A document's text or, with `picture`, a photo in a form that browsers show."""
        content = await (await stage_of(request, run_id)).read(path)
        if picture:
            return Preview(picture=base64.b64encode(await reader.picture(content)).decode())
        text = (await reader.read(path, content)).with_page_numbers()
        return Preview(text=text[:_MOST_PREVIEW_CHARACTERS], cut=len(text) > _MOST_PREVIEW_CHARACTERS)

    return router


def _items(
    changes: list[Change], conflicts: dict[str, str], only_moved: set[str], proposals: dict[str, Proposal]
) -> list[Item]:
    near_ends = {change.moved_from for change in changes}
    return [
        Item(
            path=change.path,
            kind="moved" if change.moved_from else change.kind,
            moved_from=change.moved_from,
            only_moved=change.path in only_moved,
            conflict=conflicts.get(change.path) or conflicts.get(change.moved_from or ""),
            proposal=proposals.get(change.path),
        )
        for change in changes
        if not (change.kind == "deleted" and change.path in near_ends)
    ]


async def _only_moved(stage: Stage, changes: list[Change]) -> set[str]:
    """One patch answers for all the moves, of which there may be thousands. If any does more, none is vouched for."""
    moves = [change.path for change in changes if change.moved_from and change.kind == "added"]
    lines = (await stage.diff(moves)).split(b"\n") if moves else []
    sections = sum(line.startswith(b"diff --git ") for line in lines)
    plain = sections == lines.count(b"similarity index 100%") and not any(
        line.startswith(b"new mode") for line in lines
    )
    return set(moves) if plain else set()


def _difference(patch: bytes) -> Difference:
    if len(patch) > _MOST_DIFF_BYTES:
        return Difference(too_long=True)
    lines = patch.replace(PASSED_OVER, b"", 1).decode(errors="replace").split("\n")
    comments = [line.removeprefix("# ") for line in takewhile(lambda line: line.startswith("# "), lines)]
    return Difference(
        notes=[line for line in comments if not line.startswith(_HUNK_MARKS)],
        lines=[line for line in comments if line.startswith(_HUNK_MARKS)],
        patch="\n".join(lines[len(comments) :]),
    )
