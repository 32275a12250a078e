"""What this box can give a model."""

import json
import subprocess
from pathlib import Path

import psutil

from appliance.core.errors import ModelError
from appliance.core.value import Value
from appliance.inference.catalog.quantise import NATIVE
from appliance.inference.engine.cpus import default_threads
from appliance.inference.engine.placement import GIB


class Gpu(Value):
    name: str
    memory: int


class Hardware(Value):
    memory: int
    cores: int
    gpus: tuple[Gpu, ...] = ()

    @property
    def gpu_memory(self) -> int:
        """llama.cpp spreads a model's layers over all the cards."""
        return sum(gpu.memory for gpu in self.gpus)

    def __str__(self) -> str:
        cards = [f"{gpu.name} with {gpu.memory / GIB:.0f} GB" for gpu in self.gpus] or ["no GPU"]
        cores = "1 core" if self.cores == 1 else f"{self.cores} cores"
        return ", ".join([cores, f"{self.memory / GIB:.0f} GB of memory", *cards])


def detect() -> Hardware:
    """The GPUs are those that the installed llama.cpp can drive, which a list of the cards would not tell."""
    asked = subprocess.run([*NATIVE, "gpus"], capture_output=True, errors="replace")
    if asked.returncode != 0:
        cause = asked.stderr.strip().rpartition("\n")[2] or f"exit code {asked.returncode}"
        raise ModelError(f"llama.cpp does not run here ({cause}); scripts/start builds it for this machine")
    gpus = tuple(Gpu(**gpu) for gpu in json.loads(asked.stdout.splitlines()[-1]))
    return Hardware(memory=usable_memory(), cores=default_threads(), gpus=gpus)


def usable_memory() -> int:
    """The box's, or its container's limit."""
    memory = psutil.virtual_memory().total
    try:
        return min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    except (OSError, ValueError):
        return memory
