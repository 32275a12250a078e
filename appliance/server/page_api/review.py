"""A run's changes, laid out for a person to judge: the review, each item's difference, and previews."""

import asyncio
import base64
from itertools import takewhile

from fastapi import Response

from appliance.agent.gate.overwrites import overwritten
from appliance.changes.hunks import text_hunks
from appliance.changes.patch import PASSED_OVER, commented
from appliance.core.formats.text_encoding import SavedText
from appliance.core.review import Difference, Review, Version
from appliance.core.tasks import Proposal
from appliance.core.value import Value
from appliance.server.routing import ApiRequest, new_router
from appliance.server.runs import Which, as_json, read_file, require_present_rights
from appliance.tasks.proposals import staged_proposals

router = new_router("/v1/runs/{run_id}/review")

_MOST_DIFF_BYTES = 1_000_000
_MOST_PREVIEW_CHARACTERS = 50_000
_HUNK_MARKS = ("+", "-", " ", "@@", "\\")


class PageReview(Review):
    proposals: list[Proposal]
    """The items that are tasks, by their paths."""


class Preview(Value):
    picture: str | None = None
    """A JPEG, in base64."""
    text: str | None = None
    cut: bool = False


@router.get("", response_model=PageReview)
async def listing(request: ApiRequest, run_id: str, of: Which = None) -> Response:
    """By default of what is staged or, when nothing is, of what was applied."""
    stage = await request.stage(run_id)
    review = await stage.review(of)
    revisions = await stage.revisions() if review.of == "staged" else {}
    proposals = await asyncio.to_thread(staged_proposals, request.home, revisions)
    return await as_json(PageReview(**dict(review), proposals=proposals))


@router.get("/diff")
async def difference(request: ApiRequest, run_id: str, path: str, of: Which = None, theirs: bool = False) -> Difference:
    """One item's difference. With `theirs`, what was changed outside the run, if that is a conflict."""
    stage = await request.stage(run_id)
    if not theirs:
        return _difference(await stage.diff([path], of=of))
    require_present_rights(request, run_id)
    return _difference(await stage.theirs([path], of))


@router.get("/question")
async def question(request: ApiRequest, run_id: str) -> Difference:
    """What the write that waits for approval would do to a file that it replaces. Empty for any other call."""
    run = await request.runs.view(request.find(run_id).id)
    if run.question is None:
        return Difference()
    require_present_rights(request, run_id)
    call, workspace = run.question.call, request.runs.log.last_asked(run.id).settings.workspace
    old = await overwritten(call, await request.runs.stage(run.id), workspace)
    if not old or (saved := SavedText.decode(old)) is None:
        return Difference()
    hunks = text_hunks(saved.text.encode(errors="replace"), str(call.arguments["content"]).encode(errors="replace"))
    return _difference(await asyncio.to_thread(b"".join, commented(hunks)))


@router.get("/preview")
async def preview(
    request: ApiRequest, run_id: str, path: str, picture: bool = False, version: Version = "after", of: Which = None
) -> Preview:
    """A document's text or, with `picture`, a photo in a form that browsers show."""
    content = await read_file(request, run_id, path, version, of)
    if picture:
        return Preview(picture=base64.b64encode(await request.library.reader.picture(content)).decode())
    text = (await request.library.reader.read(path, content)).with_page_numbers()
    return Preview(text=text[:_MOST_PREVIEW_CHARACTERS], cut=len(text) > _MOST_PREVIEW_CHARACTERS)


def _difference(patch: bytes) -> Difference:
    if len(patch) > _MOST_DIFF_BYTES:
        return Difference(too_long=True)
    lines = patch.replace(PASSED_OVER, b"", 1).decode(errors="replace").split("\n")
    comments = [line.removeprefix("# ") for line in takewhile(lambda line: line.startswith("# "), lines)]
    return Difference(
        notes=tuple(line for line in comments if not line.startswith(_HUNK_MARKS)),
        lines=tuple(line for line in comments if line.startswith(_HUNK_MARKS)),
        patch="\n".join(lines[len(comments) :]),
    )
