"""`/mcp`. fastmcp is loaded by the first request, so that a daemon which gets none never pays for it."""

import asyncio
import importlib

from fastapi import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from appliance.core.io.fastmcp_offline import keep_offline
from appliance.server.access import admit
from appliance.server.bodies import MOST_BODY_BYTES, read_json
from appliance.server.routing import ApiRequest


class McpMount:
    def __init__(self) -> None:
        self._life: asyncio.Task[None] | None = None
        self._app: asyncio.Future[ASGIApp] = asyncio.get_running_loop().create_future()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        admit(ApiRequest(Request(scope)).key, "POST /mcp")
        unread: list[Message] = [{"type": "http.request", "body": await read_json(Request(scope, receive))}]

        async def body_again() -> Message:
            return unread.pop() if unread else await receive()

        self._life = self._life or asyncio.create_task(self._live())
        await (await asyncio.shield(self._app))(scope, body_again, send)

    async def close(self) -> None:
        if self._life:
            self._life.cancel()
            await asyncio.wait([self._life])

    async def _live(self) -> None:
        try:
            keep_offline()
            module = await asyncio.to_thread(importlib.import_module, "appliance.server.mcp")
            # With no sessions, a client outlives a restart, and each request is judged by its own key.
            app = module.build().http_app("/mcp", stateless_http=True, max_request_body_size=MOST_BODY_BYTES)
        except Exception as error:
            self._app.set_exception(error)
            return
        async with app.lifespan(app):
            self._app.set_result(app)
            await asyncio.Event().wait()
