"""Finding an embedder's or a reranker's files on this box. Nothing here reaches the hub."""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from appliance.core.config.home import Home
from appliance.core.config.knowledge import EmbeddingConfig
from appliance.core.formats.parsing import parse_toml
from appliance.core.io.package_data import MODELS
from appliance.core.value import Value

_MARKERS = 2
_SAMPLE_BYTES = 2**20


class Prefixes(Value):
    names: str = ""
    query: str = ""
    passage: str = ""


class Known(Value):
    defaults: tuple[str, ...]
    prefixes: tuple[Prefixes, ...]


@dataclass(frozen=True)
class Encoder:
    name: str
    folder: Path
    query_prefix: str
    passage_prefix: str
    window: int
    fingerprint: str
    """Differs whenever the vectors would."""

    @property
    def chunking(self) -> dict[str, object]:
        tokenizer = self.folder / "tokenizer.json"
        room = self.window - _MARKERS - len(self.passage_prefix.split()) * 4
        return {"tokenizer": str(tokenizer) if tokenizer.is_file() else None, "window": room}


def known() -> Known:
    return parse_toml(Known, (MODELS / "embedders.toml").read_bytes(), "embedders.toml")


def pulled_folder(home: Home, name: str) -> Path:
    return home.models / name


def locate(home: Home, name: str) -> Path | None:
    """A folder, a pulled model, or one that another program left in the hub's own cache."""
    for folder in (home.data / Path(name).expanduser(), pulled_folder(home, name)):
        if _is_whole(folder):
            return folder
    if re.fullmatch(r"[\w.-]+/[\w.-]+", name):
        from huggingface_hub import try_to_load_from_cache

        cached = try_to_load_from_cache(name, "config.json")
        if isinstance(cached, str) and _is_whole(Path(cached).parent):
            return Path(cached).parent
    return None


def choose(home: Home, config: EmbeddingConfig) -> tuple[Encoder | None, str | None]:
    """The embedder to search with, and what the owner should know about that choice."""
    encoder, remark = find_encoder(home, config)
    return encoder, remark if encoder else keywords_only(remark)


def keywords_only(cause: object) -> str:
    return f"searching by keywords only: {cause}"


def find_encoder(home: Home, config: EmbeddingConfig) -> tuple[Encoder | None, str | None]:
    """The embedder to use, and why there is none or it is not the first choice."""
    names = [config.model] if config.model else known().defaults
    remedy = f"`appliance models pull {names[0]}` fetches it"
    for name in names:
        if folder := locate(home, name):
            try:
                encoder = _describe(name, folder, config)
            except (OSError, ValueError) as error:
                return None, f"the embedder in {folder} is damaged ({error})"
            return encoder, None if name == names[0] else f"using {name}, since {names[0]} is not on this box; {remedy}"
    return None, f"the embedder {names[0]} is not on this box; {remedy}"


def _is_whole(folder: Path) -> bool:
    return (folder / "config.json").is_file() and bool(_weights(folder))


def _weights(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.safetensors")) or sorted(folder.glob("pytorch_model*.bin"))


def _describe(name: str, folder: Path, config: EmbeddingConfig) -> Encoder:
    def settings(file: str) -> dict[str, Any]:
        return dict(json.loads((folder / file).read_bytes())) if (folder / file).is_file() else {}

    own = settings("config_sentence_transformers.json").get("prompts") or {}
    listed = next((each for each in known().prefixes if re.search(each.names, name.rstrip("/").lower())), Prefixes())
    query = own.get("query") or listed.query
    passage = own.get("document") or own.get("passage") or listed.passage
    query = query if config.query_prefix is None else config.query_prefix
    passage = passage if config.passage_prefix is None else config.passage_prefix
    longest = min(settings("tokenizer_config.json").get("model_max_length") or 512, 512)
    window = int(settings("sentence_bert_config.json").get("max_seq_length") or longest)
    digest = hashlib.sha256(f"{passage} {window}".encode())
    for file in _weights(folder):
        with file.open("rb") as opened:
            opened.seek(file.stat().st_size // 2)
            digest.update(str(opened.tell()).encode() + opened.read(_SAMPLE_BYTES))
    return Encoder(name, folder, query, passage, window, digest.hexdigest()[:16])
