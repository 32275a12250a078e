"""Asking llama.cpp what a model costs, without allocating it, and planning from the answer."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from appliance.inference.engine import native_log
from appliance.inference.engine.breakdown import Use, memory_use
from appliance.inference.engine.devices import Gpu, find_gpus
from appliance.inference.engine.frames import Load
from appliance.inference.engine.header import EXPERTS, Header, read_header
from appliance.inference.engine.opening import open_model, uses_mtp
from appliance.inference.engine.placement import MARGIN, Layer, Placement, Plan, Sizes, bytes_by_gpu, place

_WORKER_BYTES = 256 * 2**20
"""The interpreter and the vocabulary."""
_CHECKPOINT_BYTES = 2**30
_MOST_CORRECTIONS = 4


@dataclass(frozen=True)
class _Measured:
    main: list[Use]
    drafter: list[Use]
    projector: list[Use]
    checkpoints: bool

    @property
    def every(self) -> list[Use]:
        return self.main + self.drafter + self.projector

    def on(self, gpu: Gpu) -> int:
        return _total([use for use in self.every if use.device == gpu.handle])


def usable_gpus(setup: Load) -> list[Gpu]:
    return [] if setup.model.gpu_layers == 0 else find_gpus(setup.model.devices)


def projector_gpu(gpus: Sequence[Gpu], placement: Placement) -> Gpu | None:
    return gpus[0] if placement.gpu_layers and not placement.projector_on_cpu else None


def fit(setup: Load, gpus: Sequence[Gpu]) -> tuple[Placement, Plan]:
    """A GPU with no handle is only imagined: the sizes are then measured on the CPU. Open keys count as plain."""
    setup = setup.plainly()
    config, header = setup.model, read_header(setup.path)
    real = [gpu for gpu in gpus if gpu.handle]
    whole = Placement((header.layers + 1,))
    measured = _measure(setup, real, whole if real else Placement())
    sizes = _sizes(setup, header, measured, real[0].handle if real else None)
    limits = [gpu.free_bytes - MARGIN for gpu in gpus]
    if limits:
        limits[0] -= setup.reserved_gpu_bytes
    budgets = list(limits)
    placement = place(sizes, budgets, config.gpu_layers, config.cpu_expert_layers)
    # Another placement has other buffers, such as room for the experts that visit the card to read a prompt.
    last_measured = whole
    for _ in range(_MOST_CORRECTIONS if real else 0):
        if placement != last_measured:
            measured, last_measured = _measure(setup, real, placement), placement
        foreseen = bytes_by_gpu(sizes, placement)
        for index, (gpu, expected) in enumerate(zip(gpus, foreseen, strict=False)):
            if measured.on(gpu) > limits[index]:
                budgets[index] = min(budgets[index], limits[index] - (measured.on(gpu) - expected))
        placement = place(sizes, budgets, config.gpu_layers, config.cpu_expert_layers)
        if placement == last_measured:
            break

    on_gpus = sum(measured.on(gpu) for gpu in real) if real else sum(bytes_by_gpu(sizes, placement))
    over = any(measured.on(gpu) > max(limit, 0) for gpu, limit in zip(real, limits, strict=False))
    on_host = max(_total(measured.every) - on_gpus, 0) + _WORKER_BYTES
    if measured.checkpoints:
        on_host += min(header.size // 2, _CHECKPOINT_BYTES)
    kept = sizes.layers[max(len(sizes.layers) - placement.gpu_layers, placement.cpu_expert_layers) :]
    plan = Plan(
        context=config.context,
        layers=len(sizes.layers),
        gpu_layers=placement.gpu_layers,
        cpu_expert_layers=placement.cpu_expert_layers,
        devices={gpu.name: layers for gpu, layers in zip(gpus, placement.split, strict=False) if layers},
        gpu_bytes=on_gpus,
        host_bytes=on_host,
        whole_bytes=sum(bytes_by_gpu(sizes, whole)),
        projector_on_cpu=placement.projector_on_cpu,
        fits=not over and on_gpus <= sum(max(limit, 0) for limit in limits),
        has_experts=any(layer.experts for layer in sizes.layers),
        has_mtp=header.mtp_layers > 0,
        uses_mtp=uses_mtp(setup),
        expert_bytes=sum(layer.experts for layer in kept) + (sizes.expert_cache if placement.cpu_expert_layers else 0),
        sequences=setup.engine.sequences,
    )
    return placement, plan


def _measure(setup: Load, gpus: Sequence[Gpu], placement: Placement) -> _Measured:
    with native_log.errors_only():
        opened = open_model(setup, gpus, placement, measuring=True)
        with opened.resources:
            main = memory_use(opened.context.handle)
            drafter = memory_use(opened.drafter.handle) if opened.drafter else []
        if uses_mtp(setup):
            drafter = [Use(use.device, 0, use.cache, use.working) for use in drafter]  # Its weights are the model's.
        projector = []
        if setup.model.projector:
            # Imported only when needed, since a build of llama.cpp may lack mtmd.
            from appliance.inference.engine.projector import projector_use

            projector = projector_use(setup.model, projector_gpu(gpus, placement))
    return _Measured(main, drafter, projector, checkpoints=opened.context.kind != "plain")


def _sizes(setup: Load, header: Header, measured: _Measured, device: int | None) -> Sizes:
    """llama.cpp gives totals. The file says how the weights divide among the layers, and the cache is spread evenly."""

    def on_device(uses: list[Use]) -> list[Use]:
        return [use for use in uses if device in (None, use.device)]

    main = on_device(measured.main)
    dense: Counter[int] = Counter()
    experts: Counter[int] = Counter()
    output, mtp = header.layers, uses_mtp(setup)
    for name, size in header.tensors.items():
        if not (found := re.match(rf"blk\.(\d+)\.({EXPERTS})?", name)):
            continue
        if int(found[1]) < output:
            (experts if found[2] else dense)[int(found[1])] += size
        elif mtp:
            dense[output] += size
    # A model with no output matrix of its own gets a copy of its embeddings, which themselves stay with the CPU.
    dense[output] += header.tensors.get("output.weight") or header.tensors.get("token_embd.weight", 0)
    cache = sum(use.cache for use in main) // max(output, 1)
    return Sizes(
        layers=(*(Layer(dense[index] + cache, experts[index]) for index in range(output)), Layer(dense[output])),
        working=sum(use.working for use in main),
        beside=_total(on_device(measured.drafter)),
        projector=_total(on_device(measured.projector)),
        expert_cache=(setup.model.expert_cache_mb or 0) * 2**20,
    )


def _total(uses: Sequence[Use]) -> int:
    return sum(use.weights + use.cache + use.working for use in uses)
