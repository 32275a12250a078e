"""`appliance init`: choose a model for this box, get it, and prove that it can call a tool."""

import json
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from appliance.cli.output import JsonFlag, emit, note, one_line, say
from appliance.cli.progress_bars import Bars
from appliance.cli.tuning import described, tune_now
from appliance.core.config.home import Home
from appliance.core.errors import ApplianceError, ModelError, UsageError

if TYPE_CHECKING:
    from appliance.core.chat import Tuning
    from appliance.core.config.schema import Config
    from appliance.inference.catalog.trial import Trial


def init(
    model: Annotated[str | None, typer.Option(help="A catalog entry, in place of the pick for this hardware.")] = None,
    if_needed: Annotated[bool, typer.Option("--if-needed", help="Do nothing if config.toml has a model.")] = False,
    fetch_for: Annotated[list[int] | None, typer.Option("--only-fetch-for-gpu-mb", hidden=True)] = None,
    as_json: JsonFlag = False,
) -> None:
    """Pick and download the best model for this hardware, write config.toml, and prove one tool call."""
    from appliance.inference.catalog import config_file

    home = Home.find()
    config = config_file.load(home)
    if config.models and if_needed:
        return

    if fetch_for is not None:
        _fetch_ahead(home, config, fetch_for)
        return

    import asyncio

    from appliance.inference.catalog.entries import shipped_catalog
    from appliance.inference.catalog.first_model import NAME, install_first_model
    from appliance.inference.catalog.hardware import detect
    from appliance.inference.catalog.hub import Hub
    from appliance.inference.catalog.trial import try_model

    entry = None
    if not config.models:
        name = NAME
        entry, trial = install_first_model(home, shipped_catalog(), model, detect(), Hub.from_environment(), Bars())
    elif model is not None:
        raise UsageError(f"{home.config_file} already has a model; add another with `appliance models pull {model}`")
    else:
        name = config.model_or_default(None)
        while name in config.routes:
            name = config.routes[name].targets[0]
        if (url := config.models[name].url) is not None:
            if as_json:
                emit({"model": name, "config": str(home.config_file), "url": url})
            else:
                say(f"{home.config_file} already uses {name}, on the server at {url}; there is nothing to set up.")
            return
        note(f"Keeping {name}, which {home.config_file} already has. Asking it for one tool call.")
        trial = asyncio.run(try_model(home, config, name))

    _get_embedder(home, config)
    tuning = _tune_new(home, name) if entry and config.engine.tune else None
    _report(home, name, entry, trial, tuning or trial.status.tuning, as_json)
    if trial.call is None:
        raise ModelError(
            f"{name} runs, but did not make the tool call (it said: {one_line(trial.said, 80)}); "
            "tasks need a more capable model from `appliance models list`"
        )


def _tune_new(home: Home, name: str) -> "Tuning | None":
    """A failure here stops nothing, and the daemon tries again when it is idle."""
    from appliance.inference.catalog import config_file
    from appliance.inference.engine.setups import setup_for

    config = config_file.load(home)
    try:
        return tune_now(setup_for(home, config, config.models[name]))
    except (ApplianceError, OSError) as error:
        note(f"{name} could not be tuned: {error}")
        return None


def _fetch_ahead(home: Home, config: "Config", gpu_mb: list[int]) -> None:
    """For set-up, while the engine compiles and so cannot be asked about the cards."""
    from appliance.inference.catalog import library
    from appliance.inference.catalog.entries import shipped_catalog
    from appliance.inference.catalog.hardware import Gpu, Hardware, usable_memory
    from appliance.inference.catalog.hub import Hub
    from appliance.inference.engine.cpus import default_threads

    gpus = tuple(Gpu(name="a GPU", memory=size << 20) for size in gpu_mb if size)
    catalog, hub = shipped_catalog(), Hub.from_environment()
    name = catalog.choices(Hardware(memory=usable_memory(), cores=default_threads(), gpus=gpus))[0]
    entry = catalog.models[name]
    # One that has to be converted needs the engine. A failure is left for `init` itself to meet and explain.
    if entry.file is not None:
        note(f"Getting the model {name} (about {entry.size_gb:g} GB) meanwhile.")
        with suppress(ApplianceError):
            library.pull_with_projector(home, entry, hub, Bars())
    _get_embedder(home, config)


def _get_embedder(home: Home, config: "Config") -> None:
    """Without one, search goes by keywords alone, so a failure here stops nothing."""
    from appliance.inference.catalog.encoder_files import pull_encoder
    from appliance.inference.catalog.hub import REPOSITORY, Hub
    from appliance.knowledge.embedding.encoders import known, locate, pulled_folder

    for name in [config.embedding.model] if config.embedding.model else known().defaults:
        if locate(home, name) or not REPOSITORY.fullmatch(name):
            return
        note(f"Getting the embedder {name}.")
        try:
            pull_encoder(name, pulled_folder(home, name), Hub.from_environment(), Bars())
            return
        except ApplianceError as error:
            note(f"{name} cannot be had: {error}")
    note("With no embedder, documents are searched by keywords only.")


def _report(home: Home, name: str, entry: str | None, trial: "Trial", tuning: "Tuning | None", as_json: bool) -> None:
    status, call = trial.status, trial.call
    if status.notice:
        note(status.notice, "yellow")
    if as_json:
        measured = status.model_dump(include={"context", "device", "prompt_tokens_per_second", "tokens_per_second"})
        made = call and call.model_dump(exclude={"id"})
        emit({"model": name, "entry": entry, "config": str(home.config_file), **measured, "tool_call": made})
        return
    rates = {"reads": status.prompt_tokens_per_second, "writes": status.tokens_per_second}
    say(f"Model:      {name}{f' ({entry})' if entry else ''}, with a context of {status.context} tokens")
    say(f"Config:     {home.config_file}")
    say(f"Device:     {status.device}")
    say("Speed:      " + ", ".join(f"{verb} {rate:.1f} tokens/s" for verb, rate in rates.items() if rate))
    if tuning:
        say(f"Settings:   {described(tuning.model_dump())}")
    say(f"Tool call:  {f'{call.name}({json.dumps(call.arguments)})' if call else 'not made'}")
