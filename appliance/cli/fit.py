"""`appliance models fit`: where a model's parts would go, as llama.cpp measures them."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from appliance.cli.output import JsonFlag, emit, note, say
from appliance.core.config.home import Home
from appliance.core.errors import NotFoundError, UsageError

if TYPE_CHECKING:
    from appliance.core.config.models import ModelConfig
    from appliance.core.config.schema import Config
    from appliance.inference.engine.placement import Plan

_GB = 2**30


def fit(
    model: Annotated[str, typer.Argument(metavar="MODEL_OR_FILE", help="A configured model, or a GGUF file.")],
    gpu_gb: Annotated[
        list[float] | None,
        typer.Option(min=0, max=4096, help="Plan for a GPU with this much free, not the box's own. Once for each GPU."),
    ] = None,
    context: Annotated[
        int | None,
        typer.Option(min=256, max=2**22, help="The window. By default the model's, or for a file what suits."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show how much of a model goes on the GPU, and what memory it takes. It loads no weights, and needs no GPU."""
    from appliance.inference.catalog import config_file
    from appliance.inference.catalog.hardware import usable_memory
    from appliance.inference.engine.setups import ask_for_plan, setup_for

    if not all(size >= 0 for size in gpu_gb or ()):
        raise UsageError("--gpu-gb takes a number of gigabytes, such as 12")
    home = Home.find()
    config = config_file.load(home)
    setup = setup_for(home, config, _settings(config, model))
    if context:
        setup = setup.with_model(context=context)
    imagined = [int(size * _GB) for size in gpu_gb] if gpu_gb else None
    choose_context = context is None and model not in config.models
    fitted = ask_for_plan(setup, imagined, usable_memory() if choose_context else None)
    if as_json:
        return emit(fitted.plan.model_dump() | {"free_gpu_bytes": fitted.gpus})
    for line in describe(fitted.plan):
        say(line)
    if not fitted.plan.fits:
        note("The model's `gpu_layers` asks for more than the GPU has room for.", "yellow")
    if fitted.gpus and not gpu_gb:
        free = ", ".join(f"{size / _GB:.1f} GB on {name}" for name, size in fitted.gpus.items())
        note(f"This is for what is free now ({free}). A model that is loaded counts against that.")
    return None


def describe(plan: "Plan") -> list[str]:
    lines = [f"Context:     {plan.context} tokens", f"On the GPU:  {plan.gpu_layers} of {plan.layers} layers"]
    if len(plan.devices) > 1:
        lines[-1] += " (" + ", ".join(f"{layers} on {name}" for name, layers in plan.devices.items()) + ")"
    if plan.cpu_expert_layers:
        lines[-1] += f", without the experts of the first {plan.cpu_expert_layers}"
    if plan.gpu_layers and plan.projector_on_cpu:
        lines[-1] += ", without the projector"
    lines.append(f"GPU memory:  {plan.gpu_bytes / _GB:.1f} GB")
    if not plan.whole:
        lines[-1] += f"; the whole model would take {plan.whole_bytes / _GB:.1f} GB, with 1 GB left free beside it"
    lines.append(f"Memory:      {plan.host_bytes / _GB:.1f} GB")
    return lines


def _settings(config: "Config", model: str) -> "ModelConfig":
    from appliance.core.config.models import ModelConfig

    if model in config.models:
        if config.models[model].url:
            raise UsageError(f"{model} runs on another server, so there is nothing to fit here")
        return config.models[model]
    if not model or not (file := Path(os.path.expanduser(model))).is_file():
        known = f"the models are {', '.join(config.models)}" if config.models else "none is configured"
        raise NotFoundError(f"{model!r} is neither a file nor a model's name; {known}")
    return ModelConfig(path=file.absolute())
