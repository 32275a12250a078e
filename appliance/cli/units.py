"""What `appliance service` and `appliance tasks` share: their options, and steps on systemd's units."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from appliance.cli.output import note
from appliance.core.errors import ApplianceError

if TYPE_CHECKING:
    from appliance.tasks.units import Target

User = Annotated[
    str | None,
    typer.Option("--system", "--user", metavar="USER", help="System units that run as this user. Needs root."),
]
Folder = Annotated[Path | None, typer.Option("--dir", help="Only write the units, into this folder.")]


def outlast_logout() -> None:
    from appliance.tasks import systemd

    try:
        systemd.linger()
    except ApplianceError as error:
        note(f"The units will stop when you log out, since {error}. Run `sudo loginctl enable-linger $USER`.", "yellow")


def drop_units(target: "Target", files: Sequence[Path], tell: bool) -> None:
    from appliance.tasks import systemd

    if tell:
        systemd.remove_units(target, files)
    for file in files:
        file.unlink(missing_ok=True)
        note(f"Removed {file}.")
