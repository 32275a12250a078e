"""`appliance keys`. These open the database itself, so they work with the daemon up or down."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from appliance.cli.output import JsonFlag, emit, note, say, table, when
from appliance.core.config.home import Home

if TYPE_CHECKING:
    from appliance.store.keys import Keys

app = typer.Typer(help="Add, list and revoke keys.", no_args_is_help=True)

Person = Annotated[str | None, typer.Option(help="Whose key it is, from `people add`. By default the owner's.")]


@contextmanager
def opened_keys() -> Iterator["Keys"]:
    from appliance.store.keys import Keys
    from appliance.store.migrating import open_after_backup

    with closing(open_after_backup(Home.find())) as db:
        yield Keys(db)


@app.command()
def add(
    name: str,
    scope: Annotated[
        list[str] | None, typer.Option(help="Any of chat, run, approve and admin, with commas. By default chat.")
    ] = None,
    person: Person = None,
    as_json: JsonFlag = False,
) -> None:
    """Make a key and print it. It cannot be shown again."""
    from appliance.core.rights import Rights
    from appliance.store.config import load_config

    scopes = ",".join(scope or ["chat"]).lower().replace(",", " ").split()
    if person is not None:
        Rights.of(load_config(Home.find()), person)
    with opened_keys() as keys:
        secret = keys.add(name, scopes, person)
    if as_json:
        emit({"name": name, "scopes": scopes, "person": person, "key": secret})
    else:
        say(secret)


@app.command("list")
def list_keys(as_json: JsonFlag = False) -> None:
    """Show the keys' names, their scopes and whose they are."""
    with opened_keys() as keys:
        found = keys.all()
    if as_json:
        emit([key.model_dump() for key in found])
    else:
        rows = [
            [key.name, ",".join(key.scopes), when(key.created), key.revoked and when(key.revoked), key.person]
            for key in found
        ]
        table(["NAME", "SCOPES", "CREATED", "REVOKED", "PERSON"], rows)


@app.command("remove", help="The same as `revoke`.")
@app.command()
def revoke(name: str, as_json: JsonFlag = False) -> None:
    """Stop a key from working, at once. The box's own key, `owner`, is replaced."""
    from appliance.store.keys import OWNER

    with opened_keys() as keys:
        keys.revoke(name)
        if name == OWNER:
            keys.ensure_owner(Home.find().owner_key)
    if as_json:
        emit({"name": name, "revoked": True})
    note(f"Revoked {name}.")
