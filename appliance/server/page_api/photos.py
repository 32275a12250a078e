"""A photo that was sent with a message, so that every device can show it there."""

import asyncio
from contextlib import suppress
from pathlib import Path

from fastapi import Response

from appliance.changes import fs
from appliance.core.errors import NotFoundError
from appliance.core.events import Asked
from appliance.server.routing import ApiRequest, new_router

router = new_router()


@router.get("/v1/runs/{run_id}/photo")
async def photo(request: ApiRequest, run_id: str, name: str, message: int = 1) -> Response:
    """As an upright JPEG of a modest size. `message` is the `seq` of the `asked` event that it came with."""
    run_id, content = request.find(run_id).id, None
    asked = next(iter(request.runs.log.events(run_id, min(max(message - 1, 0), 2**62), 1)), None)
    if isinstance(asked, Asked) and name in asked.files:
        folder = asked.settings.workspace if asked.settings.scratch else request.home.inputs / run_id
        content = await asyncio.to_thread(_read, folder, name, request.library.reader.most_bytes + 1)
    if content is None:
        raise NotFoundError(f"run {run_id} was sent no {name[:200]!r} with that message, or no longer has it")
    return Response(await request.library.reader.picture(content), media_type="image/jpeg")


def _read(folder: Path, name: str, most: int) -> bytes | None:
    """No link is followed, since a run may have left one in its own folder."""
    with suppress(OSError), fs.Tree(folder).place(name) as place, fs.open_file(place) as file:
        return file.read(most)
    return None
