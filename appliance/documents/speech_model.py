"""Where the speech model is on this box. It is run from a copy in CTranslate2's format, a quarter of its size."""

import hashlib
import shutil
import sys
from pathlib import Path

from appliance.core.config.home import Home
from appliance.core.config.knowledge import SpeechConfig
from appliance.core.documents import UnreadableError
from appliance.core.errors import UsageError

_WEIGHTS = "model.bin"
_COPIED = ["tokenizer.json", "preprocessor_config.json"]


def pulled_folder(home: Home, name: str) -> Path:
    return home.models / "speech" / name


def locate(home: Home, config: SpeechConfig) -> Path:
    """A pulled model or the owner's folder, converted or not. Raises `UnreadableError`."""
    for folder in (pulled_folder(home, config.model), home.data / Path(config.model).expanduser()):
        if is_converted(folder):
            return folder
        if (folder / "config.json").is_file() and any(folder.glob("*.safetensors")):
            return copy if is_converted(copy := converted_folder(home, folder)) else folder
    remedy = "run `appliance models pull speech` on the box"
    raise UnreadableError("no model", f"a recording needs the speech model {config.model}, which is missing; {remedy}")


def is_converted(folder: Path) -> bool:
    return all((folder / name).is_file() for name in (_WEIGHTS, *_COPIED))


def converted_folder(home: Home, source: Path) -> Path:
    return pulled_folder(home, f"{source.name}-{fingerprint(source)}")


def fingerprint(folder: Path) -> str:
    files = [
        (file.name, file.stat().st_size, file.stat().st_mtime) for file in sorted(folder.iterdir()) if file.is_file()
    ]
    return hashlib.sha256(repr(files).encode()).hexdigest()[:12]


def convert(source: Path, target: Path) -> None:
    """From safetensors. The target appears whole or not at all."""
    from ctranslate2.converters import TransformersConverter

    draft = target.with_name(f".{target.name}.draft")
    try:
        TransformersConverter(str(source), copy_files=_COPIED).convert(str(draft), quantization="int8", force=True)
    except (OSError, ValueError, KeyError, NameError) as error:
        shutil.rmtree(draft, ignore_errors=True)
        raise UsageError(f"it is no Whisper model that can be converted ({str(error)[:200]})") from None
    shutil.rmtree(target, ignore_errors=True)
    draft.rename(target)


if __name__ == "__main__":
    convert(*map(Path, sys.argv[1:]))
