"""`/v1/uploads`."""

import asyncio
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from appliance.core.config.home import Home
from appliance.core.errors import TooLargeError, UsageError
from appliance.core.keys import Key
from appliance.core.run import MOST_FILES
from appliance.core.value import JsonObject
from appliance.runs import mirrors
from appliance.runs.attachments import RUNS_WORTH, folder_of, folders_of, place_of
from appliance.server.bodies import chunks
from appliance.server.daemon import Daemon
from appliance.server.routing import ApiRequest, new_router

router = new_router("/v1/uploads")

MOST_UNCLAIMED = 100


@dataclass
class _Usage:
    files: int
    size: int


class _Unclaimed:
    """What each key's uploads hold."""

    def __init__(self, daemon: Daemon) -> None:
        self._home, self.most_mb = daemon.runs.services.home, daemon.runs.services.config.server.upload_mb
        self.by_key: dict[str, dict[Path, _Usage]] = {}
        self.counting = asyncio.Lock()
        self.too_much = (
            f"this key's unclaimed uploads and mirrors may take {RUNS_WORTH * self.most_mb} MB, and the uploads "
            f"{RUNS_WORTH * MOST_FILES:,} files under {MOST_UNCLAIMED} names; start their runs, wait a day until they "
            "are dropped, or use `appliance mirrors remove`"
        )

    async def admit(self, key: Key, folder: Path) -> dict[Path, _Usage]:
        """Count one more file, and return all of the key's uploads."""
        async with self.counting:
            uploads = self.by_key.setdefault(key.name, {})
            present = await asyncio.to_thread(_measured, self._home, key, dict(uploads))
            uploads.clear()
            uploads.update(present)
            if folder in uploads and uploads[folder].files >= MOST_FILES:
                raise TooLargeError(f"a run can be sent {MOST_FILES:,} files; name a workspace on the box for more")
            too_many_names = folder not in uploads and len(uploads) >= MOST_UNCLAIMED
            if too_many_names or sum(each.files for each in uploads.values()) >= RUNS_WORTH * MOST_FILES:
                raise TooLargeError(self.too_much)
            await asyncio.to_thread(_make_folder, self._home, folder)
            uploads.setdefault(folder, _Usage(0, 0)).files += 1
            return uploads


@router.put("/{upload}")
async def put(request: ApiRequest, upload: str, path: str) -> JsonObject:
    """The body is the file. A run claims all that were sent under one name, which the client makes up."""
    key, unclaimed = request.key, request.daemon.keeps(_Unclaimed)
    folder = folder_of(request.home, key, upload)
    file = place_of(folder, path)
    mirrored = sum(mirror.bytes for mirror in await asyncio.to_thread(mirrors.of_key, request.home, key))
    uploads = await unclaimed.admit(key, folder)
    used, written, most = uploads[folder], 0, unclaimed.most_mb << 20
    refusal = f"the files of one run may take {unclaimed.most_mb} MB, which is `server.upload_mb`"
    try:
        opened, replaced = await asyncio.to_thread(_open, file, path)
    except (UsageError, OSError):
        used.files -= 1
        raise
    if replaced is not None:
        used.files, used.size = used.files - 1, used.size - replaced
    try:
        with opened:
            async for chunk in chunks(request, most - used.size, refusal):
                written, used.size = written + len(chunk), used.size + len(chunk)
                if used.size > most:
                    raise TooLargeError(refusal)
                if mirrored + sum(each.size for each in uploads.values()) > RUNS_WORTH * most:
                    raise TooLargeError(unclaimed.too_much)
                await asyncio.to_thread(opened.write, chunk)
    except BaseException:
        used.files, used.size = used.files - 1, used.size - written
        file.unlink(missing_ok=True)
        raise
    return {"upload": upload, "path": path, "bytes": written}


@router.delete("/{upload}")
async def remove(request: ApiRequest, upload: str, path: str) -> JsonObject:
    """Take one file back out of an upload that no run has claimed. It is no error if the file is not there."""
    key, unclaimed = request.key, request.daemon.keeps(_Unclaimed)
    folder = folder_of(request.home, key, upload)
    file = place_of(folder, path)
    async with unclaimed.counting:
        if file.is_file():
            size = file.stat().st_size
            file.unlink()
            if used := unclaimed.by_key.get(key.name, {}).get(folder):
                used.files, used.size = used.files - 1, used.size - size
    return {"upload": upload, "path": path}


def _measured(home: Home, key: Key, known: dict[Path, _Usage]) -> dict[Path, _Usage]:
    """Uploads that a run has claimed are gone, and those from before a restart are counted."""
    uploads = {}
    for folder in folders_of(home, key):
        if folder in known:
            uploads[folder] = known[folder]
        else:
            sizes = [each.stat().st_size for each in folder.rglob("*") if each.is_file()]
            uploads[folder] = _Usage(len(sizes), sum(sizes))
    return uploads


def _make_folder(home: Home, folder: Path) -> None:
    home.uploads.mkdir(mode=0o700, exist_ok=True)
    folder.mkdir(exist_ok=True)


def _open(file: Path, path: str) -> tuple[BinaryIO, int | None]:
    """Also returns the size of the file that this one replaces."""
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        replaced = file.stat().st_size if file.is_file() else None
        return file.open("wb"), replaced
    except (FileExistsError, NotADirectoryError, IsADirectoryError):
        raise UsageError(f"{path} would be both a file and a folder in this upload") from None
