"""A Llama or SmolLM3 model as transformers saves it: its settings, and where its tensors lie."""

import json
from pathlib import Path
from typing import Any, Self

from gguf.utility import LocalTensor, SafetensorsLocal
from pydantic import BaseModel, Field, model_validator
from safetensors import SafetensorError, safe_open

from appliance.core.errors import TooLargeError, UsageError
from appliance.core.formats.parsing import validate
from appliance.core.value import JsonObject

ARCHITECTURES = {
    "LlamaForCausalLM": "llama",
    "LLaMAForCausalLM": "llama",
    "MistralForCausalLM": "llama",
    "llama": "llama",
    "SmolLM3ForCausalLM": "smollm3",
    "smollm3": "smollm3",
}
"""llama.cpp's name for each of transformers' classes and model types."""
INDEX = "model.safetensors.index.json"
GENERATION = "generation_config.json"
MAX_TEXT_MB = 128
INSTEAD = "import a GGUF of this model instead"


class Rope(BaseModel):
    rope_type: str = "default"
    rope_theta: float = Field(10000.0, gt=0)
    factor: float = Field(1.0, gt=0)
    low_freq_factor: float = Field(1.0, gt=0)
    high_freq_factor: float = Field(4.0, gt=0)
    original_max_position_embeddings: int = Field(8192, gt=0, lt=2**32)
    attention_factor: float | None = None
    beta_fast: float | None = None
    beta_slow: float | None = None


class Settings(BaseModel):
    """The part of config.json that the conversion uses, under transformers' names and with its defaults."""

    architecture: str
    vocab_size: int = Field(gt=0, le=2**21)
    hidden_size: int = Field(gt=0, le=2**20)
    intermediate_size: int = Field(gt=0, le=2**20)
    num_hidden_layers: int = Field(gt=0, le=512)
    num_attention_heads: int = Field(gt=0, le=2**12)
    num_key_value_heads: int | None = Field(None, gt=0, le=2**12)
    head_dim: int | None = Field(None, gt=0, le=2**16)
    max_position_embeddings: int = Field(2048, gt=0, lt=2**32)
    rms_norm_eps: float = 1e-6
    tie_word_embeddings: bool = False
    rope: Rope
    no_rope_layers: list[int] | None = None
    """For SmolLM3. Despite the name, 1 marks a layer that has rotary positions."""
    no_rope_layer_interval: int = Field(4, gt=0)
    use_sliding_window: bool | None = False

    @property
    def rotary_layers(self) -> list[bool]:
        if self.no_rope_layers:
            return [bool(flag) for flag in self.no_rope_layers]
        return [(layer + 1) % self.no_rope_layer_interval != 0 for layer in range(self.num_hidden_layers)]

    @property
    def kv_heads(self) -> int:
        return self.num_key_value_heads or self.num_attention_heads

    @property
    def head_size(self) -> int:
        return self.head_dim or self.hidden_size // self.num_attention_heads

    @model_validator(mode="after")
    def _convertible(self) -> Self:
        if self.rope.rope_type not in ("default", "linear", "yarn", "llama3"):
            raise ValueError(f"{self.rope.rope_type!r} rope scaling cannot be converted; {INSTEAD}")
        if self.head_size % 2:
            raise ValueError("the size of an attention head must be even")
        if self.architecture == "smollm3" and self.use_sliding_window:
            raise ValueError("llama.cpp has no sliding window for SmolLM3")
        every_fourth = [(layer + 1) % 4 != 0 for layer in range(self.num_hidden_layers)]
        if self.architecture == "smollm3" and self.rotary_layers != every_fourth:
            raise ValueError("llama.cpp runs SmolLM3 only where just every fourth layer has no rotary positions")
        return self


class Generation(BaseModel):
    """The makers' sampling defaults, from generation_config.json."""

    temperature: float | None = Field(None, ge=0, le=100)
    top_p: float | None = Field(None, ge=0, le=1)
    top_k: int | None = Field(None, ge=-1, lt=2**31)
    min_p: float | None = Field(None, ge=0, le=1)
    repetition_penalty: float | None = Field(None, ge=0, le=100)


def read_generation(folder: Path) -> Generation:
    path = folder / GENERATION
    return validate(Generation, read_json(path), str(path)) if path.is_file() else Generation()


def read_text(path: Path) -> str:
    if not path.is_file():
        raise UsageError(f"{path.parent} has no {path.name}")
    if path.stat().st_size > MAX_TEXT_MB * 2**20:
        raise TooLargeError(f"{path} is larger than the limit of {MAX_TEXT_MB} MB")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8") from None


def read_json(path: Path) -> JsonObject:
    try:
        content = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(content, dict):
        raise UsageError(f"{path} should hold a JSON object")
    return content


def read_settings(folder: Path) -> Settings:
    path = folder / "config.json"
    config = read_json(path)
    named = config.get("architectures")
    architecture = named[0] if isinstance(named, list) and named else config.get("model_type", "unnamed")
    if not isinstance(architecture, str) or architecture not in ARCHITECTURES:
        raise UsageError(f"only Llama and SmolLM3 models can be converted, and this is {architecture}; {INSTEAD}")
    if config.get("quantization_config"):
        raise UsageError(f"these weights are already quantised for another engine; {INSTEAD}, or its original weights")
    if config.get("hidden_act", "silu") != "silu":
        raise UsageError(f"the activation {config['hidden_act']!r} cannot be converted; {INSTEAD}")
    return validate(Settings, config | {"architecture": ARCHITECTURES[architecture], "rope": _rope(config)}, str(path))


def _rope(config: JsonObject) -> Any:
    """transformers has had three spellings: `rope_scaling.type`, `rope_scaling.rope_type` and `rope_parameters`."""
    given = config.get("rope_parameters") or config.get("rope_scaling") or {}
    if not isinstance(given, dict):
        return given
    older = {"rope_theta": config.get("rope_theta"), "rope_type": given.get("type")}
    return {key: value for source in (older, given) for key, value in source.items() if value is not None}


def shard_names(folder: Path) -> list[str]:
    """Only the files that the index names: some repositories hold the same weights twice, in two layouts."""
    if not (folder / INDEX).is_file():
        return ["model.safetensors"]
    shards = read_json(folder / INDEX).get("weight_map")
    if not isinstance(shards, dict) or not all(isinstance(name, str) and "/" not in name for name in shards.values()):
        raise UsageError(f"{folder / INDEX} needs a `weight_map` that names files beside it")
    return sorted(set(shards.values()))


def read_tensors(folder: Path) -> dict[str, LocalTensor]:
    tensors: dict[str, LocalTensor] = {}
    for name in shard_names(folder):
        shard = folder / name
        if not shard.is_file():
            raise UsageError(f"{folder} has no {name}; only safetensors weights can be converted")
        try:
            # safetensors validates the file, but cannot give NumPy a bfloat16 tensor; gguf's reader gives raw bytes.
            with safe_open(shard, framework="numpy"):
                tensors |= SafetensorsLocal(shard).tensors
        except SafetensorError as error:
            raise UsageError(f"{shard} is cut short or damaged ({error}); download it again") from None
    return tensors
