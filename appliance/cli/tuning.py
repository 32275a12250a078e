"""Tuning a model from the terminal, and saying what was chosen."""

from typing import TYPE_CHECKING, Any

from appliance.cli.output import note

if TYPE_CHECKING:
    from appliance.core.chat import Tuning
    from appliance.inference.engine.frames import Load


def tune_now(setup: "Load") -> "Tuning":
    import asyncio

    from appliance.inference.engine.idle_tuning import new_search
    from appliance.inference.engine.tuning import tune

    if (search := new_search(setup)).choices:
        note("Finding the fastest settings for this box, which takes three minutes at most.")
    return asyncio.run(tune(setup, search, lambda line: note(f"  {line}")))


def described(tuning: dict[str, Any]) -> str:
    """A `Tuning`, as the API gives it."""
    settings = ", ".join(f"{key} = {str(value).lower()}" for key, value in tuning["settings"].items())
    if tuning["state"] == "running":
        return "being tuned, until a request comes"
    if tuning["state"] == "guessed":
        return f"{settings}, chosen from the free memory" if settings else "none left to choose"
    reading, writing = tuning["reading_gain"], tuning["writing_gain"]
    if reading in (None, 1) and writing in (None, 1):
        return f"{settings}; nothing else measured faster here"
    return f"{settings}; measured to read {reading:.2f} and write {writing:.2f} times as fast as the plain settings"
