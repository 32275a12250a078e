"""`[models.NAME]` and `[engine]`. The descriptions are the config reference."""

from typing import Self

from pydantic import Field, model_validator

from appliance.core.chat import Sampling
from appliance.core.config.network import check_url
from appliance.core.config.paths import GivenPath
from appliance.core.value import Value


class ModelConfig(Value):
    path: GivenPath | None = Field(None, description="A GGUF file: absolute, or relative to the data folder.")
    url: str | None = Field(None, description="Or an OpenAI-compatible server on the private network.")
    context: int = Field(8192, ge=256, le=2**22, description="The window, in tokens.")
    profile: str | None = Field(None, description="The harness profile. By default the family's; `plain` for a url.")
    sampling: Sampling = Field(Sampling(), description="Overrides the family's sampling defaults.")
    fallback: str | None = Field(None, description="The model to use when this one cannot be reached or loaded.")
    model: str | None = Field(None, description="With `url`: the model's name on that server.")
    api_key_file: GivenPath | None = Field(None, description="With `url`: a file that holds that server's key.")
    stall_seconds: float = Field(300, gt=0, description="With `url`: how long the server may stay silent.")
    threads: int | None = Field(None, ge=1, le=512, description="CPU threads. By default one per physical core.")
    gpu_layers: int | None = Field(None, ge=0, description="Layers on the GPU. By default as many as fit.")
    dialect: str | None = Field(None, description="The tool-call dialect. By default recognised from the template.")
    reasoning_tokens: int = Field(1024, ge=0, description="The most that a reply may spend on reasoning.")
    draft: bool = Field(True, description="Draft tokens from the context, where that is measured to pay.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.path is None) == (self.url is None):
            raise ValueError("give either `path` or `url`")
        if self.url is not None:
            check_url(self.url, "http://127.0.0.1:8080/v1")
        return self


class EngineConfig(Value):
    memory_mb: int | None = Field(None, ge=1, description="For all loaded models. By default 80% of the memory.")
    idle_seconds: float = Field(1800, ge=0, description="Unload a model after this long unused; 0 is never.")
    sequences: int = Field(4, ge=1, le=64, description="Requests that one model computes together.")
    queue: int = Field(32, ge=0, description="Requests that may wait for one model; more get a 429.")
    disk_cache_mb: int = Field(8192, ge=0, description="Computed prompts kept on disk; 0 keeps none.")
