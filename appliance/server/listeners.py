"""The daemon's listeners. They follow their interfaces, which may come late, go and come back."""

import asyncio
import logging
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from appliance.core.config.network import Listening, as_address
from appliance.core.config.schema import ServerConfig
from appliance.core.errors import UsageError
from appliance.server.addresses import Place, bind, find_places

log = logging.getLogger(__name__)

_LOOK_SECONDS = 1
_OWN = "127.0.0.1:0"


def tls_context(config: ServerConfig, folder: Path) -> ssl.SSLContext | None:
    if config.tls_cert is None:
        if config.tls_key:
            raise UsageError("config.toml has `server.tls_key`, and no `server.tls_cert`")
        return None
    files = [folder / file.expanduser() for file in (config.tls_cert, config.tls_key or config.tls_cert)]
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(files[0], files[1], password="")
    except OSError as error:
        cause = (
            "it is not PEM, or the key has a password or is another's"
            if isinstance(error, ssl.SSLError)
            else error.strerror
        )
        raise UsageError(f"cannot use the certificate {files[0]} with the key {files[1]}: {cause}") from None
    return context


class _Server(uvicorn.Server):
    def __init__(self, api: ASGIApp, tls: ssl.SSLContext | None) -> None:
        quiet = {"log_config": None, "access_log": False, "date_header": False, "proxy_headers": False}
        super().__init__(uvicorn.Config(api, lifespan="off", ws="none", timeout_graceful_shutdown=2, **quiet))  # type: ignore[arg-type]
        self.config.load()
        self.config.ssl = tls
        self.stop = asyncio.Event()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # uvicorn would raise the signal again on leaving, before the caches are saved.

    async def main_loop(self) -> None:
        await self.stop.wait()  # Its own wakes ten times a second.


@dataclass
class _Listener:
    socket: socket.socket
    url: str
    tls: ssl.SSLContext | None
    serving: tuple[_Server, asyncio.Task[None]] | None = None


class Listeners:
    def __init__(self, entries: tuple[str, ...], tls: ssl.SSLContext | None) -> None:
        self._entries, self._tls = entries, tls
        self._open: dict[tuple[str, Place], _Listener] = {}
        self._problems: dict[str, str] = {}
        self._api: ASGIApp | None = None

    def bind(self) -> None:
        """Raises for what waiting will not cure."""
        for entry in self._entries:
            self._bind(entry, find_places(entry), self._tls)
        if self.own_url is None:
            # Commands on the box must get through while the VPN is down, and need no certificate.
            self._entries += (_OWN,) * (_OWN not in self._entries)
            self._bind(_OWN, [Place("127.0.0.1", 0, index=-1)], None)

    @property
    def own_url(self) -> str | None:
        plain = ((place, each) for (_, place), each in self._open.items() if each.tls is None)
        return next((each.url for place, each in plain if _is_loopback(place)), None)

    def report(self) -> list[Listening]:
        rows = [
            Listening(entry=entry, url=each.url, device=place.device) for (entry, place), each in self._open.items()
        ]
        idle = [entry for entry in self._entries if all(entry != row.entry for row in rows)]
        return rows + [Listening(entry=entry, problem=self._problems.get(entry)) for entry in idle]

    def serve(self, api: ASGIApp) -> None:
        self._api = api
        for listener in self._open.values():
            if listener.serving is None:
                server = _Server(api, listener.tls)
                listener.serving = server, asyncio.create_task(server.serve([listener.socket]))
        log.info("listening on %s", "; ".join(row.describe() for row in self.report()))

    async def follow(self) -> None:
        changing = [entry for entry in self._entries if not any(map(_is_loopback, self._places_of(entry)))]
        while changing:
            await asyncio.sleep(_LOOK_SECONDS)
            before = self.report(), set(self._open)
            for entry in changing:
                await self._catch_up(entry)
            if self._api and (self.report(), set(self._open)) != before:
                self.serve(self._api)

    async def close(self) -> None:
        await asyncio.gather(*map(self._close, list(self._open)))

    async def _catch_up(self, entry: str) -> None:
        self._problems.pop(entry, None)
        try:
            places = find_places(entry)
            await asyncio.gather(*(self._close((entry, old)) for old in self._places_of(entry) if old not in places))
            self._bind(entry, places, self._tls)
        except (UsageError, OSError) as error:
            self._problems[entry] = str(error)

    def _places_of(self, entry: str) -> list[Place]:
        return [place for each, place in self._open if each == entry]

    def _bind(self, entry: str, places: list[Place], tls: ssl.SSLContext | None) -> None:
        for place in places:
            if all(place != other for _, other in self._open):
                try:
                    listener = bind(entry, place)
                except LookupError:
                    continue  # The address is not ready yet.
                host, port = listener.getsockname()[:2]
                url = f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
                self._open[entry, place] = _Listener(listener, url, tls)

    async def _close(self, key: tuple[str, Place]) -> None:
        listener = self._open.pop(key)
        if listener.serving:
            listener.serving[0].stop.set()
            await listener.serving[1]
        listener.socket.close()


def _is_loopback(place: Place) -> bool:
    return (address := as_address(place.address)) is not None and address.is_loopback
