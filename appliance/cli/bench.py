"""`appliance bench`: this box's speeds, and what limits them."""

from typing import TYPE_CHECKING, Annotated

import typer

from appliance.cli.output import JsonFlag, emit, note, say
from appliance.cli.tuning import described, tune_now
from appliance.core.errors import NotFoundError, UsageError

if TYPE_CHECKING:
    from appliance.core.config.schema import Config


def bench(
    model: Annotated[str | None, typer.Argument(help="A configured model. By default the default one.")] = None,
    tune: Annotated[
        bool, typer.Option("--tune", help="First tune the model again, without waiting for an idle time.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Measure how fast a model reads and writes on this box, and say what limits it."""
    import asyncio

    from appliance.cli.connect import box_home, own_client
    from appliance.client.discovery import local_url
    from appliance.inference.catalog import config_file
    from appliance.inference.engine.setups import check_files, setup_for
    from appliance.inference.engine.speeds import limit_of, measure

    home = box_home()
    config = config_file.load(home)
    name = _embedded_name(config, model)
    if local_url(home):
        note("The daemon unloads its models once their requests end, and loads them again when next asked.")
        with own_client(home) as client:
            client.unload_models()

    setup = setup_for(home, config, config.models[name])
    check_files(setup)
    note(f"Measuring {name}. Other work on the box will lower the figures.")
    saved = tune_now(setup).settings if tune else {}
    speeds = asyncio.run(measure(setup, together=True))
    limit = limit_of(speeds.plan)
    if as_json:
        return emit({"model": name, **speeds.model_dump(), "limit": limit, "saved": saved})
    say(f"Model:         {name}, with a context of {speeds.plan.context} tokens")
    say(f"Device:        {speeds.device}")
    if speeds.plan.tuning:
        say(f"Settings:      {described(speeds.plan.tuning.model_dump())}")
    say(f"Loading:       {speeds.load_seconds:.1f} s")
    say(f"Reading:       {speeds.reading:.0f} tokens/s")
    say(f"Writing:       {speeds.writing:.1f} tokens/s")
    say(f"Four clients:  {speeds.together or 0:.1f} tokens/s together")
    say(f"Limit:         {limit}")
    if speeds.notice:
        note(speeds.notice, "yellow")
    return None


def _embedded_name(config: "Config", given: str | None) -> str:
    name = given or config.usual_model
    if name is None:
        raise UsageError("config.toml has no model; run `appliance init`")
    if name in config.models and config.models[name].path:
        return name
    embedded = [each for each, model in config.models.items() if model.path]
    choices = f"choose from {', '.join(embedded)}" if embedded else "config.toml has none"
    raise NotFoundError(f"{name[:80]!r} is not a model that runs on this box; {choices}")
