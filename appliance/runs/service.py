"""The daemon's runs: starting, stopping and resuming them, and following their events."""

import asyncio
import logging
import secrets
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from weakref import WeakValueDictionary

from appliance.agent.gate.gate import close_pending
from appliance.agent.journal import Journal, Subscribers
from appliance.agent.state import RunState
from appliance.core.chat import ToolCall
from appliance.core.errors import ApplianceError, BusyError, ConflictError, StorageError
from appliance.core.events import ApprovalAnswered, Asked, Event, Log, Resumed, StatusChanged
from appliance.core.keys import Key
from appliance.core.run import Answer, Run, RunRequest
from appliance.core.stage import Stage
from appliance.runs import attachments
from appliance.runs.assembly import Services
from appliance.runs.execute import settle, work
from appliance.runs.settings import authorise, resolve

log = logging.getLogger(__name__)

MOST_RUNNING = 256
_PAGE = 200


class Runs:
    def __init__(self, services: Services, events: Log, on_rest: Callable[[RunState], None]) -> None:
        """`on_rest` is called when a run has ended or waits, before any client learns of it."""
        self._on_rest = on_rest
        self.services = services
        self.log = events
        self.subscribers = Subscribers()
        self._working: dict[str, tuple[Journal, asyncio.Task[None]]] = {}
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @property
    def working(self) -> int:
        return len(self._working)

    def journal(self, run_id: str) -> Journal:
        if run_id in self._working:
            return self._working[run_id][0]
        return Journal(RunState.fold(run_id, self.log.events(run_id)), self.log, self.subscribers)

    @asynccontextmanager
    async def at_rest(self, run_id: str) -> AsyncIterator[Journal]:
        """The run to oneself, while it is not working."""
        async with self._locks.setdefault(run_id, asyncio.Lock()):
            if run_id in self._working:
                journal, task = self._working[run_id]
                if journal.state.status == "running":
                    raise ConflictError(f"run {run_id} is still running; wait for it, or cancel it")
                await asyncio.wait([task])
            yield self.journal(run_id)

    async def stage(self, journal: Journal) -> Stage:
        if lineage := journal.state.asked.settings.lineage:
            journal = self.journal(lineage[0])
        return await self.services.stage(journal.state.id, journal.state.asked.settings)

    async def start(self, request: RunRequest, key: Key, call: ToolCall | None = None) -> Run:
        """With `call`, the run is that call and nothing else."""
        run_id = secrets.token_hex(6)
        asked = self._asked(request, key, run_id, None, call)
        await self.services.stage(run_id, asked.settings)
        journal = Journal(RunState(run_id, asked.model_copy(update={"at": time.time()})), self.log, self.subscribers)
        return self._set_going(journal, asked)

    async def go_on(self, run_id: str, request: RunRequest, key: Key) -> Run:
        """Ask for more, on the same conversation and the same stage."""
        async with self.at_rest(run_id) as journal:
            asked = self._asked(request, key, run_id, journal.state)
            close_pending(journal, (await self.services.stage(run_id, asked.settings)).snapshot)
            return self._set_going(journal, asked)

    async def answer(self, run_id: str, answer: Answer, allowed: bool, key: Key) -> Run:
        async with self.at_rest(run_id) as journal:
            question = journal.state.question
            if question is None:
                advice = "; to settle its changes use `runs apply` or `runs discard`" * bool(journal.state.staged)
                raise ConflictError(f"run {run_id} has no call that waits for approval{advice}")
            if answer.question not in (None, question.id):
                raise ConflictError(f"run {run_id} now asks about another call; look at it again")
            decision = ApprovalAnswered(allowed=allowed, for_run=answer.for_run, reason=answer.reason, key=key.name)
            return self._set_going(journal, decision)

    async def resume(self, run_id: str, key: Key) -> Run:
        if (state := self.journal(run_id).state).status == "running" and run_id in self._working:
            return state.view()
        async with self.at_rest(run_id) as journal:
            state = journal.state
            if state.answer is not None and state.status in ("done", "waiting"):
                return state.view()
            if state.question:
                raise ConflictError(f"run {run_id} waits for an answer; use `runs approve` or `runs deny`")
            if state.discarded:
                raise ConflictError(f"run {run_id} was discarded; use `run --continue` to ask it for more")
            authorise(key, state.asked.settings, self.services.config)
            return self._set_going(journal, Resumed(cause=f"resumed by {key.name}", fresh_limits=True))

    async def cancel(self, run_id: str, reason: str | None = None) -> Run:
        async with self._locks.setdefault(run_id, asyncio.Lock()):
            if run_id in self._working:
                task = self._working[run_id][1]
                task.cancel()
                await asyncio.wait([task])
            journal = self.journal(run_id)
            if journal.state.status in ("running", "waiting"):
                with suppress(ApplianceError):  # A workspace that has gone must not keep a run from being stopped.
                    await settle(journal, await self.stage(journal), "staged")
                journal.record(StatusChanged(status="cancelled", reason=reason or "cancelled by the owner"))
            return journal.state.view()

    async def rested(self, run_id: str) -> Run:
        """Once it has ended or waits. A caller that gives up does not stop it."""
        if run_id in self._working:
            await asyncio.wait([self._working[run_id][1]])
        return self.journal(run_id).state.view()

    async def follow(
        self, run_id: str, after: int, live: bool, idle_seconds: float
    ) -> AsyncGenerator[Event | None, None]:
        """Events until the run ends or waits, with None whenever nothing has happened for a while."""
        with self.subscribers.subscribed(run_id) as subscriber:
            while not self.subscribers.dismissed:
                subscriber.woken.clear()
                resting = run_id not in self._working
                events = self.log.events(run_id, after, _PAGE)
                for event in events:
                    # Text that streamed before this event belongs before it; text already in a reply is stale.
                    while subscriber.deltas and subscriber.deltas[0].seq < event.seq:
                        if (delta := subscriber.deltas.popleft()).seq == after:
                            yield delta
                    after = event.seq
                    yield event
                if len(events) == _PAGE:
                    continue
                while subscriber.deltas and subscriber.deltas[0].seq <= after:
                    yield subscriber.deltas.popleft()
                if resting or not live:
                    return
                try:
                    await asyncio.wait_for(subscriber.woken.wait(), idle_seconds)
                except TimeoutError:
                    yield None

    def resume_interrupted(self) -> None:
        for summary in self.log.runs("running"):
            if summary.id not in self._working:
                with suppress(StorageError, ConflictError):
                    self._set_going(self.journal(summary.id), Resumed(cause="the daemon was interrupted"))

    async def close(self) -> None:
        """Stop working. Each run is left as after a crash, and resumes at the next start."""
        self.subscribers.dismiss()
        tasks = [task for _, task in self._working.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _asked(
        self, request: RunRequest, key: Key, run_id: str, earlier: RunState | None, call: ToolCall | None = None
    ) -> Asked:
        config, home = self.services.config, self.services.home
        settings = resolve(request, key, config, home, run_id, earlier.asked.settings if earlier else None)
        self.services.verify(settings)
        if self.working >= MOST_RUNNING:
            raise BusyError(f"{MOST_RUNNING} runs are working already; try again when one has ended")
        settings = attachments.claim(home, key, request, run_id, settings.model_copy(update={"call": call}))
        return Asked(task=request.task, settings=settings, key=key.name, keep=request.keep)

    def _set_going(self, journal: Journal, event: Event) -> Run:
        run_id, schedule = journal.state.id, journal.state.asked.settings.schedule
        for other, _ in self._working.values() if schedule else ():
            if other.state.status == "running" and other.state.summary().scheduled == journal.state.summary().scheduled:
                raise ConflictError(f"run {other.state.id} of the same task is working; wait for it")
        journal.record(event)

        def ended(task: asyncio.Task[None]) -> None:
            del self._working[run_id]
            self.subscribers.tell(run_id)
            if not task.cancelled() and (error := task.exception()):
                log.error("run %s stopped without a record, and will be resumed: %s", run_id, error)
            elif not task.cancelled():
                self._on_rest(journal.state)

        task = asyncio.create_task(work(self.services, journal))
        task.add_done_callback(ended)
        self._working[run_id] = (journal, task)
        return journal.state.view()
