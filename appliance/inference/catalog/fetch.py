"""From a hub repository or a folder of safetensors to one finished GGUF. The caller holds the folder's lock."""

import shutil
from pathlib import Path

from appliance.core.errors import UsageError
from appliance.core.io.files import replacing
from appliance.inference.catalog.checkpoint import INDEX, read_settings, shard_names
from appliance.inference.catalog.convert import convert, slots
from appliance.inference.catalog.hub import Hub, HubFile, missing_bytes
from appliance.inference.catalog.large_files import need_room
from appliance.inference.catalog.progress import Progress
from appliance.inference.catalog.quantise import BITS, default_quantisation, quantise
from appliance.inference.catalog.vocabulary import SENTENCEPIECE_FILE, TEXT_FILES


def from_folder(folder: Path, target: Path, kind: str | None, progress: Progress, name: str | None = None) -> None:
    kind, room = _quantisation_and_room(folder, kind)
    need_room(target.parent, room)
    name = name or folder.resolve().name
    with replacing(target) as draft:
        if kind == "F16":
            convert(folder, draft, name, progress)
            return
        wide = target.with_name(f".{target.name}.f16")
        try:
            convert(folder, wide, name, progress)
            quantise(wide, draft, kind, progress)
        finally:
            wide.unlink(missing_ok=True)


def from_hub(hub: Hub, files: list[HubFile], target: Path, kind: str | None, progress: Progress) -> None:
    """The downloads are kept until the GGUF exists, so a failure at any step never fetches them again."""
    repository = files[0].repository
    listed = {file.path: file for file in files}
    folder = target.parent / ".downloads" / repository.replace("/", "--")
    folder.mkdir(parents=True, exist_ok=True)

    # The small files come first: a model that cannot be converted is refused before gigabytes are fetched.
    for name in (*TEXT_FILES, SENTENCEPIECE_FILE, INDEX):
        if name in listed:
            hub.download(listed[name], folder, progress)
        else:
            (folder / name).unlink(missing_ok=True)
    try:
        if "config.json" not in listed or not set(shard_names(folder)) <= listed.keys():
            raise UsageError(f"{repository} holds neither a GGUF nor a model's safetensors")
        _, room = _quantisation_and_room(folder, kind)
    except UsageError:
        shutil.rmtree(folder)
        raise
    shards = [listed[name] for name in shard_names(folder)]
    need_room(folder, room + sum(missing_bytes(shard, folder) for shard in shards))
    for shard in shards:
        hub.download(shard, folder, progress)
    from_folder(folder, target, kind, progress, repository.partition("/")[2])
    shutil.rmtree(folder)


def _quantisation_and_room(folder: Path, kind: str | None) -> tuple[str, int]:
    wide = sum(slot.size for slot in slots(read_settings(folder)) if not slot.optional)
    kind = kind or default_quantisation(wide)
    return kind, wide if kind == "F16" else int(wide * (1 + BITS[kind] / 16))
