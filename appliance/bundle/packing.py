"""Making a bundle."""

import hashlib
import io
import json
import platform
import re
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import distributions, version
from pathlib import Path

import tomlkit

from appliance.bundle import installer, wheels
from appliance.core.config.home import Home
from appliance.core.config.schema import Config
from appliance.core.documents import UnreadableError
from appliance.core.errors import NotFoundError, UsageError
from appliance.core.io.files import replacing
from appliance.core.value import JsonObject
from appliance.documents import speech_model
from appliance.inference.engine.setups import files_of
from appliance.knowledge.embedding.encoders import choose, locate
from appliance.sandbox.mounts import environments

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_OF_THIS_BOX = ("fallback", "threads", "gpu_layers", "cpu_expert_layers", "devices")
_INSTRUCTION_SETS = re.compile(r"avx.*|amx.*|fma|f16c|bmi[12]|sse4_[12]|ssse3|asimd.*|sve.*|sme2|i8mm|bf16")


@dataclass(frozen=True)
class Wanted:
    models: Sequence[str] = ()
    keywords_only: bool = False
    python: str = PYTHON
    machine: str = platform.machine()
    cpu: str | None = None
    engine: Path | None = None

    @property
    def other(self) -> tuple[str, str] | None:
        """The target's Python and machine, unless they are this one's."""
        return None if (self.python, self.machine) == (PYTHON, platform.machine()) else (self.python, self.machine)


def create(home: Home, config: Config, wanted: Wanted, target: Path, tell: Callable[[str], None]) -> JsonObject:
    """Returns the manifest."""
    _check(wanted)
    files, settings = _models(home, config, wanted)
    with tempfile.TemporaryDirectory(prefix=".bundle-", dir=target.parent) as scratch:
        folder = Path(scratch)
        tell("Packing the wheels.")
        if wanted.cpu and not wanted.engine:
            tell("Compiling the engine takes some minutes.")
        _program(wanted, folder / "wheels")
        for name in environments.available(home):
            _environment(environments.locate(home, name), wanted, folder / "envs" / name)
        (folder / "config.toml").write_text(tomlkit.dumps(settings), encoding="utf-8")
        made = {str(file.relative_to(folder)): file for file in sorted(folder.rglob("*")) if file.is_file()}
        native = [] if wanted.engine else sorted(filter(_INSTRUCTION_SETS.fullmatch, installer.cpu_flags()))
        cpu = wheels.CPUS[wanted.cpu] if wanted.cpu else native
        manifest = {
            "format": installer.FORMAT,
            "version": version(wheels.PROJECT),
            "target": {"python": wanted.python, "machine": wanted.machine, "cpu": cpu},
            "system_packages": list(installer.SYSTEM_PACKAGES),
        }
        tell(f"Writing {target}.")
        return write_bundle(target, {"install.py": Path(installer.__file__)} | made | files, manifest)


def _check(wanted: Wanted) -> None:
    if wanted.cpu not in (None, *wheels.CPUS) or (wanted.machine != "x86_64" and wheels.CPUS.get(wanted.cpu or "")):
        raise UsageError(f"--cpu is one of {', '.join(wheels.CPUS)}; off x86_64, only any")
    if not re.fullmatch(r"3\.(1[1-9]|[2-9]\d)", wanted.python) or not re.fullmatch(r"\w+", wanted.machine):
        raise UsageError("give --python as in 3.12, from 3.11 on, and --machine as in aarch64")
    if wanted.machine != platform.machine() and not wanted.engine:
        raise UsageError(f"the engine cannot be built here for {wanted.machine}; give its wheel with --engine")
    if wanted.engine and not (wanted.engine.is_file() and wanted.engine.match("llama_cpp_python-*.whl")):
        raise UsageError(f"{wanted.engine} is not a wheel of llama-cpp-python")


def _models(home: Home, config: Config, wanted: Wanted) -> tuple[dict[str, Path], JsonObject]:
    """Their files by name in the bundle, and a config.toml that uses them."""
    embedded = {name: model for name, model in config.models.items() if model.path}
    files: dict[str, Path] = {}
    settings: JsonObject = {"models": {}}
    for name in wanted.models or embedded:
        if name not in embedded:
            raise NotFoundError(f"config.toml has no model {name!r} with a `path`")
        own_files = files_of(home, embedded[name])
        settings["models"][name] = embedded[name].model_dump(exclude_defaults=True, exclude={*own_files, *_OF_THIS_BOX})
        for key, file in own_files.items():
            # Projectors of different models often have the same name.
            place = f"models/{file.name}" if key != "projector" else f"models/{own_files['path'].stem}-{file.name}"
            if not file.is_file() or files.setdefault(place, file) != file:
                raise UsageError(f"{file} is missing, or has the name of another model's file")
            settings["models"][name][key] = place
    if config.default_model in settings["models"]:
        settings["default_model"] = config.default_model
    with suppress(UnreadableError):
        speech = speech_model.locate(home, config.speech)
        name = config.speech.model if speech == speech_model.pulled_folder(home, config.speech.model) else speech.name
        settings["speech"] = {"model": name}
        files |= {f"models/speech/{name}/{file.name}": file for file in speech.iterdir() if file.is_file()}
    if wanted.keywords_only:
        return files, settings
    encoder, notice = choose(home, config.embedding)
    if encoder is None:
        raise UsageError(f"{(notice or '').partition(': ')[2]}; or add --keywords-only")
    settings["embedding"] = config.embedding.model_dump(include={"query_prefix", "passage_prefix"}, exclude_none=True)
    for key, named in (("model", encoder.name), ("reranker", config.embedding.reranker)):
        if named and (folder := locate(home, named)):
            settings["embedding"][key] = name = named if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", named) else folder.name
            files |= {f"models/{name}/{file.relative_to(folder)}": file for file in folder.rglob("*") if file.is_file()}
    return files, settings


def _program(wanted: Wanted, folder: Path) -> None:
    installed = wheels.needed(without=["sentence-transformers"] if wanted.keywords_only else [])
    wheels.repack(installed.pop(wheels.PROJECT), folder)
    engine = installed.pop(wheels.ENGINE)
    if wanted.engine:
        shutil.copy(wanted.engine, folder)
    elif wanted.cpu:
        wheels.build_engine(wanted.cpu, folder)
    else:
        wheels.repack(engine, folder)
    wheels.gather(installed.values(), wanted.other, folder)


def _environment(environment: Path, wanted: Wanted, folder: Path) -> None:
    installed = distributions(path=[str(place) for place in environment.glob("lib/python*/site-packages")])
    wheels.gather(list(installed), wanted.other, folder)
    shutil.copy(environment / environments.RECORD, folder)


def write_bundle(target: Path, files: dict[str, Path], manifest: JsonObject) -> JsonObject:
    manifest["files"] = {}
    with replacing(target) as draft, tarfile.open(draft, "w", copybufsize=2**20) as archive:  # type: ignore[call-overload]
        for name, file in files.items():
            with file.open("rb") as content:
                manifest["files"][name] = hashlib.file_digest(content, "sha256").hexdigest()
                content.seek(0)
                archive.addfile(_entry(name, file.stat().st_size), content)
        text = json.dumps(manifest, indent=1).encode()
        checksum = hashlib.sha256(text).hexdigest().encode()
        for name, small in ((installer.MANIFEST, text), (f"{installer.MANIFEST}.sha256", checksum)):
            archive.addfile(_entry(name, len(small)), io.BytesIO(small))
    return manifest


def _entry(name: str, size: int) -> tarfile.TarInfo:
    entry = tarfile.TarInfo(name)
    entry.size = size
    return entry
