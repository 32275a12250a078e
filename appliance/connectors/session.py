"""A connection to one MCP server, through fastmcp."""

import asyncio
import json
import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import httpx2
from fastmcp import Client
from fastmcp.client.transports import StdioTransport, StreamableHttpTransport
from mcp import MCPError
from mcp_types import INVALID_PARAMS, Tool

from appliance.core.config.mcp_servers import McpServer
from appliance.core.io.private_http import PrivateTransport
from appliance.core.tool import Result
from appliance.core.value import JsonObject

_CLOSE_SECONDS = 10
_PASSED_ON = ("APPLIANCE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "PYTHONPATH", "TZ")


def _private_client(url: str, headers: dict[str, str] | None = None, **_: Any) -> httpx2.AsyncClient:
    timeout = httpx2.Timeout(None, connect=5)
    return httpx2.AsyncClient(headers=headers, trust_env=False, transport=PrivateTransport(url), timeout=timeout)


class Session:
    def __init__(self, config: McpServer, sandboxed: Sequence[str]) -> None:
        self._errors = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        self._client = Client(
            StreamableHttpTransport(
                config.url, config.headers, httpx_client_factory=partial(_private_client, config.url)
            )
            if config.url
            else StdioTransport(
                sandboxed[0],
                list(sandboxed[1:]),
                environment | {"APPLIANCE_MCP_SERVER": config.model_dump_json()},
                cwd="/",
                keep_alive=False,
                log_file=self._errors,
            )
        )

    async def open(self) -> list[Tool]:
        await self._client.__aenter__()  # type: ignore[no-untyped-call]
        return await self._client.list_tools()

    async def call(self, name: str, arguments: JsonObject) -> Result:
        try:
            result = await self._client.call_tool_mcp(name, arguments)
        except MCPError as error:
            if error.code != INVALID_PARAMS:
                raise
            return Result(f"Error: {error}", ok=False)
        text = "\n".join(map(_text_of, result.content))
        if not text and result.structured_content is not None:
            text = json.dumps(result.structured_content, ensure_ascii=False)
        if result.is_error:
            return Result(f"Error: {text or 'the server gave no reason'}", ok=False)
        return Result.of_output(text)

    def last_words(self) -> str:
        self._errors.seek(0)
        return "".join(self._errors.read().strip().splitlines()[-1:])[:300]

    async def close(self) -> None:
        with suppress(Exception):
            await asyncio.wait_for(self._client.close(), _CLOSE_SECONDS)  # type: ignore[no-untyped-call]
        self._errors.close()


def _text_of(block: Any) -> str:
    text = getattr(getattr(block, "resource", block), "text", None)
    return f"[{block.type} {getattr(block, 'uri', 'left out')}]" if text is None else str(text)
