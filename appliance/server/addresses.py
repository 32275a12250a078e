"""Where a `listen` entry leads on this machine now, and a socket there."""

import errno
import os
import socket
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address

import psutil

from appliance.core.config.network import PRIVATE_RANGES, as_address, is_private, split_listen
from appliance.core.errors import UsageError


@dataclass(frozen=True)
class Place:
    address: str
    port: int
    device: str | None = None
    """If set, only what arrives through this interface is taken."""
    index: int = 0
    """An interface that is remade keeps its name, and gets a new one of these."""


def find_places(entry: str) -> list[Place]:
    """Empty while the interface or address is not there. Raises if it is there, and public."""
    host, port = split_listen(entry)
    wanted = as_address(host)
    if wanted and wanted.is_loopback:
        return [Place(host, port)]
    places, public = [], []
    for device, entries in psutil.net_if_addrs().items():
        internet = (each for each in entries if each.family in (socket.AF_INET, socket.AF_INET6))
        for address in (ip_address(each.address.partition("%")[0]) for each in internet):
            if address != wanted and device != host:
                continue
            if not is_private(address):
                public += [address] * (not address.is_link_local)
            elif wanted and not _is_tunnel(device):
                places.append(Place(host, port))
            else:
                with suppress(OSError):  # It has just gone.
                    places.append(Place(str(address), port, device, socket.if_nametoindex(device)))
    if public and not places:
        raise UsageError(
            f"cannot listen on {entry}: its address {public[0]} is public; use a VPN, with {PRIVATE_RANGES}"
        )
    return places


def _is_tunnel(device: str) -> bool:
    status = psutil.net_if_stats().get(device)
    return status is not None and "pointopoint" in status.flags


def bind(entry: str, place: Place) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in place.address else socket.AF_INET)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        # Accepted connections inherit these. Without the first, each small reply waits 40 ms for an acknowledgement.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # A laptop that is closed says no goodbye.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 120)
        if place.device:
            # The address alone is not enough: the kernel would also take it from the plain LAN.
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, place.device.encode())
        listener.bind((place.address, place.port))
        listener.listen(1024)
    except OSError as error:
        listener.close()
        if error.errno in (errno.EADDRNOTAVAIL, errno.ENODEV) and place.device:
            raise LookupError from None
        cause = (
            "the port is already in use" if error.errno == errno.EADDRINUSE else os.strerror(error.errno or 0).lower()
        )
        raise UsageError(f"cannot listen on {entry}: {cause}; change `server.listen` in config.toml") from None
    return listener
