"""Putting a request to the model, through a full queue or a worker that dies."""

import asyncio
import time
from contextlib import aclosing

from appliance.agent.journal import Journal
from appliance.core.chat import ChatRequest, Model, Reply, TextDelta
from appliance.core.errors import BusyError, ModelError
from appliance.core.events import Consulted, Resumed, Routed

_PAUSES = (0.2, 1.0)


async def ask(model: Model, journal: Journal, request: ChatRequest, live: bool = True) -> Reply:
    request = request.model_copy(update={"background": journal.state.asked.settings.background})
    pauses = iter(_PAUSES)
    while True:
        try:
            async with aclosing(model.generate(request)) as pieces:
                async for piece in pieces:
                    if isinstance(piece, Reply):
                        for choice in piece.routed:
                            await journal.record(Routed(choice=choice, scope="request"))
                        return piece
                    if isinstance(piece, TextDelta) and live:
                        journal.stream(piece.text, piece.reasoning)
            raise ModelError("the model ended without a reply")
        except BusyError:
            await asyncio.sleep(1)
        except ModelError as error:
            # Asking has no side effect, so it is always safe to ask again.
            if (pause := next(pauses, None)) is None:
                raise
            await journal.record(Resumed(cause=str(error)))
            await asyncio.sleep(pause)


async def consult(model: Model, journal: Journal, purpose: str, request: ChatRequest, logged_from: int = 0) -> str:
    """A side call. Messages before `logged_from` are in the log already."""
    began = time.monotonic()
    reply = await ask(model, journal, request, live=False)
    text = reply.message.content.strip()
    messages, seconds = request.messages[logged_from:], time.monotonic() - began
    await journal.record(Consulted(purpose=purpose, messages=messages, reply=text, usage=reply.usage, seconds=seconds))
    return text
