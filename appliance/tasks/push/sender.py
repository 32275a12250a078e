"""The process that sends one message through Apprise. It is a process of its own so that it can be fenced in."""

import json
import socket
import sys
from ipaddress import ip_address
from typing import Any

from appliance.core.config.network import is_private

_PUBLIC = "its name leads to a public address, and only the private network is allowed"
_refusals: list[str] = []


def _private_only(event: str, arguments: tuple[Any, ...]) -> None:
    """Sees the very address of each connection, so that no name, redirect or plugin can lead somewhere public."""
    if event not in ("socket.connect", "socket.sendto", "socket.sendmsg") or arguments[1] is None:
        return
    line, address = arguments
    try:
        allowed = line.family in (socket.AF_INET, socket.AF_INET6) and is_private(ip_address(address[0]))
    except ValueError:
        allowed = False
    if not allowed:
        _refusals.append(_PUBLIC)
        raise PermissionError(_PUBLIC)


def send(url: str, title: str, body: str, kind: str, link: str | None) -> str | None:
    """Returns why it failed, if so."""
    import apprise

    # The default icon is a link to GitHub, which the phone would fetch.
    asset = apprise.AppriseAsset(
        app_id="appliance", app_desc="appliance", app_url="", image_url_mask="", image_url_logo="", async_mode=False
    )
    if (service := apprise.Apprise.instantiate(url, asset=asset)) is None:
        return "Apprise does not take this URL; see its manual for the form"
    if link and getattr(service, "click", "") is None:  # ntfy opens it when the message is tapped.
        service.click = link  # type: ignore[attr-defined]
    services = apprise.Apprise(asset=asset)
    services.add(service)
    level = {"failure": "failure", "approval": "warning"}.get(kind, "info")
    with services.notify(f"{body}\n\n{link}" if link else body, title, level, body_format="text") as result:
        if result:
            return None
        said = [entry.message for entry in result.logs() if entry.level in ("WARNING", "ERROR")]
    return next(iter([*_refusals, *said]), "the server did not take it")


if __name__ == "__main__":
    sys.addaudithook(_private_only)
    print(json.dumps({"error": send(**json.load(sys.stdin))}))
