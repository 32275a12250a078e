"""Bringing a model into the home's models folder: from the catalog, the hub, or the owner's disk."""

import os
import re
from contextlib import AbstractContextManager
from pathlib import Path

from appliance.core.config.home import Home
from appliance.core.errors import ApplianceError, NotFoundError, UsageError
from appliance.core.io.files import replacing
from appliance.inference.catalog.entries import Entry
from appliance.inference.catalog.hub import REPOSITORY, Hub, HubError, HubFile, missing_bytes
from appliance.inference.catalog.large_files import CHUNK, locked, need_room
from appliance.inference.catalog.progress import Progress
from appliance.inference.engine.header import SPLIT, parts, read_part

_ON_HUB = re.compile(
    rf"(?:(?:https://)?(?:huggingface\.co|hf\.co)/)?({REPOSITORY.pattern})"
    r"(?:/(?:blob|resolve|tree)/main)?(?:/([^?]+(?i:\.gguf)))?/?(?:\?download=true)?",
    re.ASCII,
)


def pull_with_projector(home: Home, entry: Entry, hub: Hub, progress: Progress) -> tuple[Path, Path | None]:
    path = pull(home, entry, hub, progress)
    return path, pull_projector(home, entry.repository, entry.projector, hub, progress) if entry.projector else None


def pull(home: Home, entry: Entry, hub: Hub, progress: Progress) -> Path:
    target = entry.path(home.models)
    with _turn(home, progress):
        here = _is_whole(target)
        if here and entry.file is None:
            return target
        try:
            files = hub.files(entry.repository)
        except HubError as error:
            if not here:
                raise
            progress.note(f"Using the {target.name} that is here, without comparing its checksum: {error}")
            return target
        if entry.file is not None:
            return _download(hub, _choose(entry.repository, files, entry.file, None), home.models, progress)
        _convert_from_hub(hub, entry.repository, files, target, entry.quantise, progress)
        return target


def pull_projector(home: Home, repository: str, wanted: str | None, hub: Hub, progress: Progress) -> Path | None:
    """The repository's projector, if it has one. A model works without it, so a failure is only told."""
    # A folder for each repository, since most of them give this file the same name.
    folder = home.models / repository.replace("/", "--")
    with _turn(home, progress):
        try:
            listed = [file for file in hub.files(repository) if _is_projector(file.name)]
            if not listed:
                return None
            best = min(listed, key=lambda file: (file.path != wanted, "-f16" not in file.name.lower(), file.size))
            return _download(hub, [best], folder, progress)
        except (ApplianceError, OSError) as error:
            if wanted and _is_whole(folder / wanted):
                return folder / wanted
            progress.note(f"The model will not see images, since its projector cannot be had: {error}")
            return None


def bring_projector(home: Home, source: Path, name: str, in_place: bool, progress: Progress) -> Path:
    with _turn(home, progress):
        return _copy(source, home.models / f"{name}-mmproj.gguf", in_place, progress)


def check_projector(source: Path) -> None:
    if read_part(source).metadata.get("general.architecture") != "clip":
        raise UsageError(f"{source} is not a projector; such a file usually has `mmproj` in its name")


def repository_of(source: str) -> str | None:
    """The repository that `bring` takes this source from, if it is not on the disk."""
    named = _ON_HUB.fullmatch(source)
    return named[1] if named and not os.path.exists(os.path.expanduser(source)) else None


def name_for(source: str) -> str:
    last = SPLIT.sub("", Path(os.path.expanduser(source)).absolute().name.partition("?")[0])
    if last in ("", "..") or last.lower().endswith(".safetensors"):
        folder = Path(os.path.expanduser(source)).resolve()
        last = (folder if folder.is_dir() else folder.absolute().parent).name
    return re.sub(r"[^a-z0-9._-]+", "-", last.lower().removesuffix(".gguf")).strip("-._")[:64] or "model"


def check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", name):
        raise UsageError(
            f"{name!r} cannot be a model's name: use up to 64 letters, digits, dots, dashes and underscores"
        )
    return name


