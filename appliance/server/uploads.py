"""`/v1/uploads`."""

from collections import OrderedDict
from pathlib import Path

from fastapi import APIRouter, Request

from appliance.core.config.home import Home
from appliance.core.errors import TooLargeError, UsageError
from appliance.core.run import MOST_FILES
from appliance.core.value import JsonObject
from appliance.runs.attachments import folder_of, place_of
from appliance.server.bodies import chunks
from appliance.server.guard import caller

_MOST_OPEN = 1000


def upload_routes(home: Home, most_mb: int) -> APIRouter:
    router = APIRouter(prefix="/v1/uploads")
    sizes: OrderedDict[Path, list[int]] = OrderedDict()

    @router.put("/{upload}")
    async def put(request: Request, upload: str, path: str) -> JsonObject:
        """The body is the file. A run claims all that were sent under one name, which the client makes up."""
        key = caller(request)
        key.require("run", "sending files")
        folder = folder_of(home, key, upload)
        file = place_of(folder, path)
        if folder not in sizes or not folder.exists():
            present = [each.stat().st_size for each in folder.rglob("*") if each.is_file()]
            sizes[folder] = [len(present), sum(present)]
            if len(sizes) > _MOST_OPEN:
                sizes.popitem(last=False)
        used, written = sizes[folder], 0
        if used[0] >= MOST_FILES:
            raise TooLargeError(f"a run can be sent {MOST_FILES:,} files; name a workspace on the box for more")
        refusal = f"the files of one run may take {most_mb} MB, which is `server.upload_mb`"
        home.uploads.mkdir(mode=0o700, exist_ok=True)
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            opened = file.open("wb")
        except (FileExistsError, NotADirectoryError, IsADirectoryError):
            raise UsageError(f"{path} would be both a file and a folder in this upload") from None
        try:
            with opened:
                async for chunk in chunks(request, (most_mb << 20) - used[1], refusal):
                    written, used[1] = written + len(chunk), used[1] + len(chunk)
                    if used[1] > most_mb << 20:
                        raise TooLargeError(refusal)
                    opened.write(chunk)
        except BaseException:
            used[1] -= written
            file.unlink(missing_ok=True)
            raise
        used[0] += 1
        return {"upload": upload, "path": path, "bytes": written}

    return router
