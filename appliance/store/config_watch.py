"""Noticing an edit to config.toml or mcp.json, and giving it to the daemon if it is sound."""

import asyncio
import logging
from collections.abc import Callable

from starlette.types import ASGIApp, Receive, Scope, Send

from appliance.core.async_tasks import uninterrupted
from appliance.core.config.home import Home
from appliance.core.config.live import LiveConfig
from appliance.core.config.schema import Config
from appliance.core.errors import ApplianceError, UsageError
from appliance.store.config import load_config

log = logging.getLogger(__name__)

_LOOK_SECONDS = 1.0
_SETTLE_SECONDS = 0.1
"""An editor may save in several writes, and half of a file can be valid."""
_MOST_SETTLING = 20

Version = list[tuple[int, int, int] | None]


class ConfigWatch:
    def __init__(self, home: Home) -> None:
        """Reads the files for the first time, and raises if they are wrong."""
        self._home = home
        self._seen = self._version()
        self._refused = False
        self._checks: list[Callable[[Config], None]] = []
        self._reading = asyncio.Lock()
        self.live = LiveConfig(load_config(home))

    def require(self, check: Callable[[Config], None]) -> None:
        """An edit is refused whole if this raises an `ApplianceError`. It is called in a thread."""
        self._checks.append(check)

    async def keep_watching(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            # What was refused for a missing model file becomes right when that file comes.
            await self.refresh(again=self._refused)

    def before(self, api: ASGIApp) -> ASGIApp:
        """The API, made to look first, so that a request which follows an edit always meets the new settings."""

        async def refreshed(scope: Scope, receive: Receive, send: Send) -> None:
            if self._version() != self._seen:
                await uninterrupted(self.refresh())
            await api(scope, receive, send)

        return refreshed

    async def refresh(self, again: bool = False) -> None:
        async with self._reading:
            edited = self._version() != self._seen
            if not edited and not again:
                return
            version = await self._settled_version()
            try:
                config = await asyncio.to_thread(self._read)
            except ApplianceError as error:
                self._refused = True
                self.live.problem = f"the last edit was refused, and the settings before it still hold: {error}"
                if edited:
                    log.warning("%s", self.live.problem)
            else:
                self._refused = False
                await self.live.adopt(config)
                waiting = ", ".join(self.live.needs_restart)
                log.info("config.toml was read again%s", f"; these need a restart: {waiting}" if waiting else "")
            self._seen = version

    def _read(self) -> Config:
        config = load_config(self._home)
        # A full disk leaves an empty file, which is valid, and would drop every rule.
        if self._home.config_file.stat().st_size == 0:
            raise UsageError(f"{self._home.config_file} is empty")
        for check in self._checks:
            check(config)
        return config

    async def _settled_version(self) -> Version:
        version = self._version()
        for _ in range(_MOST_SETTLING):
            await asyncio.sleep(_SETTLE_SECONDS)
            before, version = version, self._version()
            if version == before:
                break
        return version

    def _version(self) -> Version:
        version: Version = []
        for file in (self._home.config_file, self._home.mcp_file):
            try:
                stat = file.stat()
                version.append((stat.st_ino, stat.st_size, stat.st_ctime_ns))
            except OSError:
                version.append(None)
        return version
