"""`appliance bench`: this box's speeds, and what limits them."""

from typing import TYPE_CHECKING, Annotated

import typer

from appliance.cli.output import JsonFlag, emit, note, say
from appliance.core.errors import NotFoundError, UsageError

if TYPE_CHECKING:
    from appliance.core.config.models import ModelConfig
    from appliance.core.config.schema import Config
    from appliance.inference.catalog.speed import Speeds


def bench(
    model: Annotated[str | None, typer.Argument(help="A configured model. By default the default one.")] = None,
    tune: Annotated[
        bool, typer.Option("--tune", help="Also try the settings that may be faster here, and save those that are.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Measure how fast a model reads and writes on this box, and say what limits it."""
    import asyncio

    from appliance.cli.connect import box_home, own_client
    from appliance.client.discovery import local_url
    from appliance.inference.catalog import config_file, speed

    home = box_home()
    config = config_file.load(home)
    name = _embedded_name(config, model)
    if local_url(home):
        note("The daemon unloads its models once their requests end, and loads them again when next asked.")
        with own_client(home) as client:
            client.unload_models()

    def measured(settings: "ModelConfig") -> "Speeds":
        return asyncio.run(speed.measure(home, config, settings, rounds=3 if tune else 1))

    note(f"Measuring {name}. Other work on the box will lower the figures.")
    settings = config.models[name]
    kept: dict[str, object] = {}
    speeds = measured(settings)
    if tune:
        note(f"As it is: reads {speeds.reading:.0f}, writes {speeds.writing:.1f}")
        kept, speeds = speed.tune(settings, speeds, measured, note)
        config_file.adjust(home, name, kept)
        note(f"Saved {', '.join(kept)} in {home.config_file}." if kept else "No other setting is faster here.")
    limit = speed.limit_of(speeds.plan)
    if as_json:
        return emit({"model": name, **speeds.model_dump(), "limit": limit, "saved": kept})
    say(f"Model:         {name}, with a context of {speeds.plan.context} tokens")
    say(f"Device:        {speeds.device}")
    say(f"Loading:       {speeds.load_seconds:.1f} s")
    say(f"Reading:       {speeds.reading:.0f} tokens/s")
    say(f"Writing:       {speeds.writing:.1f} tokens/s")
    say(f"Four clients:  {speeds.together:.1f} tokens/s together")
    say(f"Limit:         {limit}")
    if speeds.notice:
        note(speeds.notice, "yellow")
    if not tune and (changes := speed.worth_trying(settings, speeds.plan)):
        note(f"`appliance bench --tune` would try {', '.join(key for change in changes for key in change)}.")
    return None


def _embedded_name(config: "Config", given: str | None) -> str:
    name = given or config.default_model or next(iter(config.models), None)
    if name is None:
        raise UsageError("config.toml has no model; run `appliance init`")
    if name in config.models and config.models[name].path:
        return name
    embedded = [each for each, model in config.models.items() if model.path]
    choices = f"choose from {', '.join(embedded)}" if embedded else "config.toml has none"
    raise NotFoundError(f"{name[:80]!r} is not a model that runs on this box; {choices}")
