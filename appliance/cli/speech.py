"""`appliance models pull speech`."""

import shutil
from pathlib import Path

from appliance.cli.output import emit, note, say
from appliance.cli.progress_bars import Bars
from appliance.core.config.home import Home
from appliance.core.errors import UsageError
from appliance.documents import speech_model
from appliance.inference.catalog import config_file
from appliance.inference.catalog.hub import REPOSITORY, Hub, missing_bytes
from appliance.inference.catalog.large_files import locked, need_room


def pull_speech(home: Home, as_json: bool) -> None:
    name = config_file.load(home).speech.model
    if not speech_model.is_converted(folder := speech_model.pulled_folder(home, name)):
        _fetch(home, name, folder)
        note("It is used at once. Recordings that are already in an indexed folder are heard after a restart.")
    if as_json:
        emit({"name": name, "path": str(folder)})
    else:
        say(f"{name}: {folder}")


def _fetch(home: Home, name: str, target: Path) -> None:
    """The downloads are kept until the model is converted."""
    if (home.data / Path(name).expanduser()).is_dir() or not REPOSITORY.fullmatch(name):
        raise UsageError(f"[speech] names the folder {name}, so there is nothing to fetch")
    hub = Hub.from_environment()
    files = [file for file in hub.files(name) if "/" not in file.path]
    files = [
        file for file in files if file.name.endswith((".json", ".safetensors", ".txt")) and "fp32" not in file.name
    ]
    if not {"preprocessor_config.json", "tokenizer.json"} <= {file.name for file in files}:
        raise UsageError(f"{name} holds no Whisper model as safetensors")
    downloads = home.models / ".downloads" / name.replace("/", "--")
    with locked(target.parent):
        downloads.mkdir(parents=True, exist_ok=True)
        need_room(downloads, sum(missing_bytes(file, downloads) + file.size // 3 for file in files))
        for file in files:
            hub.download(file, downloads, Bars())
        note("Converting it.")
        speech_model.convert(downloads, target)
        shutil.rmtree(downloads)
