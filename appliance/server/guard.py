"""What every request passes first: its Host and Origin, and its key."""

import asyncio
import socket
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from urllib.parse import urlsplit

from cachetools import TTLCache
from fastapi import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from appliance.core.config.network import is_private_name
from appliance.core.errors import ApplianceError, AuthError, BusyError, ScopeError
from appliance.core.keys import Key
from appliance.core.rights import Rights
from appliance.server.daemon import Daemon
from appliance.server.failures import error_response
from appliance.store.keys import Keys

PAIR = "/v1/pair"

_FREE_TRIES = 5
_FORGOTTEN_SECONDS = 60
LONGEST_WAIT = 2.0
MOST_WAITING = 8
_MOST_ADDRESSES = 4096


class Guard:
    """Middleware rather than a dependency, so that a route cannot be added without it."""

    def __init__(self, app: ASGIApp, daemon: Daemon, open_paths: Collection[str]) -> None:
        self._app, self._daemon, self._open = app, daemon, open_paths
        names = daemon.runs.services.config.server.names
        self._names = {name.lower().rstrip(".") for name in (*names, socket.gethostname())}
        self._brake = _Brake()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        try:
            self._check_place(request)
            secret = "" if (is_open := scope["path"] in self._open) else await self._check_key(request)
        except ApplianceError as error:
            return await error_response(request, error)(scope, receive, send)
        request.state.open, request.state.daemon = is_open, self._daemon
        request.state.caller = partial(self._verify, secret)
        return await self._app(scope, receive, send)

    def _check_place(self, request: Request) -> None:
        """A page from elsewhere, open in the owner's browser, must not reach the box under any name."""
        host, origin = request.headers.get("host", "localhost").lower(), request.headers.get("origin")
        name = _name_in(f"//{host}")
        if not name or not (name in self._names or is_private_name(name)):
            raise ScopeError(f"the Host {host[:100]!r} is not a name of this box; if it is, add it to `server.names`")
        # Behind the owner's own proxy the two differ.
        if origin is not None and origin.lower().partition("://")[2] != host and _name_in(origin) not in self._names:
            raise ScopeError(
                f"a page from {origin[:100]!r} may not call this box; if it is yours, add it to `server.names`"
            )

    async def _check_key(self, request: Request) -> str:
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        secret = (bearer if scheme.lower() == "bearer" else request.headers.get("x-api-key", "")).strip()
        address = request.client.host if request.client else ""
        try:
            if (request.method, request.scope["path"]) == ("POST", PAIR):
                # A code is short enough to guess at, so here even the right one waits its turn.
                await self._brake.wait(address)
                secret = request.state.paired = await self._daemon.writer.run(lambda db: Keys(db).redeem(secret))
            self._verify(secret)
        except AuthError:
            if secret:
                self._brake.note(address)
                await self._brake.wait(address)
            raise
        return secret

    def _verify(self, secret: str) -> tuple[Key, Rights]:
        key, config = self._daemon.keys.verify(secret), self._daemon.runs.services.config
        if key.person is not None and key.person not in config.people:
            raise AuthError(f"the key is {key.person}'s, who is no longer in this box's config.toml")
        return key, Rights.of(config, key.person)


def _name_in(url: str) -> str | None:
    with suppress(ValueError):
        return (urlsplit(url).hostname or "").rstrip(".")
    return None


class _Brake:
    """Slows an address that keeps sending bad keys. A good key from the same address is never held up."""

    def __init__(self) -> None:
        self._failures = TTLCache[str, int](_MOST_ADDRESSES, _FORGOTTEN_SECONDS)
        self._waiting = Counter[str]()

    def note(self, address: str) -> None:
        self._failures[address] = self._failures.get(address, 0) + 1

    async def wait(self, address: str) -> None:
        if (excess := self._failures.get(address, 0) - _FREE_TRIES) <= 0:
            return
        if self._waiting[address] >= MOST_WAITING:
            raise BusyError("too many bad keys have come from this address; wait a minute")
        self._waiting[address] += 1
        try:
            await asyncio.sleep(min(0.05 * excess, LONGEST_WAIT))
        finally:
            self._waiting[address] -= 1
            if not self._waiting[address]:
                del self._waiting[address]
