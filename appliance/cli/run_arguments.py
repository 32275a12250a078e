"""What the commands under `appliance runs` share."""

import re
from contextlib import suppress
from typing import Annotated

import typer

from appliance.cli.output import one_line
from appliance.core.errors import ApplianceError


def _recent_runs(incomplete: str) -> list[tuple[str, str]]:
    """For the shell's completion, which must start no daemon and print no error."""
    from appliance.client import Client

    with suppress(ApplianceError, OSError), Client(patience=0) as client:
        ids = (run for run in client.runs() if run.id.isalnum() and run.id.startswith(incomplete))
        return [(run.id, re.sub(r"[^\w ,.-]", "", one_line(run.task, 50))) for run in ids]
    return []


RunId = Annotated[
    str, typer.Argument(metavar="RUN", help="A run's id, or enough of its beginning.", autocompletion=_recent_runs)
]
Paths = Annotated[list[str] | None, typer.Argument(help="Only these files or folders.")]
