"""The daemon's runs: starting, stopping and resuming them, and following their events."""

import asyncio
import logging
import secrets
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from weakref import WeakValueDictionary

from cachetools import TTLCache

from appliance.agent.gate.gate import close_pending
from appliance.agent.journal import Draft, Journal, Subscribers
from appliance.agent.state import RunState
from appliance.core.async_tasks import cancel_all, uninterrupted
from appliance.core.chat import ToolCall
from appliance.core.errors import ApplianceError, BusyError, ConflictError, UsageError
from appliance.core.events import ApprovalAnswered, Asked, Event, Log, Receipt, Resumed, StatusChanged, each_event
from appliance.core.keys import Key
from appliance.core.run import Answer, Run, RunRequest, Settings
from appliance.core.stage import Change, Stage
from appliance.runs import attachments
from appliance.runs.assembly import Services
from appliance.runs.execute import work
from appliance.runs.messages import drop_later_files, make_way, take_back_files
from appliance.runs.receipts import is_repeat, run_id_of
from appliance.runs.settings import authorise, resolve
from appliance.runs.settling import settle

log = logging.getLogger(__name__)

MOST_RUNNING = 256
_PAGE = 200
_MOST_RECENT, _RECENT_SECONDS = 8, 3600
_RESUME_SECONDS = 10


