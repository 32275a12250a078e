"""One MCP server. It is started when a run first needs it, and again after it has hung or died."""

import asyncio
import importlib
import re
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from appliance.core.chat import ToolSpec
from appliance.core.config.mcp_servers import PREFIX, McpServer
from appliance.core.errors import ApplianceError
from appliance.core.formats.json_schema import check_schema
from appliance.core.io.fastmcp_offline import keep_offline
from appliance.core.tool import Result, Tool, ToolContext, ToolError
from appliance.core.value import JsonObject

if TYPE_CHECKING:
    from appliance.connectors.session import Session

_MOST_DESCRIPTION = 1024
_RETRY_SECONDS = 30


class Connector:
    def __init__(self, name: str, config: McpServer, sandboxed: Callable[[], Sequence[str]]) -> None:
        """`sandboxed` gives the command that runs a stdio server in its sandbox."""
        self._name, self._config, self._command = name, config, sandboxed
        self._session: Session | None = None
        self._tools: dict[str, Tool] | None = None
        self._failure: tuple[float, str] | None = None
        self._connecting = asyncio.Lock()
        self._users = 0
        self.replaced = False
        """A run under way may still call it. The server then lasts only as long as the call."""

    async def tools(self) -> Mapping[str, Tool]:
        """Once known they stay on offer, so that a server which is down changes no prompt."""
        if self._tools is None:
            # Otherwise one that hangs would hold up every run for its whole time limit.
            if self._failure and asyncio.get_running_loop().time() < self._failure[0]:
                raise ApplianceError(self._failure[1])
            async with self._in_use():
                await self._connected()
        return self._tools or {}

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    @asynccontextmanager
    async def _in_use(self) -> AsyncIterator[None]:
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            if self.replaced and not self._users:
                await self.close()

    async def _connected(self) -> "Session":
        async with self._connecting:
            if (session := self._session) is None:
                keep_offline()
                module = await asyncio.to_thread(importlib.import_module, "appliance.connectors.session")
                session = self._session = module.Session(self._config, self._command())
                try:
                    async with asyncio.timeout(self._config.seconds):
                        listed = await session.open()
                except BaseException as error:
                    cause = self._cause(error)
                    await self.close()
                    if not isinstance(error, Exception):
                        raise
                    self._failure = asyncio.get_running_loop().time() + _RETRY_SECONDS, cause
                    raise ApplianceError(cause) from None
                self._tools = {tool.spec.name: tool for tool in filter(None, map(self._tool, listed))}
            return session

    def _cause(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        said = self._session.last_words() if self._session else ""
        cause = f"it gave no answer in {self._config.seconds:g} s" if isinstance(error, TimeoutError) else str(error)
        return f"the MCP server {self._name} failed: {cause[:300] or type(error).__name__}{said and f' ({said})'}"

    def _tool(self, listed: Any) -> Tool | None:
        schema = {"properties": {}} | listed.input_schema
        with suppress(ApplianceError):
            check_schema(schema, listed.name)
            name = f"{PREFIX}{self._name}__{re.sub(r'[^A-Za-z0-9_-]', '_', listed.name)}"[:128]
            spec = ToolSpec(name=name, description=(listed.description or "")[:_MOST_DESCRIPTION], parameters=schema)
            outward, hinted = self._config.url is not None, listed.annotations and listed.annotations.read_only_hint
            # Mounts say what a stdio server can change. Of any other there is only its word, and so it still asks.
            harmless = bool(hinted) if outward else self._config.write is None
            run = self._in_use()(partial(self._call, listed.name))
            return Tool(spec, run, harmless and bool(hinted), not harmless, outward, unstaged=not harmless)
        return None

    async def _call(self, name: str, arguments: JsonObject, _: ToolContext) -> Result:
        try:
            session = await self._connected()
        except ApplianceError as error:
            raise ToolError(str(error)) from None
        try:
            async with asyncio.timeout(self._config.seconds):
                return await session.call(name, arguments)
        except Exception as error:
            cause = self._cause(error)
            if self._session is session:
                await self.close()
            raise ToolError(f"{cause}. Whether the call had any effect is not known.") from None
