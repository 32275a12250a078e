"""A photo that was sent with a message, so that every device can show it there."""

import asyncio
from contextlib import suppress
from pathlib import Path

from fastapi import APIRouter, Request, Response

from appliance.changes import fs
from appliance.core.documents import Reader
from appliance.core.errors import NotFoundError
from appliance.core.events import Asked
from appliance.runs.service import Runs
from appliance.server.runs import visible


def photo_routes(runs: Runs, reader: Reader) -> APIRouter:
    router = APIRouter()

    @router.get("/v1/runs/{run_id}/photo")
    async def photo(request: Request, run_id: str, name: str, message: int = 1) -> Response:
        """As an upright JPEG of a modest size. `message` is the `seq` of the `asked` event that it came with."""
        run_id, content = visible(runs, request, run_id).id, None
        asked = next(iter(runs.log.events(run_id, min(max(message - 1, 0), 2**62), 1)), None)
        if isinstance(asked, Asked) and name in asked.files:
            folder = asked.settings.workspace if asked.settings.scratch else runs.services.home.inputs / run_id
            content = await asyncio.to_thread(_read, folder, name, reader.most_bytes + 1)
        if content is None:
            raise NotFoundError(f"run {run_id} was sent no {name[:200]!r} with that message, or no longer has it")
        return Response(await reader.picture(content), media_type="image/jpeg")

    return router


def _read(folder: Path, name: str, most: int) -> bytes | None:
    """No link is followed, since a run may have left one in its own folder."""
    with suppress(OSError), fs.Tree(folder).place(name) as place, fs.open_file(place) as file:
        return file.read(most)
    return None