def bring(home: Home, source: str, name: str, kind: str | None, in_place: bool, hub: Hub, progress: Progress) -> Path:
    """Import a GGUF, a folder of safetensors, or a hub repository. Whatever is on the disk wins over the hub."""
    local = Path(os.path.expanduser(source)).absolute()
    named = _ON_HUB.fullmatch(source)
    if not (source and os.path.exists(local)) and (not named or named[1].lower().endswith((".gguf", ".safetensors"))):
        raise NotFoundError(f"{source!r} is neither a file, a folder, nor a hub name such as owner/model")
    if local.is_file() and local.suffix.lower() == ".safetensors":
        local = local.parent
    if local.is_dir() and not (local / "config.json").exists():
        local = _only_gguf(local)
    if in_place and not local.is_file():
        raise UsageError(f"--in-place needs a GGUF file, and {source} is not one")
    with _turn(home, progress):
        target = home.models / f"{name}.gguf"
        if local.is_file():
            if kind is not None:
                raise UsageError("a GGUF file is imported as it is; --quantise is for safetensors and the hub")
            return _copy(local, target, in_place, progress)
        if local.is_dir():
            # Imported late here and below: NumPy and the converter take a while to load, and most calls need neither.
            from appliance.inference.catalog.fetch import from_folder

            from_folder(local, _unused(target), kind, progress)
            return target
        if named is None:
            raise UsageError(f"{source} is not an ordinary file")
        repository, file = named[1], named[2]
        files = hub.files(repository)
        weights = any(each.path.endswith(".safetensors") for each in files)
        if file is None and (weights or not any(_is_model(each.name) for each in files)):
            _convert_from_hub(hub, repository, files, _unused(target), kind, progress)
            return target
        # A folder for each repository, since two of them may use one file name.
        folder = home.models / repository.replace("/", "--")
        return _download(hub, _choose(repository, files, file, kind), folder, progress)


def _turn(home: Home, progress: Progress) -> AbstractContextManager[None]:
    return locked(home.models, lambda: progress.note("Waiting for another pull or import to end"))


def _is_whole(path: Path) -> bool:
    try:
        read_part(path)
    except UsageError:
        return False
    return True


def _is_model(name: str) -> bool:
    """Not a vision projector, and not a later part of a split file."""
    return name.lower().endswith(".gguf") and "mmproj" not in name.lower() and parts(name)[0] == name


def _is_projector(name: str) -> bool:
    return name.lower().endswith(".gguf") and "mmproj" in name.lower()


def _only_gguf(folder: Path) -> Path:
    found = sorted(path for path in folder.iterdir() if _is_model(path.name))
    if len(found) > 1:
        raise UsageError(f"{folder} holds {len(found)} GGUF files; name one, such as {found[0].name}")
    return found[0] if found else folder


def _unused(target: Path) -> Path:
    if target.exists():
        raise UsageError(f"{target} already exists; import that file itself, or choose another name with --name")
    return target


def _copy(source: Path, target: Path, in_place: bool, progress: Progress) -> Path:
    sources = [source.with_name(name) for name in parts(source.name)]
    for part in sources:
        read_part(part)
    if in_place or source.resolve().is_relative_to(target.parent.resolve()):
        return sources[0]
    first = f"{target.stem}-00001-of-{len(sources):05}.gguf" if SPLIT.search(source.name) else target.name
    targets = [target.with_name(name) for name in parts(first)]
    _unused(targets[0])
    need_room(target.parent, sum(part.stat().st_size for part in sources))
    # The first part last: once it exists, they all do.
    for part, copy in reversed(list(zip(sources, targets, strict=True))):
        with (
            replacing(copy) as draft,
            part.open("rb") as reading,
            draft.open("wb") as writing,
            progress.step(f"Copying {part.name}", part.stat().st_size) as advance,
        ):
            while chunk := reading.read(CHUNK):
                writing.write(chunk)
                advance(writing.tell())
    return targets[0]


def _choose(repository: str, files: list[HubFile], path: str | None, kind: str | None) -> list[HubFile]:
    listed = {file.path.lower(): file for file in files}
    if path is None:
        models = [file.path for file in files if _is_model(file.name)]
        label = re.compile(rf"(?<![a-z0-9]){kind or 'Q4_K_M'}(?![a-z0-9_])", re.IGNORECASE)
        fitting = models if len(models) == 1 and kind is None else list(filter(label.search, models))
        if len(fitting) != 1:
            example = (fitting or models)[0]
            raise UsageError(f"{repository} has {len(models)} GGUF files; name one, as in {repository}/{example}")
        path = fitting[0]
    for part in parts(path):
        if part.lower() not in listed:
            raise HubError(f"{repository} has no file {part}")
    return [listed[part.lower()] for part in parts(path)]


def _download(hub: Hub, files: list[HubFile], folder: Path, progress: Progress) -> Path:
    folder.mkdir(exist_ok=True)
    need_room(folder, sum(missing_bytes(file, folder) for file in files))
    paths = [hub.download(file, folder, progress) for file in files]
    for path in paths:
        read_part(path)
    return paths[0]


def _convert_from_hub(
    hub: Hub, repository: str, files: list[HubFile], target: Path, kind: str | None, progress: Progress
) -> None:
    from appliance.inference.catalog.fetch import from_hub

    if not files:
        raise HubError(f"{repository} is empty")
    from_hub(hub, files, target, kind, progress)
