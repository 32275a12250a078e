"""`[models.NAME]` and `[engine]`. The descriptions are the config reference."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from appliance.core.chat import Sampling
from appliance.core.config.network import check_url
from appliance.core.config.paths import GivenPath
from appliance.core.value import Value


class ModelConfig(Value):
    path: GivenPath | None = Field(None, description="A GGUF file: absolute, or relative to the data folder.")
    url: str | None = Field(None, description="Or an OpenAI-compatible server on the private network.")
    context: int = Field(8192, ge=256, le=2**22, description="The window, in tokens.")
    profile: str | None = Field(None, description="The harness profile. By default the family's, or `standard`.")
    sampling: Sampling = Field(Sampling(), description="Overrides the family's sampling defaults.")
    fallback: str | None = Field(None, description="The model to use when this one cannot be reached or loaded.")
    model: str | None = Field(None, description="With `url`: the model's name on that server.")
    api_key_file: GivenPath | None = Field(None, description="With `url`: a file that holds that server's key.")
    stall_seconds: float = Field(300, gt=0, description="With `url`: how long the server may stay silent.")
    vision: bool | None = Field(None, description="With `url`: whether it sees images. By default its server says.")
    projector: GivenPath | None = Field(None, description="The model's `mmproj` GGUF file, which lets it see images.")
    template: GivenPath | None = Field(None, description="A Jinja file, in place of the chat template in the GGUF.")
    threads: int | None = Field(None, ge=1, le=512, description="CPU threads. By default one per fast core.")
    gpu_layers: int | None = Field(None, ge=0, description="Layers on the GPU. By default as many as fit.")
    cpu_expert_layers: int | None = Field(
        None, ge=0, description="Layers whose experts stay off the GPU. By default as few as will let the rest fit."
    )
    devices: tuple[str, ...] | None = Field(
        None, max_length=16, description='The GPUs that it may use, best first, such as `["CUDA1"]`. By default all.'
    )
    batch: int | None = Field(
        None, ge=32, le=16384, description="Tokens of a prompt computed at once. By default tuned."
    )
    cache_type: Literal["f16", "q8_0", "q4_0"] = Field(
        "f16", description="How the window is stored. `q8_0` takes about half the memory, and `q4_0` about a quarter."
    )
    expert_cache_mb: int | None = Field(
        None, ge=0, description="GPU memory for the most used of the experts that are off it. By default tuned."
    )
    pin_experts: bool | None = Field(
        None, description="Keep the experts that are off the GPU in locked memory, which is faster. By default tuned."
    )
    repack: bool | None = Field(
        None, description="Lay the weights out anew for the CPU, which most CPUs write faster with. By default tuned."
    )
    dialect: str | None = Field(None, description="The tool-call dialect. By default recognised from the template.")
    reasoning_tokens: int | None = Field(
        None, ge=0, description="The most that a reply may spend on reasoning. By default it follows the model's speed."
    )
    draft: bool = Field(True, description="Draft tokens ahead, where that is measured to pay.")
    draft_model: GivenPath | None = Field(None, description="A small GGUF with the same vocabulary, to draft with.")
    mtp: bool | None = Field(None, description="Draft with the model's own MTP layer. By default tuned.")

    @field_validator("cache_type", mode="before")
    @classmethod
    def _any_case(cls, name: object) -> object:
        return name.lower() if isinstance(name, str) else name

    @field_validator("devices", mode="before")
    @classmethod
    def _listed(cls, devices: object) -> object:
        """llama-server takes them in one string, with commas."""
        if isinstance(devices, str):
            return [name.strip() for name in devices.split(",") if name.strip() not in ("", "none")]
        return devices

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.path is None) == (self.url is None):
            raise ValueError("give either `path` or `url`")
        if self.url is not None:
            check_url(self.url, "http://127.0.0.1:8080/v1")
            if files := [key for key in ("projector", "draft_model", "template") if getattr(self, key)]:
                raise ValueError(f"`{files[0]}` goes with `path`; with a `url`, set it on that server")
        if self.mtp and self.draft_model:
            raise ValueError("give either `mtp` or `draft_model`")
        return self


class EngineConfig(Value):
    memory_mb: int | None = Field(None, ge=1, description="For all loaded models. By default 80% of the memory.")
    idle_seconds: float = Field(1800, ge=0, description="Unload a model after this long unused; 0 is never.")
    sequences: int | None = Field(
        None,
        ge=1,
        le=64,
        description="Requests that one model computes together. By default 4 to 32, as memory allows.",
    )
    tune: bool = Field(True, description="Measure each model's fastest settings, at the first start or when idle.")
    queue: int = Field(32, ge=0, description="Requests that may wait for one model; more get a 429.")
    disk_cache_mb: int = Field(8192, ge=0, description="Computed prompts kept on disk; 0 keeps none.")
