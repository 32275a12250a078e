"""Writing a run's events: to the log first, then to its state and to whoever is listening."""

import asyncio
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from appliance.agent.state import RunState
from appliance.core.async_tasks import uninterrupted
from appliance.core.events import (
    Asked,
    Charged,
    Consulted,
    Delta,
    Event,
    FilesSettled,
    Log,
    Replied,
    Resumed,
    Rewound,
    StatusChanged,
    ToolFinished,
    each_event,
)
from appliance.core.run import Run, RunFailure


@dataclass
class Draft:
    """What the model has written since the run's last event."""

    text: str = ""
    reasoning: str = ""


class Subscriber:
    def __init__(self) -> None:
        self.woken = asyncio.Event()
        # Bounded, so that a client that stops reading loses live text and delays nobody. The log has all of it.
        self.deltas: deque[Delta] = deque(maxlen=1000)
        self.changed: set[str] = set()
        """For a subscriber to every run, those that have a new event. It clears this itself."""


class Subscribers:
    def __init__(self) -> None:
        self._subscribers: dict[str | None, set[Subscriber]] = {}
        self.dismissed = False

    @contextmanager
    def subscribed(self, run_id: str | None, subscriber: Subscriber | None = None) -> Iterator[Subscriber]:
        """None stands for every run, without the text as it is written."""
        subscriber = subscriber or Subscriber()
        self._subscribers.setdefault(run_id, set()).add(subscriber)
        try:
            yield subscriber
        finally:
            self._subscribers[run_id].remove(subscriber)
            if not self._subscribers[run_id]:
                del self._subscribers[run_id]

    def follows(self, run_id: str) -> bool:
        return run_id in self._subscribers

    def tell(self, run_id: str, delta: Delta | None = None) -> None:
        for subscriber in self._subscribers.get(run_id, ()):
            if delta:
                subscriber.deltas.append(delta)
            subscriber.woken.set()
        if delta is None:
            for subscriber in self._subscribers.get(None, ()):
                subscriber.changed.add(run_id)
                subscriber.woken.set()

    def dismiss(self) -> None:
        self.dismissed = True
        for subscribers in self._subscribers.values():
            for subscriber in subscribers:
                subscriber.woken.set()


class Journal:
    def __init__(self, state: RunState, log: Log, subscribers: Subscribers, above: "Journal | None" = None) -> None:
        self.state = state
        self._log = log
        self._subscribers = subscribers
        self._above = above
        self._writing = asyncio.Lock()
        self.draft = Draft()
        self.reuses_replies = False
        """A request that the model has answered before is not put to it again."""
        self.steps_in_hand = 0
        """Replies that runs below are waiting for. They count already, so that those side by side cannot overspend."""

    @property
    def lineage(self) -> list["Journal"]:
        """This run, and those above it."""
        return [self, *(self._above.lineage if self._above else ())]

    def begin(self, state: RunState) -> "Journal":
        return Journal(state, self._log, self._subscribers, self)

    def below(self, run_id: str) -> "Journal | None":
        exists = self._log.events(run_id, limit=1)
        return self.begin(RunState.fold(run_id, each_event(self._log, run_id))) if exists else None

    @contextmanager
    def stepping(self) -> Iterator[None]:
        for journal in self.lineage:
            journal.steps_in_hand += 1
        try:
            yield
        finally:
            for journal in self.lineage:
                journal.steps_in_hand -= 1

    async def record(self, event: Event) -> None:
        """Returns once the event is on the disk."""
        await uninterrupted(self._record(event))

    async def record_failure(self, failure: RunFailure) -> None:
        await self.record(StatusChanged(status="failed", reason=failure.message, code=failure.code))

    async def view(self) -> Run:
        """The run without any event that is still on its way to the disk."""
        async with self._writing:
            return self.state.view()

    async def _record(self, event: Event) -> None:
        if isinstance(event, StatusChanged | Asked | Rewound):
            await self._stop_those_below()
        async with self._writing:
            event = event.model_copy(update={"seq": self.state.seq + 1, "at": time.time()})
            if isinstance(event, StatusChanged | Resumed) and self.draft.text:
                event = event.model_copy(update={"unfinished": self.draft.text})
            self.state.take(event)
            try:
                resting = None if self.state.status == "running" else self.state.view()
                await self._log.append(event, self.state.summary(), resting)
            except Exception:
                # The state must not stay ahead of the log.
                if stored := self._log.events(self.state.id):
                    self.state = RunState.fold(self.state.id, stored)
                raise
            if not isinstance(event, FilesSettled):  # That comes between a broken reply and the run's failure.
                self.draft = Draft()
        self._subscribers.tell(self.state.id)
        if self._above and (charge := _charge(self.state.id, event)):
            await self._above.record(charge)

    def stream(self, text: str, reasoning: bool) -> None:
        if reasoning:
            self.draft.reasoning += text
        else:
            self.draft.text += text
        self._subscribers.tell(self.state.id, Delta(seq=self.state.seq, text=text, reasoning=reasoning))

    async def _stop_those_below(self) -> None:
        for run_id in self._log.unfinished_under(self.state.id):
            if below := self.below(run_id):
                await below.record(StatusChanged(status="cancelled", reason="the run above stopped", code="cancelled"))


def _charge(run_id: str, event: Event) -> Charged | None:
    match event:
        case Replied():
            return Charged(run=run_id, steps=1, usage=event.usage)
        case Consulted():
            return Charged(run=run_id, usage=event.usage)
        case ToolFinished(outcome="denied", aside=False):
            return Charged(run=run_id, denials=1)
        case ToolFinished(acted=str(acted)):
            return Charged(run=run_id, acted=acted)
    return event if isinstance(event, Charged) else None
