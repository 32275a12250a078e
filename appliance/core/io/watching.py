"""The one watcher of folders, for collections and triggers. A hung mount blocks whoever watches, so a worker does."""

import asyncio
import json
from collections.abc import AsyncGenerator, Sequence

from appliance.core.errors import ApplianceError
from appliance.core.io.worker_protocol import WorkerProcess


class WatchError(ApplianceError):
    """The folders cannot be watched, as when there are too many for inotify."""


async def watch(folders: Sequence[str], skipped: Sequence[str] = ()) -> AsyncGenerator[list[str], None]:
    """The paths that change at or below the folders, a burst at a time. Use it within `aclosing`.

    A folder's path means that anything in it may have changed. So the first answer, which comes when the watch is set
    up, names all the folders. The watch ends when one of them is deleted, moved or unmounted. Links are not followed,
    and neither `skipped` nor unreadable folders are entered.
    """
    frames: asyncio.Queue[bytes | None] = asyncio.Queue()
    settings = json.dumps({"roots": list(folders), "skipped": list(skipped)}).encode()
    worker = await WorkerProcess.start(
        "appliance.core.io.watch_worker", settings, name="the watcher", environment={}, on_status=frames.put_nowait
    )
    try:
        while (frame := await frames.get()) is not None:
            yield json.loads(frame)
        if worker.exit_code:
            raise WatchError(worker.last_printed or "the watcher crashed")
    finally:
        worker.kill()
        await worker.wait(2)
