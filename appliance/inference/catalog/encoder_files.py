"""Pulling an embedder or a reranker: a folder of files, which appears whole or not at all."""

import re
import shutil
from pathlib import Path

from appliance.core.errors import UsageError
from appliance.core.io.files import draft_of
from appliance.inference.catalog.hub import Hub, missing_bytes
from appliance.inference.catalog.large_files import locked, need_room
from appliance.inference.catalog.progress import Progress

# Never pickled weights or code.
_WANTED = re.compile(
    r"(\d+_\w+/)?([\w-][\w.-]*\.(json|model)|vocab\.txt|merges\.txt|model[\w-]*\.safetensors)", re.ASCII
)


def pull_encoder(repository: str, target: Path, hub: Hub, progress: Progress) -> None:
    files = [file for file in hub.files(repository) if _WANTED.fullmatch(file.path) and file.name != "data_config.json"]
    paths = {file.path for file in files}
    if "config.json" not in paths or not any(path.endswith(".safetensors") for path in paths):
        raise UsageError(f"{repository} is not in the catalog, and holds no embedder or reranker as safetensors")
    if "generation_config.json" in paths and "modules.json" not in paths:
        raise UsageError(f"{repository} is a language model; use `appliance models import {repository}`")
    draft = draft_of(target)
    with locked(target.parent):
        folder = target if target.is_dir() else draft
        need_room(target.parent, sum(missing_bytes(file, (folder / file.path).parent) for file in files))
        for file in files:
            (folder / file.path).parent.mkdir(parents=True, exist_ok=True)
            hub.download(file, (folder / file.path).parent, progress)
        if folder == draft:
            shutil.move(draft, target)
