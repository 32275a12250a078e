"""Server-sent events, and work that stops when its client goes away."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Mapping
from contextlib import aclosing, suppress
from typing import TypeVar

from fastapi import Request
from fastapi.responses import StreamingResponse
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from appliance.core.async_tasks import cancel_all

T = TypeVar("T")


async def _disconnection(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


async def while_connected(request: Request, work: Awaitable[T]) -> T:
    task, gone = asyncio.ensure_future(work), asyncio.create_task(_disconnection(request.receive))
    try:
        await asyncio.wait([task, gone], return_when=asyncio.FIRST_COMPLETED)
        if not task.done():
            raise ClientDisconnect
        return task.result()
    finally:
        await cancel_all([task, gone])


class EventStream(StreamingResponse):
    """Closes its source as soon as the client leaves, even while there is nothing to send."""

    def __init__(
        self,
        source: AsyncGenerator[str, None],
        heartbeat: float | None = None,
        media_type: str = "text/event-stream",
        headers: Mapping[str, str] | None = None,
    ) -> None:
        """With `heartbeat`, a comment is sent that often, so that a client does not give up on a slow prompt."""
        headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no", **(headers or {})}
        super().__init__(source, media_type=media_type, headers=headers)
        self._source, self._heartbeat = source, heartbeat

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        beating = asyncio.create_task(self._beat(send))
        async with aclosing(self._source):
            try:
                with suppress(ClientDisconnect):
                    await while_connected(Request(scope, receive), self.stream_response(send))
            finally:
                beating.cancel()

    async def _beat(self, send: Send) -> None:
        with suppress(RuntimeError):  # The response has just ended.
            while self._heartbeat:
                await asyncio.sleep(self._heartbeat)
                await send({"type": "http.response.body", "body": b": waiting\n\n", "more_body": True})
