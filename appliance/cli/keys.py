"""`appliance keys`. These open the database itself, so they work with the daemon up or down."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from appliance.cli.output import JsonFlag, emit, note, say, table, when

if TYPE_CHECKING:
    from appliance.store.keys import Keys

app = typer.Typer(help="Add, list and revoke keys.", no_args_is_help=True)


@contextmanager
def opened_keys() -> Iterator["Keys"]:
    from appliance.core.config.home import Home
    from appliance.store.database import open_database
    from appliance.store.keys import Keys

    with closing(open_database(Home.find().database)) as db:
        yield Keys(db)


@app.command()
def add(
    name: str,
    scope: Annotated[
        list[str] | None, typer.Option(help="Any of chat, run, approve and admin, with commas. By default chat.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Make a key and print it. It cannot be shown again."""
    scopes = ",".join(scope or ["chat"]).lower().replace(",", " ").split()
    with opened_keys() as keys:
        secret = keys.add(name, scopes)
    if as_json:
        emit({"name": name, "scopes": scopes, "key": secret})
    else:
        say(secret)


@app.command("list")
def list_keys(as_json: JsonFlag = False) -> None:
    """Show the keys' names and scopes."""
    with opened_keys() as keys:
        found = keys.all()
    if as_json:
        emit([key.model_dump() for key in found])
    else:
        rows = [[key.name, ",".join(key.scopes), when(key.created), key.revoked and when(key.revoked)] for key in found]
        table(["NAME", "SCOPES", "CREATED", "REVOKED"], rows)


@app.command()
def revoke(name: str, as_json: JsonFlag = False) -> None:
    """Stop a key from working, at once. The box's own key, `owner`, is replaced."""
    from appliance.core.config.home import Home
    from appliance.store.keys import OWNER

    with opened_keys() as keys:
        keys.revoke(name)
        if name == OWNER:
            keys.ensure_owner(Home.find().owner_key)
    if as_json:
        emit({"name": name, "revoked": True})
    note(f"Revoked {name}.")
