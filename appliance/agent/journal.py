"""Writing a run's events: to the log first, then to its state and to whoever is listening."""

import asyncio
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from appliance.core.events import Delta, Event, Log
from appliance.core.state import RunState


class Listener:
    def __init__(self) -> None:
        self.woken = asyncio.Event()
        # Bounded, so that a client that stops reading loses live text and delays nobody. The log has all of it.
        self.deltas: deque[Delta] = deque(maxlen=1000)


class Audience:
    def __init__(self) -> None:
        self._listeners: dict[str, set[Listener]] = {}
        self.dismissed = False

    @contextmanager
    def listening(self, run_id: str) -> Iterator[Listener]:
        listener = Listener()
        self._listeners.setdefault(run_id, set()).add(listener)
        try:
            yield listener
        finally:
            self._listeners[run_id].remove(listener)
            if not self._listeners[run_id]:
                del self._listeners[run_id]

    def tell(self, run_id: str, delta: Delta | None = None) -> None:
        for listener in self._listeners.get(run_id, ()):
            if delta:
                listener.deltas.append(delta)
            listener.woken.set()

    def dismiss(self) -> None:
        self.dismissed = True
        for run_id in self._listeners:
            self.tell(run_id)


class Journal:
    def __init__(self, state: RunState, log: Log, audience: Audience) -> None:
        self.state = state
        self._log = log
        self._audience = audience

    def record(self, event: Event) -> None:
        event = event.model_copy(update={"seq": self.state.seq + 1, "at": time.time()})
        self.state.take(event)
        try:
            self._log.append(event, self.state.summary())
        except Exception:
            # The state must never run ahead of the log.
            if stored := self._log.events(self.state.id):
                self.state = RunState.fold(self.state.id, stored)
            raise
        self._audience.tell(self.state.id)

    def stream(self, text: str, reasoning: bool) -> None:
        self._audience.tell(self.state.id, Delta(seq=self.state.seq, text=text, reasoning=reasoning))
