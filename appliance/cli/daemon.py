"""`appliance serve` and `appliance status`."""

import os
import sys
from contextlib import closing, suppress
from typing import Annotated, Any

import typer

from appliance.cli.output import JsonFlag, emit, note, safe, say, table
from appliance.cli.tuning import described
from appliance.core.config.home import Home
from appliance.core.errors import ApplianceError


def serve(for_the_duration: Annotated[bool, typer.Option("--for-the-duration", hidden=True)] = False) -> None:
    """Run the daemon."""
    import logging

    from appliance import app
    from appliance.keeping import daemon_log

    class Lines(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            # The journal takes each line's priority from such a prefix.
            priority = 6 if record.levelno < logging.WARNING else 4 if record.levelno < logging.ERROR else 3
            prefix = f"<{priority}>" if "JOURNAL_STREAM" in os.environ and not sys.stderr.isatty() else ""
            return "\n".join(prefix + line for line in safe(super().format(record)).split("\n"))

    (handler := logging.StreamHandler()).setFormatter(Lines())
    home, kept = Home.find(), list[logging.Handler]()
    with suppress(OSError):  # A full disk must not keep the daemon from starting.
        kept.append(daemon_log.handler(home))
    logging.basicConfig(handlers=[handler, *kept], level=logging.WARNING)
    logging.raiseExceptions = False
    logging.getLogger("appliance").setLevel(logging.INFO)
    try:
        app.serve(home, for_the_duration)
    except Exception as error:
        logging.getLogger().removeHandler(handler)  # The command prints it there itself.
        logging.getLogger().error("the daemon stopped: %s", error, exc_info=not isinstance(error, ApplianceError))
        raise


def status(as_json: JsonFlag = False) -> None:
    """Show the daemon's models, with the device in use, their speed and the cache's hit rate."""
    # The client itself would load the shapes of every route.
    from appliance.client.discovery import find_daemon
    from appliance.client.link import Link

    with closing(Link(find_daemon(None, None, None), None)) as link:
        report: dict[str, Any] = link.call("GET", "/v1/status").json() | {"url": link.url}
    if as_json:
        return emit(report)
    runs = report["runs"]
    say(f"appliance {report['version']} at {link.url}: {runs['running']} runs working, {runs['waiting']} waiting\n")
    table(
        ["MODEL", "STATE", "DEVICE", "CONTEXT", "PROMPT TOKENS/S", "TOKENS/S", "CACHE HITS", "REQUESTS"],
        [
            [
                model["name"],
                model["kind"] if model["kind"] != "embedded" else "loaded" if model["loaded"] else "not loaded",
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
        if model.get("tuning"):
            say(f"{model['name']}: {described(model['tuning'])}")
        if model["notice"]:
            note(f"{model['name']}: {model['notice']}", "yellow")
    for trouble in report["undelivered"]:
        note(trouble, "yellow")
    if problem := report["config"]["problem"]:
        note(f"config.toml: {problem}", "yellow")
    if changed := report["config"]["needs_restart"]:
        note(f"config.toml: restart the daemon for the change to {', '.join(changed)}", "yellow")
    return None


def _figure(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)