class Runs:
    def __init__(self, services: Services, events: Log, on_rest: Callable[[RunState], None]) -> None:
        """`on_rest` is called when a run has ended or waits, before any client learns of it."""
        self._on_rest = on_rest
        self.after_apply: list[Callable[[Sequence[Change]], Awaitable[None]]] = []
        """Each is told what a person has just applied."""
        self.services = services
        self.log = events
        self.subscribers = Subscribers()
        self._working: dict[str, tuple[Journal, asyncio.Task[None]]] = {}
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._recent = TTLCache[str, Journal](_MOST_RECENT, _RECENT_SECONDS)
        self._unresumed: dict[str, str] = {}
        """Why each interrupted run could not be resumed, so that the log says it once."""

    @property
    def working(self) -> int:
        return len(self._working)

    def journal(self, run_id: str) -> Journal:
        if run_id in self._working:
            return self._working[run_id][0]
        return Journal(RunState.fold(run_id, each_event(self.log, run_id)), self.log, self.subscribers)

    def draft(self, run_id: str) -> Draft:
        return self._working[run_id][0].draft if run_id in self._working else Draft()

    @asynccontextmanager
    async def at_rest(self, run_id: str) -> AsyncIterator[Journal]:
        """The run to oneself, while it is not working."""
        async with self._locks.setdefault(run_id, asyncio.Lock()):
            if run_id in self._working:
                journal, task = self._working[run_id]
                if journal.state.status == "running":
                    raise ConflictError(f"run {run_id} is still running; wait for it, or cancel it")
                await asyncio.wait([task])
            # To fold a long conversation anew for each of its turns would make each slower than the last.
            if kept := self._recent.get(run_id):
                for event in self.log.events(run_id, kept.state.seq):
                    kept.state.take(event)
            journal = Journal(kept.state, self.log, self.subscribers) if kept else self.journal(run_id)
            self._recent[run_id] = journal
            yield journal

    async def view(self, run_id: str) -> Run:
        if run_id in self._working:
            return await self._working[run_id][0].view()
        # The stored view of a run with very many changes takes long to parse.
        kept = self._recent.get(run_id)
        if kept and kept.state.updated == self.log.find(run_id, lambda run: run.id == run_id).updated:
            return kept.state.view()
        return self.log.resting(run_id) or self.journal(run_id).state.view()

    async def stage(self, run_id: str) -> Stage:
        """A run under another works on the stage of the run at the top."""
        settings = self.log.last_asked(run_id).settings
        if settings.lineage:
            return await self.stage(settings.lineage[0])
        return await self.services.stage(run_id, settings)

    async def start(
        self, request: RunRequest, key: Key, call: ToolCall | None = None, receipt: Receipt | None = None
    ) -> Run:
        """With `call`, the run is that call and nothing else."""
        if request.replaces is not None:
            raise UsageError("`replaces` names a message of the run in `continue`, and there is no `continue`")
        run_id = run_id_of(receipt) if receipt else secrets.token_hex(6)
        async with self._one_request_at_a_time(run_id):
            if is_repeat(self.log, run_id, receipt):
                return await self.view(run_id)
            asked = self._asked(request, key, run_id, self._settings(request, key, run_id, None, call), receipt)
            await self.services.stage(run_id, asked.settings)
            self._recent.pop(run_id, None)  # A deleted run's id comes again with the same `Idempotency-Key`.
            state = RunState(run_id, asked.model_copy(update={"at": time.time()}))
            return await self._set_going(Journal(state, self.log, self.subscribers), asked)

    async def go_on(self, run_id: str, request: RunRequest, key: Key, receipt: Receipt | None = None) -> Run:
        """Ask for more, on the same conversation and the same stage."""
        async with self._one_request_at_a_time(run_id):
            if is_repeat(self.log, run_id, receipt):
                return await self.view(run_id)
            async with self.at_rest(run_id) as journal:
                home, again = self.services.home, tuple[str, ...]()
                # Whatever would refuse the new message must do so before the old one's work is taken back.
                settings = self._settings(request, key, run_id, journal.state)
                if request.replaces is not None:
                    await take_back_files(journal, await self.stage(run_id), request.replaces)
                    drop_later_files(home, self.log, journal.state, request.replaces)
                if request.upload:
                    sent = attachments.folder_of(home, key, request.upload)
                    again = await make_way(home, sent, journal, await self.stage(run_id))
                asked = self._asked(request, key, run_id, settings, receipt).model_copy(update={"sent_again": again})
                await close_pending(journal, (await self.services.stage(run_id, asked.settings)).snapshot)
                return await self._set_going(journal, asked)

    def _one_request_at_a_time(self, run_id: str) -> asyncio.Lock:
        """A repeat may arrive while the first request is still being recorded."""
        return self._locks.setdefault(f"asking {run_id}", asyncio.Lock())

    async def answer(self, run_id: str, answer: Answer, allowed: bool, key: Key) -> Run:
        async with self.at_rest(run_id) as journal:
            question = journal.state.question
            if question is None:
                advice = "; to settle its changes use `runs apply` or `runs discard`" if journal.state.staged else ""
                raise ConflictError(f"run {run_id} has no call that waits for approval{advice}")
            if answer.question not in (None, question.id):
                raise ConflictError(f"run {run_id} now asks about another call; look at it again")
            decision = ApprovalAnswered(allowed=allowed, for_run=answer.for_run, reason=answer.reason, key=key.name)
            return await self._set_going(journal, decision)

    async def resume(self, run_id: str, key: Key) -> Run:
        if run_id in self._working and (run := await self.view(run_id)).status == "running":
            return run
        async with self.at_rest(run_id) as journal:
            state = journal.state
            if state.answer is not None and state.status in ("done", "waiting"):
                return state.view()
            if state.question:
                raise ConflictError(f"run {run_id} waits for an answer; use `runs approve` or `runs deny`")
            if state.discarded:
                raise ConflictError(f"run {run_id} was discarded; use `run --continue` to ask it for more")
            authorise(key, state.asked.settings, self.services.config)
            return await self._set_going(journal, Resumed(cause=f"resumed by {key.name}", fresh_limits=True))

    async def cancel(self, run_id: str, reason: str | None = None) -> Run:
        async with self._locks.setdefault(run_id, asyncio.Lock()):
            unfinished = self.draft(run_id).text
            if run_id in self._working:
                task = self._working[run_id][1]
                task.cancel()
                await asyncio.wait([task])
            journal = self.journal(run_id)
            if journal.state.status in ("running", "waiting"):
                with suppress(ApplianceError):  # A workspace that has gone must not keep a run from being stopped.
                    await settle(journal, await self.stage(run_id), "staged")
                reason = reason or "cancelled by the owner"
                await journal.record(
                    StatusChanged(status="cancelled", reason=reason, code="cancelled", unfinished=unfinished)
                )
            return journal.state.view()

    async def rested(self, run_id: str) -> Run:
        """Once it has ended or waits. A caller that gives up does not stop it."""
        if run_id in self._working:
            await asyncio.wait([self._working[run_id][1]])
        return await self.view(run_id)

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

    async def resume_interrupted(self) -> None:
        for summary in self.log.runs("running"):
            if summary.id in self._working:
                continue
            try:
                async with self.at_rest(summary.id) as journal:
                    if journal.state.status == "running":
                        await self._set_going(journal, Resumed(cause="the daemon was interrupted"))
            except Exception as error:  # Whatever is wrong with one run must not hold up the others.
                if self._unresumed.get(summary.id) != str(error):
                    log.warning("run %s cannot be resumed yet: %s", summary.id, error)
                self._unresumed[summary.id] = str(error)
            else:
                self._unresumed.pop(summary.id, None)

    async def keep_resuming(self) -> None:
        """A run that a full disk stopped could not even record its failure, and goes on when there is room."""
        while True:
            await asyncio.sleep(_RESUME_SECONDS)
            await self.resume_interrupted()

    async def close(self) -> None:
        """Stop working. Each run is left as after a crash, and resumes at the next start."""
        self.subscribers.dismiss()
        await cancel_all([task for _, task in self._working.values()])

    def _settings(
        self, request: RunRequest, key: Key, run_id: str, earlier: RunState | None, call: ToolCall | None = None
    ) -> Settings:
        config, home = self.services.config, self.services.home
        before, indexed = earlier.asked.settings if earlier else None, self.services.toolset.documents.names
        settings = resolve(request, key, config, home, run_id, before, indexed)
        self.services.verify(settings)
        if self.working >= MOST_RUNNING:
            raise BusyError(f"{MOST_RUNNING} runs are working already; try again when one has ended")
        return settings.model_copy(update={"call": call})

    def _asked(self, request: RunRequest, key: Key, run_id: str, settings: Settings, receipt: Receipt | None) -> Asked:
        home = self.services.home
        files = attachments.named_in(attachments.folder_of(home, key, request.upload)) if request.upload else []
        if request.replaces is not None:
            (replaced,) = self.log.events(run_id, request.replaces - 1, 1)
            assert isinstance(replaced, Asked)
            files = list(dict.fromkeys((*replaced.files, *files)))
        return Asked(
            task=request.task,
            settings=attachments.claim(home, key, request, run_id, settings),
            key=key.name,
            keep=request.keep,
            receipt=receipt,
            files=tuple(files),
            replaces=request.replaces,
        )

    async def _set_going(self, journal: Journal, event: Event) -> Run:
        """Record the event that starts a stretch of work, and start it."""
        run_id = journal.state.id
        self._refuse_overlap(journal.state)

        async def record() -> Run:
            await journal.record(event)
            return journal.state.view()

        recorded = asyncio.create_task(record())

        async def record_and_work() -> None:
            await uninterrupted(recorded)
            await work(self.services, journal)

        def ended(task: asyncio.Task[None]) -> None:
            del self._working[run_id]
            self.subscribers.tell(run_id)
            if task.cancelled():
                return
            if (error := task.exception()) is None:
                self._recent[run_id] = journal
                self._on_rest(journal.state)
            elif recorded.exception() is None:
                log.error("run %s stopped without a record, and will be resumed: %s", run_id, error)

        # The run counts as working before its event is written, so that nothing else starts it meanwhile.
        task = asyncio.create_task(record_and_work())
        task.add_done_callback(ended)
        self._working[run_id] = (journal, task)
        return await uninterrupted(recorded)

    def _refuse_overlap(self, state: RunState) -> None:
        if (schedule := state.asked.settings.schedule) is None:
            return
        for journal, _ in self._working.values():
            other = journal.state.asked.settings.schedule
            if journal.state.status == "running" and other and other.name == schedule.name:
                raise ConflictError(f"run {journal.state.id} of the same task is working; wait for it")
