"""The settings that the owner left open: as they were measured on this box, or else as the free memory allows."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import llama_cpp
import psutil

from appliance.core.chat import Tuning
from appliance.inference.engine.cpus import default_threads
from appliance.inference.engine.devices import Gpu
from appliance.inference.engine.fitting import fit
from appliance.inference.engine.frames import LEAST_SEQUENCES, PLAIN, Load, Settings
from appliance.inference.engine.header import read_header
from appliance.inference.engine.placement import Placement, Plan, Where
from appliance.inference.engine.tuning import read_tuning

_REVISION = 1
"""Raised with any change to the engine after which earlier measurements no longer hold."""
_BATCHES = (2048, 1024)
_SEQUENCES_ON_GPU, _SEQUENCES_ON_CPU = (32, 16, 8), (16, 8)
_BEARS_ON_SPEED = {
    *PLAIN,
    "context",
    "gpu_layers",
    "cpu_expert_layers",
    "cache_type",
    "draft",
    "draft_model",
    "projector",
}


@dataclass(frozen=True)
class Settled:
    setup: Load
    """With nothing left open."""
    placement: Placement
    plan: Plan


def settle(setup: Load, gpus: Sequence[Gpu]) -> Settled:
    """Each try has llama.cpp measure the model, so the first is of all that could be wished for."""
    tries: dict[str, Settled] = {}

    def tried(settings: Settings) -> Settled:
        whole = setup.filled(settings).plainly()
        if (key := whole.model_dump_json()) not in tries:
            tries[key] = Settled(whole, *fit(whole, gpus))
        return tries[key]

    where: Where = "gpu" if gpus else "cpu"
    measured = read_tuning(setup, _key(setup, gpus, where))
    chosen = measured.settings if measured else {}
    chosen = {key: values[0] for key, values in _wishes(setup.filled(chosen), where)} | chosen
    if not ((plan := tried(chosen).plan).where == where and plan.fits and _spares_memory(plan, setup)):
        plain = tried({}).plan
        where = plain.where
        measured = read_tuning(setup, _key(setup, gpus, where))
        if measured and not ((plan := tried(measured.settings).plan).fits and plan.where == where):
            measured = None
        chosen = measured.settings if measured else {}
        for key, values in _wishes(setup.filled(chosen), where):
            before = tried(chosen).plan
            harmless = (
                value for value in values if _is_harmless(key, tried(chosen | {key: value}).plan, before, setup)
            )
            chosen = chosen | {key: next(harmless, PLAIN.get(key, LEAST_SEQUENCES))}
    settled = tried(chosen)
    tuning = (measured or Tuning(state="guessed", settings={})).model_copy(update={"settings": chosen})
    plan = settled.plan.model_copy(update={"tuning": tuning, "tuning_key": _key(setup, gpus, where)})
    return Settled(settled.setup, settled.placement, plan)


def _wishes(setup: Load, where: Where) -> Iterator[tuple[str, Sequence[bool | int]]]:
    """Each open key for which more is likely to be faster, with its values from the highest down."""
    config = setup.model
    may_draft = config.mtp is None and config.draft and not config.draft_model
    if where == "gpu" and may_draft and read_header(setup.path).mtp_layers:
        yield "mtp", [True]
    if where != "cpu" and config.batch is None and (batches := [size for size in _BATCHES if size <= config.context]):
        yield "batch", batches
    if setup.engine.sequences is None:
        most = min(config.batch or config.context, config.context) // 8
        counts = _SEQUENCES_ON_CPU if where == "cpu" else _SEQUENCES_ON_GPU
        yield "sequences", [count for count in counts if count <= most] or [LEAST_SEQUENCES]


def _is_harmless(key: str, plan: Plan, before: Plan, setup: Load) -> bool:
    """Nothing may leave the GPU for it but further experts: any for a batch, and one layer's for sequences."""
    stays = plan.gpu_layers >= before.gpu_layers and plan.projector_on_cpu <= before.projector_on_cpu
    if not (plan.fits and stays and plan.where == before.where):
        return False
    if key == "sequences" and plan.cpu_expert_layers > before.cpu_expert_layers + 1:
        return False
    if setup.engine.memory_mb:
        return _spares_memory(plan, setup)
    return key != "sequences" or _spares_memory(plan, setup) or plan.host_bytes <= 1.05 * before.host_bytes


def _spares_memory(plan: Plan, setup: Load) -> bool:
    return plan.host_bytes <= ((setup.engine.memory_mb or 0) * 2**20 or int(psutil.virtual_memory().available) // 2)


def _key(setup: Load, gpus: Sequence[Gpu], where: Where) -> str:
    """Changes with the model, the card, the engine, and any of the owner's settings that bears on speed."""
    file, config = setup.path.stat(), setup.model
    cards = [(gpu.description, gpu.total_bytes) for gpu in gpus]
    box = (llama_cpp.__version__, _REVISION, cards, config.threads or default_threads(), where)
    facts = (file.st_size, file.st_mtime_ns, box, config.model_dump_json(include=_BEARS_ON_SPEED))
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]
