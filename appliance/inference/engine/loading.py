"""Loading a model as planned, and proving that it computes there."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import llama_cpp

from appliance.inference.engine import native_log
from appliance.inference.engine.devices import Gpu, idle_gpu
from appliance.inference.engine.drafters import Drafter, ModelDrafter, MtpDrafter
from appliance.inference.engine.fitting import projector_gpu, usable_gpus
from appliance.inference.engine.frames import Load
from appliance.inference.engine.llama_context import Context, Span
from appliance.inference.engine.opening import open_model, uses_mtp
from appliance.inference.engine.pace import measure_pace, steadied
from appliance.inference.engine.placement import Plan
from appliance.inference.engine.settling import settle

if TYPE_CHECKING:
    from appliance.inference.engine.projector import Projector


@dataclass(frozen=True)
class Loaded:
    context: Context
    drafter: Drafter | None
    projector: "Projector | None"
    plan: Plan
    device: str
    notice: str | None
    fingerprint: str
    """Changes with anything that could change a computed prompt."""
    pace: float
    """Tokens that it writes in a second."""
    resources: ExitStack

    @property
    def model(self) -> llama_cpp.llama_model_p:
        return self.context.model

    @property
    def on_gpu(self) -> bool:
        return self.plan.gpu_layers > 0


def load(setup: Load, planned: Callable[[Plan], None] = lambda plan: None) -> Loaded:
    """`planned` is called before anything is allocated, since running out of GPU memory can abort the process."""
    native_log.start()
    gpus = usable_gpus(setup)
    settled = settle(setup, gpus)
    setup, placement, plan, config = settled.setup, settled.placement, settled.plan, settled.setup.model
    planned(plan)
    opened, on_gpu = open_model(setup, gpus, placement), plan.gpu_layers > 0
    context = opened.context
    with opened.resources as resources:
        drafter: Drafter | None = None
        if opened.drafter:
            drafter = (MtpDrafter if uses_mtp(setup) else ModelDrafter)(opened.drafter, context)
        projector = None
        if config.projector:
            # Imported only when needed, since a build of llama.cpp may lack mtmd.
            from appliance.inference.engine.projector import Projector

            projector = Projector(config, context, projector_gpu(gpus, placement))
            resources.callback(projector.close)
        # A GPU's libraries allocate their own buffers at the first large batch.
        _warm_up(context, context.batch_size - 1 if on_gpu else 1)
        native_log.loaded()
        fingerprint = _fingerprint([setup.path, config.projector], config.context, on_gpu, config.cache_type)
        notice = "; ".join(_notices(setup, context, plan, gpus)) or None
        device = _describe(plan, context.threads)
        record = setup.measured / f"{_fingerprint([setup.path], device, config.expert_cache_mb, config.repack)}.pace"
        pace = steadied(measure_pace(context), record)
        return Loaded(context, drafter, projector, plan, device, notice, fingerprint, pace, resources.pop_all())


def _warm_up(context: Context, tokens: int) -> None:
    context.compute([Span(0, 0, [token % context.vocabulary_size for token in range(tokens)], 0)])
    mark = context.mark(0, tokens)
    context.compute([Span(0, tokens, [0], 1)])
    context.rewind(mark)
    context.cut(0, 0)


def _describe(plan: Plan, threads: int) -> str:
    on_cpu = "1 thread" if threads == 1 else f"{threads} threads"
    if not plan.gpu_layers:
        return f"CPU, {on_cpu}"
    on_gpu = f"{' + '.join(plan.devices)}, {plan.gpu_layers} of {plan.layers} layers"
    return f"{on_gpu}, the experts of {plan.cpu_expert_layers} on the CPU" if plan.cpu_expert_layers else on_gpu


def _notices(setup: Load, context: Context, plan: Plan, gpus: Sequence[Gpu]) -> list[str]:
    config, notices = setup.model, []
    free_to_use_one = config.gpu_layers != 0 and config.devices != ()
    if not plan.gpu_layers and free_to_use_one and (idle := idle_gpu(gpus)):
        notices.append(idle)
    if config.context > (trained := llama_cpp.llama_model_n_ctx_train(context.model)) > 0:
        notices.append(f"`context` is {config.context}, but the model was trained on only {trained} tokens")
    if config.mtp and not plan.has_mtp:
        notices.append("`mtp` is on, but the model's file has no MTP layer")
    return notices


def _fingerprint(paths: Sequence[Path | None], *settings: object) -> str:
    """Hashing every weight would add seconds to each start, so this takes each file's identity and a sample."""
    digest = hashlib.sha256(repr((llama_cpp.__version__, settings)).encode())
    for path in filter(None, paths):
        stat = path.stat()
        digest.update(repr((stat.st_size, stat.st_mtime_ns)).encode())
        with path.open("rb") as file:
            for part in range(256):
                file.seek(stat.st_size * part // 256)
                digest.update(file.read(4096))
    return digest.hexdigest()[:32]
