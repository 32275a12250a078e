"""The catalog, and which of its entries suits which hardware."""

import difflib
from collections.abc import Callable
from pathlib import Path
from typing import Literal, Self

from pydantic import model_validator

from appliance.core.errors import NotFoundError
from appliance.core.formats.parsing import parse_toml
from appliance.core.io.package_data import MODELS
from appliance.core.value import Value
from appliance.inference.catalog.hardware import GIB, Hardware
from appliance.inference.engine.header import read_header

CONTEXTS = (65536, 32768, 16384, 8192, 4096, 2048)
CPU_CONTEXT = 16384
"""A CPU takes many minutes to read more than this, however much memory it has."""
GPU_RESERVE = GIB
"""For llama.cpp's working buffers, and a desktop on the same card."""


class Entry(Value):
    repository: str
    file: str | None = None
    quantise: str | None = None
    size_gb: float
    gpu_gb: float | None = None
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
        return folder / (self.file or f"{self.repository.partition('/')[2]}-{self.quantise}.gguf")

    def suits(self, hardware: Hardware) -> bool:
        on_gpu = self.gpu_gb is not None and hardware.gpu_memory >= self.gpu_gb * GIB
        on_cpu = self.memory_gb is not None and hardware.memory >= self.memory_gb * GIB and hardware.cores >= self.cores
        return on_gpu or on_cpu


class Catalog(Value):
    version: Literal[1]
    fallback: str
    models: dict[str, Entry]

    def pick(self, hardware: Hardware) -> str:
        return next((name for name, entry in self.models.items() if entry.suits(hardware)), self.fallback)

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


def pick_context(hardware: Hardware, trained: int, memory_at: Callable[[int], int]) -> int:
    """The largest window that stays wholly on the GPU, or else within half the memory."""
    windows = sorted({min(context, trained) for context in CONTEXTS}, reverse=True)
    on_gpu = [
        window
        for window in windows
        if window >= min(8192, trained) and memory_at(window) <= hardware.gpu_memory - GPU_RESERVE
    ]
    on_cpu = [window for window in windows if window <= CPU_CONTEXT and memory_at(window) <= hardware.memory / 2]
    return (on_gpu or on_cpu or windows[-1:])[0]


def context_for(path: Path, hardware: Hardware) -> int:
    header = read_header(path)
    trained = max(256, header.number("context_length") or 8192)
    return pick_context(hardware, trained, lambda window: header.size + header.cache_bytes(window))
