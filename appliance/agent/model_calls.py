"""Putting a request to the model, through a full queue, a server that restarts or a worker that dies."""

import asyncio
import math
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

from appliance.agent.journal import Journal
from appliance.agent.prompts.phrases import phrase
from appliance.core.chat import ChatRequest, Message, Model, Piece, Reply, TextDelta, Usage
from appliance.core.config.routes import Choice
from appliance.core.errors import ApplianceError, BusyError, ModelError
from appliance.core.events import Consulted, Noted, Resumed, Routed
from appliance.core.model_errors import (
    ModelSwitchedError,
    ServerBusyError,
    ServerUnavailableError,
    ServerUnreachableError,
)
from appliance.core.repetition import repeats_itself

_QUICK_PAUSES = (0.2, 1.0)
_FIRST_WAIT = 0.5
_LONGEST_WAIT = 30.0
_QUEUE_WAIT = 1.0
_CHECKED_EVERY = 200
_CHARACTERS_PER_TOKEN = 4
_UNREACHABLE_SECONDS = 30.0
"""How long a person is kept waiting for a server that takes no connection, since its address may simply be wrong."""


class Backoff:
    """How long to pause after each failure of one request."""

    def __init__(self, seconds_left: float, background: bool, has_successor: bool) -> None:
        self._seconds_left = seconds_left
        self._background = background
        self._has_successor = has_successor
        self._quick_pauses = iter(_QUICK_PAUSES)
        self._next_wait = _FIRST_WAIT

    def waits_out(self, error: ApplianceError) -> bool:
        """Whether the failure is of a kind that passes, with no other model standing by to take over the run."""
        passing = isinstance(error, ServerBusyError | ServerUnavailableError | ServerUnreachableError)
        return passing and not self._has_successor

    def pause(self, error: ApplianceError, elapsed: float) -> float | None:
        """None if it is time to give up. `elapsed` counts from the first try."""
        if not self.waits_out(error):
            own_queue_is_full = isinstance(error, BusyError) and not isinstance(error, ServerBusyError)
            return _QUEUE_WAIT if own_queue_is_full else next(self._quick_pauses, None)
        wait, self._next_wait = self._next_wait, min(2 * self._next_wait, _LONGEST_WAIT)
        if isinstance(error, ServerBusyError | ServerUnavailableError) and error.retry_after is not None:
            wait = max(error.retry_after, _FIRST_WAIT)
        patience = self._seconds_left
        if isinstance(error, ServerUnreachableError) and not self._background:
            patience = min(patience, _UNREACHABLE_SECONDS)
        return wait if elapsed + wait < patience else None


async def ask(model: Model, journal: Journal, request: ChatRequest, live: bool = True) -> Reply:
    """Asking has no side effect, so it is always safe to ask again."""
    settings, route = journal.state.asked.settings, journal.state.route
    background = settings.background or request.background
    request = request.model_copy(update={"background": background, "person": settings.person})
    backoff = Backoff(
        _seconds_left(journal),
        journal.lineage[-1].state.asked.settings.background,
        has_successor=bool(route and route.then),
    )
    began, told_of_waiting = time.monotonic(), False
    while True:
        try:
            return await _read_reply(model.generate(request), journal, live)
        except ModelSwitchedError as switch:
            await journal.record(Routed(choice=_taken_over(route, switch.choice), scope="run"))
            raise
        except (BusyError, ModelError) as error:
            if (pause := backoff.pause(error, time.monotonic() - began)) is None:
                raise
            if backoff.waits_out(error):
                if not told_of_waiting:
                    await journal.record(Noted(text=f"waiting to try again: {error}"))
                told_of_waiting = True
            elif isinstance(error, ModelError):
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


async def _read_reply(pieces: AsyncGenerator[Piece, None], journal: Journal, live: bool) -> Reply:
    """A reply that goes round in a circle is cut, as a malformed one. Its text is dropped, or it would be copied."""
    written, checked = "", 0
    async with aclosing(pieces):
        async for piece in pieces:
            if isinstance(piece, Reply):
                for choice in piece.routed:
                    await journal.record(Routed(choice=choice, scope="request"))
                return piece
            if not isinstance(piece, TextDelta):
                continue
            if live:
                journal.stream(piece.text, piece.reasoning)
            written += piece.text
            if len(written) < checked + _CHECKED_EVERY:
                continue
            checked = len(written)
            if repeats_itself(written):
                usage = Usage(completion_tokens=checked // _CHARACTERS_PER_TOKEN)
                return Reply(
                    message=Message(role="assistant"), finish="stop", usage=usage, malformed=phrase("repeating")
                )
    raise ModelError("the model ended without a reply")


def _seconds_left(journal: Journal) -> float:
    least = math.inf
    for each in journal.lineage:
        spent = each.state.spent.seconds + time.time() - each.state.updated
        least = min(least, each.state.asked.settings.limits.max_seconds - spent)
    return least


def _taken_over(route: Choice | None, fallback: Choice) -> Choice:
    """The run's choice with the fallback in its place, and with the rest of an escalation still to come."""
    if route is None:
        return fallback
    then = tuple(name for name in route.then if name != fallback.model)
    return route.model_copy(update={"model": fallback.model, "reason": fallback.reason, "then": then})
