"""`appliance login`, `logout`, `pair` and `mcp`: reaching the box from elsewhere."""

import os
import re
import sys
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import typer

from appliance.cli.connect import connected, own_client
from appliance.cli.keys import Person, opened_keys
from appliance.cli.output import JsonFlag, emit, note, say
from appliance.cli.people import reach_of
from appliance.core.config.home import Home
from appliance.core.errors import UsageError


def login(
    url: Annotated[str, typer.Argument(help="Such as http://box:8700.")],
    key: Annotated[str | None, typer.Option(help="A key, or a code from `pair`. By default it is asked for.")] = None,
    ca: Annotated[Path | None, typer.Option(help="Trust this certificate, for a box with its own.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Send this machine's commands to a box from now on."""
    from appliance.client.discovery import find_daemon
    from appliance.client.link import Link
    from appliance.core.config.network import check_url
    from appliance.core.io.files import save

    url = re.sub(r"/v1/?$|/$", "", url if "://" in url else f"http://{url}")
    try:
        check_url(url, "http://10.0.0.5:8700")
    except ValueError as error:
        raise UsageError(str(error)) from None
    if urlsplit(url).username or urlsplit(url).query:
        raise UsageError("give the address alone; the key is asked for")
    key = (key or os.environ.get("APPLIANCE_KEY") or _asked_for_key()).strip()
    if not key:
        raise UsageError("no key was given; `appliance pair` or `appliance keys add` on the box makes one")
    found = find_daemon(url, key, str(ca.resolve()) if ca else None)
    try:
        if not key.startswith("ak_"):
            found = found.model_copy(update={"key": Link(found, 0).call("POST", "/v1/pair").json()["key"]})
        who = Link(found, 0).call("GET", "/v1/status").json()["key"]
    except (ValueError, LookupError, TypeError):
        raise UsageError(f"what answers at {found.url} is not an appliance; check the address and port") from None
    save(Home.find().login_file, found.model_dump_json().encode())
    if as_json:
        emit({"url": found.url} | who)
    note(f"Logged in to {found.url} as {who['name']}, with the scopes {', '.join(who['scopes'])}.")


def _asked_for_key() -> str:
    if sys.stdin.isatty():
        return str(typer.prompt("Key or pairing code", hide_input=True, err=True))
    return sys.stdin.readline(1000)


def logout() -> None:
    """Forget the box. Its key works until `keys revoke` is run there."""
    Home.find().login_file.unlink(missing_ok=True)
    note("Logged out.")


def pair(
    name: Annotated[
        str | None, typer.Argument(help="The name of the device's key. By default phone, or PERSON-phone.")
    ] = None,
    scope: Annotated[str, typer.Option(help="Any of chat, run, approve and admin, with commas.")] = "chat,run,approve",
    url: Annotated[
        str | None, typer.Option(help="The box as that device reaches it. By default from `listen`.")
    ] = None,
    person: Person = None,
    as_json: JsonFlag = False,
) -> None:
    """Show a one-use code, and a QR of it, that signs a phone or a laptop in."""
    import segno

    from appliance.core.config.schema import Config
    from appliance.store.config import load_config
    from appliance.store.keys import PAIRING_SECONDS

    scopes = scope.lower().replace(",", " ").split()
    reach = reach_of(Config() if person is None else load_config(Home.find()), person, scopes)
    if url is None:
        with own_client(Home.find()) as client:
            urls = [row["url"] for row in client.status()["listening"] if row["url"]]
        url = min(urls, key=lambda url: "//127." in url or "//[::1]" in url)
        if "//127." in url:
            note("The daemon listens only on this machine. Add the VPN's interface to `server.listen`.", "yellow")
    with opened_keys() as keys:
        code = keys.offer(name or (f"{person}-phone" if person else "phone"), scopes, person)
    # A browser keeps what follows the # to itself.
    link = f"{url.rstrip('/')}/#pair={code}"
    if as_json:
        return emit({"code": code, "url": link, "seconds": PAIRING_SECONDS, "person": person, "reach": reach})
    segno.make(link).terminal(compact=True, border=2)
    say("\n".join([*reach, ""]))
    return say(f"Scan this, or open {url} and enter {code}\nIt works once, within {PAIRING_SECONDS // 60} minutes.")


def mcp() -> None:
    """Serve the box's MCP tools on standard input and output, for a desktop app."""
    from appliance.core.io.fastmcp_offline import keep_offline

    keep_offline()
    from appliance.client.mcp_bridge import bridge

    with connected() as client:
        client.status()
        bridge(client.login)
