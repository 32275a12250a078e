"""Which addresses count as private."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

PRIVATE_RANGES = "loopback, 10/8, 172.16/12, 192.168/16, Tailscale's 100.64/10, or IPv6 fc00::/7"

_PRIVATE = tuple(
    ip_network(block)
    for block in ("127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "::1", "fc00::/7")
)


def as_address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def is_private(address: IPv4Address | IPv6Address) -> bool:
    return any(address in block for block in _PRIVATE)


def split_listen(entry: str) -> tuple[str, int]:
    host, _, port = entry.rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise ValueError(f"{entry!r} needs a port, as in 127.0.0.1:8700")
    host = "127.0.0.1" if host == "localhost" else host.strip("[]")
    address = as_address(host)
    if address is None or not is_private(address):
        raise ValueError(f"{entry!r} is a wildcard, a name or a public address; use a private one: {PRIVATE_RANGES}")
    return host, int(port)
