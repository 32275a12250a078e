"""`appliance mirrors`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from appliance.cli.connect import connected
from appliance.cli.output import JsonFlag, emit, note, table, when
from appliance.core.errors import NotFoundError, UsageError
from appliance.core.formats.sizes import spell_size

if TYPE_CHECKING:
    from appliance.laptop.client import LaptopClient

app = typer.Typer(help="The box's copies of this laptop's folders, which `--here` makes.", no_args_is_help=True)


@contextmanager
def _client() -> Iterator["LaptopClient"]:
    from appliance.laptop.client import LaptopClient

    with connected() as client:
        if not isinstance(client, LaptopClient):
            raise UsageError("mirrors belong to a laptop's key; type this on the laptop")
        yield client


@app.command("list")
def list_mirrors(as_json: JsonFlag = False) -> None:
    """Show the folders of which the box keeps a copy for this key."""
    with _client() as client:
        mirrors = client.mirrors()
    if as_json:
        return emit([mirror.model_dump() for mirror in mirrors])
    rows = [[mirror.folder, mirror.files, spell_size(mirror.bytes), when(mirror.used)] for mirror in mirrors]
    return table(["FOLDER", "FILES", "SIZE", "LAST USED"], rows)


@app.command()
def remove(folder: Annotated[Path, typer.Argument(help="As `mirrors list` shows it.")] = Path()) -> None:
    """Delete the box's copy of a folder. The folder itself stays as it is."""
    path = os.path.realpath(os.path.expanduser(folder))
    with _client() as client:
        if not (found := [mirror for mirror in client.mirrors() if mirror.folder in (path, str(folder))]):
            raise NotFoundError(f"the box has no copy of {path}; `appliance mirrors list` shows those that it has")
        for mirror in found:
            client.remove_mirror(mirror.name)
    note(f"Deleted the box's copy of {found[0].folder}.")
