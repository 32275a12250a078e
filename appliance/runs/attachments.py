"""Files that a client sends for a run. They wait in a folder of the key's own until a run claims them."""

import hashlib
import os
import re
import shutil
import time
from pathlib import Path, PurePosixPath

from appliance.core.config.home import Home
from appliance.core.errors import NotFoundError, UsageError
from appliance.core.keys import Key
from appliance.core.run import RunRequest, Settings
from appliance.core.stage import INPUTS

RUNS_WORTH = 4
"""A key's unclaimed uploads and its mirrors may together be this many times what one run can be sent."""
MOST_NAMED = 30
_KEPT_SECONDS = 86_400


def folder_of(home: Home, key: Key, upload: str) -> Path:
    if not re.fullmatch(r"[A-Za-z0-9_-]{8,64}", upload):
        raise UsageError("an upload's name is 8 to 64 letters, digits, dashes and underscores")
    return home.uploads / f"{prefix_of(key)}-{upload}"


def folders_of(home: Home, key: Key) -> list[Path]:
    """The key's uploads that no run has claimed."""
    return list(home.uploads.glob(f"{prefix_of(key)}-*"))


def folders_of_person(home: Home, person: str) -> list[Path]:
    """With the mirrors of their laptops' folders."""
    return [folder for place in (home.uploads, home.mirrors) for folder in place.glob(f"{_digest(person)}.*")]


def prefix_of(key: Key) -> str:
    """A key's name can pass to another person once it is revoked, and its uploads must not."""
    return _digest(key.name) if key.person is None else f"{_digest(key.person)}.{_digest(key.name)}"


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:16]


def place_of(folder: Path, path: str) -> Path:
    parts = PurePosixPath(path).parts
    if not parts or path.startswith("/") or ".." in parts or "\0" in path or len(parts) > 64:
        raise UsageError(f"{path[:200]!r} must be a relative path, such as notes/a.txt")
    if any(len(part.encode(errors="replace")) > 255 for part in parts) or len(path) > 1000:
        raise UsageError(f"the name {path[:80]!r} is too long")
    return folder.joinpath(*parts)


def files_in(folder: Path) -> list[str]:
    """By their paths in it."""
    return [str(file.relative_to(folder)) for file in sorted(folder.rglob("*")) if file.is_file()]


def named_in(folder: Path) -> list[str]:
    """Its files. Of many, only what is at its top."""
    files = files_in(folder)
    return files if len(files) <= MOST_NAMED else sorted(os.listdir(folder))[:MOST_NAMED]


def destination(home: Home, run_id: str, settings: Settings) -> Path:
    """Nothing is ever put into a real workspace: there the files are read-only inputs."""
    return settings.workspace if settings.scratch else home.inputs / run_id


def claim(home: Home, key: Key, request: RunRequest, run_id: str, settings: Settings) -> Settings:
    inputs = home.inputs / run_id
    for upload, target in ((request.upload, destination(home, run_id, settings)), (request.inputs, inputs)):
        if upload is not None:
            _move_in(folder_of(home, key, upload), target, upload)
    return settings.model_copy(update={"attached": tuple(f"{INPUTS}/{name}" for name in named_in(inputs))})


def _move_in(source: Path, target: Path, upload: str) -> None:
    if not source.is_dir():
        raise NotFoundError(f"there is no upload {upload!r}; send its files first")
    target.mkdir(mode=0o700, parents=True, exist_ok=True)
    paths = files_in(source)
    for path in paths:
        # An earlier turn may have left a link in the scratch folder, and this runs on the host.
        if (place := target / path).is_dir() or place.resolve() != target.resolve() / path:
            raise UsageError(f"{path} is a folder or a link in this run; rename the file")
        if file := next((above for above in Path(path).parents if (target / above).is_file()), None):
            raise UsageError(f"{file} is a file in this run, so it cannot hold {path}; rename the folder")
    for path in paths:
        (target / path).parent.mkdir(parents=True, exist_ok=True)
        (source / path).replace(target / path)
    shutil.rmtree(source)


def drop_unclaimed(home: Home) -> None:
    for folder in home.uploads.glob("*"):
        if folder.stat().st_mtime < time.time() - _KEPT_SECONDS:
            shutil.rmtree(folder, ignore_errors=True)
