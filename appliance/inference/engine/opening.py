"""Opening a model, with its drafter, in a given placement: for real, or with nothing allocated, to measure it."""

import ctypes
import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import llama_cpp

from appliance.core.errors import ModelError
from appliance.inference.engine import native_log
from appliance.inference.engine.cpus import default_threads
from appliance.inference.engine.devices import Gpu, cpu_buffer_type
from appliance.inference.engine.drafts import MOST_STEP_TOKENS
from appliance.inference.engine.frames import Load
from appliance.inference.engine.header import EXPERTS, read_header
from appliance.inference.engine.llama_context import Context, Shape, kind_of
from appliance.inference.engine.placement import Placement

# Sequences kept for later, beside those at work. A plain one costs only its own tokens; any other has a fixed state.
_SPARE_SEQUENCES = {"plain": 28, "window": 3, "hybrid": 4}
_DRAFTER_CONTEXT = 4096
_EVERY_LAYER = 10_000


class _Override(ctypes.Structure):
    _fields_ = (("pattern", ctypes.c_char_p), ("buffer_type", ctypes.c_void_p))


@dataclass(frozen=True)
class Opened:
    context: Context
    drafter: Context | None
    """Of the draft model, or of the model's own MTP layer."""
    resources: ExitStack


def uses_mtp(setup: Load) -> bool:
    return setup.model.draft and bool(setup.model.mtp) and read_header(setup.path).mtp_layers > 0


def open_model(setup: Load, gpus: Sequence[Gpu], placement: Placement, *, measuring: bool = False) -> Opened:
    config, seats = setup.model, setup.engine.sequences
    assert seats and config.batch and config.expert_cache_mb is not None, "its settings have been settled"
    layers = {gpu: count for gpu, count in zip(gpus, placement.split, strict=False) if count}
    if layers:
        # llama.cpp counts the MTP layers, loaded or not, between the last layer and the output.
        layers[list(layers)[-1]] += read_header(setup.path).mtp_layers
    mtp = uses_mtp(setup)
    with ExitStack() as resources:
        spilled = placement.cpu_expert_layers
        pinned = bool(config.pin_experts and spilled)
        model = _open_weights(
            setup.path, layers, spilled, mtp=mtp, measuring=measuring, repack=bool(config.repack), pinned=pinned
        )
        resources.callback(llama_cpp.llama_model_free, model)
        shape = Shape(
            size=config.context,
            sequences=seats + _SPARE_SEQUENCES[kind_of(model)],
            outputs=seats + MOST_STEP_TOKENS,
            threads=config.threads or default_threads(),
            batch=config.batch,
            cache_type=config.cache_type,
            expert_cache_bytes=config.expert_cache_mb * 2**20 if placement.cpu_expert_layers else 0,
        )
        context = _open_context(setup.path, model, shape, resources)
        small = Shape(min(config.context, _DRAFTER_CONTEXT), sequences=2, outputs=1, threads=shape.threads)
        drafter = None
        if mtp:
            drafter = _open_context(setup.path, model, replace(small, mtp_of=context), resources)
        elif config.draft and config.draft_model:
            whole = {gpus[0]: _EVERY_LAYER} if layers else {}
            draft_model = _open_weights(config.draft_model, whole, 0, mtp=False, measuring=measuring)
            resources.callback(llama_cpp.llama_model_free, draft_model)
            drafter = _open_context(config.draft_model, draft_model, small, resources)
        return Opened(context, drafter, resources.pop_all())


def _open_weights(
    path: Path,
    layers: dict[Gpu, int],
    cpu_expert_layers: int,
    *,
    mtp: bool,
    measuring: bool,
    repack: bool = True,
    pinned: bool = False,
) -> llama_cpp.llama_model_p:
    params = llama_cpp.llama_model_default_params()
    # Both lists end with a null. With an empty list of devices, no card is opened.
    devices = (ctypes.c_void_p * (len(layers) + 1))(*(gpu.handle for gpu in layers))
    overrides = (_Override * 2)()
    split = (ctypes.c_float * llama_cpp.llama_max_devices())(*layers.values())
    params.devices = ctypes.addressof(devices)
    params.tensor_split = split
    params.n_gpu_layers = sum(layers.values())
    if cpu_expert_layers:
        numbers = "|".join(str(number) for number in range(cpu_expert_layers))
        overrides[0] = _Override(rf"blk\.({numbers})\.{EXPERTS}".encode(), cpu_buffer_type())
        params.tensor_buft_overrides = ctypes.addressof(overrides)
    params.load_mtp = mtp
    params.use_extra_bufts = repack
    params.no_alloc = measuring
    if measuring or pinned:
        # Weights that are read, rather than mapped, go into the card's own kind of host memory, which is locked.
        params.load_mode = llama_cpp.LLAMA_LOAD_MODE_NONE
    native_log.take_error()
    model: llama_cpp.llama_model_p | None = llama_cpp.llama_model_load_from_file(os.fsencode(path), params)
    if not model:
        raise ModelError(f"cannot load {path}: {native_log.take_error()}")
    return model


def _open_context(path: Path, model: llama_cpp.llama_model_p, shape: Shape, resources: ExitStack) -> Context:
    try:
        context = Context(model, shape)
    except ModelError as error:
        raise ModelError(f"cannot load {path}: {error}") from None
    resources.callback(context.close)
    return context
