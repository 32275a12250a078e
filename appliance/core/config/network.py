"""Which addresses count as private, and where the daemon listens."""

import re
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

from appliance.core.value import Value

PRIVATE_RANGES = "loopback, 10/8, 172.16/12, 192.168/16, Tailscale's 100.64/10, or IPv6 fc00::/7"

_PRIVATE = tuple(
    ip_network(block)
    for block in ("127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "::1", "fc00::/7")
)
_INTERFACE = re.compile(r"[A-Za-z][A-Za-z0-9_=+-]{0,14}(\.[0-9]+)?")
_PRIVATE_ENDINGS = (".ts.net", ".local", ".localhost", ".localdomain", ".lan", ".home", ".internal", ".home.arpa")


class Listening(Value):
    entry: str
    url: str | None = None
    device: str | None = None
    problem: str | None = None

    def describe(self) -> str:
        if self.url is None:
            return self.problem or f"{self.entry} once it is up"
        return self.url + f", only through {self.device}" * bool(self.device)


def as_address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def is_private(address: IPv4Address | IPv6Address) -> bool:
    return any(address in block for block in _PRIVATE)


def split_listen(entry: str) -> tuple[str, int]:
    """An address or an interface's name, and the port."""
    host, _, port = entry.rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise ValueError(f"{entry!r} needs a port, as in 127.0.0.1:8700")
    host = "127.0.0.1" if host == "localhost" else host.strip("[]")
    address = as_address(host)
    if not (is_private(address) if address else _INTERFACE.fullmatch(host)):
        raise ValueError(
            f"{entry!r} is a wildcard, a name or a public address; use the VPN's interface, as in wg0:8700 or "
            f"tailscale0:8700, or a private address: {PRIVATE_RANGES}"
        )
    return host, int(port)


def check_url(url: str, example: str) -> None:
    parts = urlsplit(url)
    spaced = " " in url or not url.isprintable()
    if spaced or parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError(f"url {url!r} should look like {example}")
    if (address := as_address(parts.hostname)) and not is_private(address):
        raise ValueError(f"url {url!r} is not on the private network: {PRIVATE_RANGES}")


def is_private_name(host: str) -> bool:
    """Whether no stranger's DNS could point this name at the box."""
    address = as_address(host)
    return is_private(address) if address else "." not in host or host.endswith(_PRIVATE_ENDINGS)
