"""`appliance serve` and `appliance status`."""

from typing import Annotated, Any

import typer

from appliance.cli.output import JsonFlag, emit, note, say, table


def serve(for_the_duration: Annotated[bool, typer.Option("--for-the-duration", hidden=True)] = False) -> None:
    """Run the daemon."""
    import logging

    from appliance import app
    from appliance.core.home import Home

    logging.basicConfig(format="%(message)s", level=logging.WARNING)
    logging.getLogger("appliance").setLevel(logging.INFO)
    app.serve(Home.find(), for_the_duration)


def status(as_json: JsonFlag = False) -> None:
    """Show the daemon's models, with the device in use, their speed and the cache's hit rate."""
    from appliance.client import Client

    with Client() as client:
        report: dict[str, Any] = client.status() | {"url": client.url}
    if as_json:
        return emit(report)
    runs = report["runs"]
    say(f"appliance {report['version']} at {client.url}: {runs['running']} runs working, {runs['waiting']} waiting\n")
    table(
        ["MODEL", "STATE", "DEVICE", "CONTEXT", "PROMPT TOKENS/S", "TOKENS/S", "CACHE HITS", "REQUESTS"],
        [
            [
                model["name"],
                "url" if model["kind"] == "url" else "loaded" if model["loaded"] else "not loaded",
                model["device"],
                model["context"],
                _figure(model["prompt_tokens_per_second"], ".0f"),
                _figure(model["tokens_per_second"], ".1f"),
                _figure(model["cache_hit_rate"], ".0%"),
                model["requests"],
            ]
            for model in report["models"]
        ],
    )
    for model in report["models"]:
        if model["notice"]:
            note(f"{model['name']}: {model['notice']}", "yellow")
    return None


def _figure(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)
