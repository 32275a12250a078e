"""The connectors that the config names, kept in step with it."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from appliance.connectors.connector import Connector
from appliance.core.config.schema import Config


class ConfiguredConnectors:
    def __init__(self, config: Config, sandboxed: Callable[[Path | None], Sequence[str]]) -> None:
        """`sandboxed` gives the command that runs a stdio server, from the folder that it may write."""
        self.by_name: dict[str, Connector] = {}
        """Changed in place, so it can be handed out once."""
        self._config, self._sandboxed = config, sandboxed
        self._add_missing()

    async def reconfigure(self, config: Config) -> None:
        old, self._config = self._config, config
        changed = [name for name in self.by_name if config.mcp_servers.get(name) != old.mcp_servers[name]]
        stopping = [self.by_name.pop(name) for name in changed]
        for connector in stopping:
            connector.replaced = True
        if config.permissions != old.permissions or config.sandbox != old.sandbox:
            # Each starts again at its next call, in a sandbox that has the new masks.
            stopping += self.by_name.values()
        self._add_missing()
        await asyncio.gather(*(connector.close() for connector in stopping))

    async def close(self) -> None:
        await asyncio.gather(*(connector.close() for connector in self.by_name.values()))

    def _add_missing(self) -> None:
        for name, server in self._config.mcp_servers.items():
            if name not in self.by_name:
                self.by_name[name] = Connector(name, server, partial(self._sandboxed, server.write))
