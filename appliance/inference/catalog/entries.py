"""The catalog, and which of its entries suits which hardware."""

import difflib
from pathlib import Path
from typing import Literal, Self

from pydantic import model_validator

from appliance.core.errors import NotFoundError
from appliance.core.formats.parsing import parse_toml
from appliance.core.io.package_data import MODELS
from appliance.core.value import Value
from appliance.inference.catalog.hardware import Hardware
from appliance.inference.engine.frames import Load
from appliance.inference.engine.placement import GIB
from appliance.inference.engine.setups import ask_for_plan

_DRIVER_BYTES = 3 * GIB // 4
"""Of a card's memory, about what is gone once its driver and one process have opened it."""


class Entry(Value):
    repository: str
    file: str | None = None
    quantise: str | None = None
    projector: str | None = None
    size_gb: float
    gpu_gb: float | None = None
    together_gb: float = 0
    memory_gb: float | None = None
    cores: int = 1
    licence: str
    tested: bool

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.file is None) == (self.quantise is None):
            raise ValueError("give either `file` or `quantise`")
        return self

    def path(self, folder: Path) -> Path:
        """Makers change the case of a file's name, so one that is there counts in any."""
        name = self.file or f"{self.repository.partition('/')[2]}-{self.quantise}.gguf"
        return next((path for path in folder.glob("*") if path.name.lower() == name.lower()), folder / name)

    def suits(self, hardware: Hardware) -> bool:
        on_gpu = self.gpu_gb is not None and hardware.gpu_memory >= self.gpu_gb * GIB
        on_gpu = on_gpu and hardware.gpu_memory + hardware.memory >= self.together_gb * GIB
        on_cpu = self.memory_gb is not None and hardware.memory >= self.memory_gb * GIB and hardware.cores >= self.cores
        return on_gpu or on_cpu


class Catalog(Value):
    version: Literal[1]
    fallback: str
    models: dict[str, Entry]

    def choices(self, hardware: Hardware) -> list[str]:
        """The entries to try for this hardware, best first."""
        return [*(name for name, entry in self.models.items() if entry.suits(hardware)), self.fallback]

    def find(self, wanted: str) -> str:
        """An entry's name, from that name or from its repository's, in any letter case."""
        for name, entry in self.models.items():
            if wanted.lower() in (name, entry.repository.lower(), entry.repository.lower().partition("/")[2]):
                return name
        nearest = difflib.get_close_matches(wanted.lower(), self.models, n=1, cutoff=0)[0]
        raise NotFoundError(
            f"the catalog has no {wanted!r}; the nearest is {nearest}, and `appliance models import` takes any other"
        )


def shipped_catalog() -> Catalog:
    return parse_toml(Catalog, (MODELS / "catalog.toml").read_bytes(), "catalog.toml")


def context_for(setup: Load, hardware: Hardware) -> int:
    """For the whole of each card, since what is loaded on it now will make way."""
    cards = [max(gpu.memory - _DRIVER_BYTES, 0) for gpu in hardware.gpus]
    return ask_for_plan(setup, cards, hardware.memory).plan.context
