"""The state of a run: a fold over its events, which costs the same for the thousandth as for the first."""

import json
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import Any, Self

from appliance.agent.conversation import Conversation, Entry
from appliance.agent.progress import Attempt, Mark, Spent, Turn, fingerprint
from appliance.agent.prompts.phrases import phrase
from appliance.core import events as e
from appliance.core.account import account, summary_of
from appliance.core.attempts import Candidate
from appliance.core.chat import Message, ToolCall, Usage
from appliance.core.config.routes import Choice
from appliance.core.knowledge import Passage, Source
from appliance.core.laptop import Errand
from appliance.core.review import Settled, Standing
from appliance.core.run import (
    CheckRecord,
    CommandRecord,
    Evidence,
    Question,
    Run,
    RunSummary,
    Spending,
    Status,
    Verification,
)
from appliance.core.stage import Change

_LONGEST_NEWS = 1500


class RunState:
    def __init__(self, run_id: str, first: e.Asked) -> None:
        self.id = run_id
        self.first = first
        self.asked = first
        self.seq = 0
        self.updated = first.at
        self.since = first.at
        """When the owner last set the run on the files as they then were."""
        self.status: Status = "running"
        self.reason: str | None = None
        self.reason_code: str | None = None
        self.steps = 0
        self.seconds = 0.0
        self.usage = Usage()
        self.spent = Spent()
        self.spending: Spending | None = None

        self.conversation = Conversation()
        self.snapshot = 0
        self.start = Mark(self.conversation, 0)
        self.marks = {0: self.start}
        self.starts: dict[int, Mark] = {}
        """Where each of the owner's messages began, by its `seq`."""
        self.unfinished = ""
        self.follows_stop = False
        """The owner stopped the work on the message before this one."""
        self.attempt = Attempt()

        self.turn = Turn()
        self.pending: list[ToolCall] = []
        self.started = 0
        """How many of the pending calls have begun."""
        self.question: Question | None = None
        self.decision: e.ApprovalAnswered | None = None
        self.decided_call: ToolCall | None = None
        self.granted: set[str] = set()
        self.proposal: e.Replied | None = None
        """A reply without calls, which has been neither accepted nor turned back."""
        self.answer: str | None = None
        self.sources: tuple[Source, ...] = ()
        self.retrieved: dict[int, Passage] = {}
        self.last_retrieved: dict[int, Passage] = {}
        self.searched = False

        self.kept: list[str] = []
        self.decisions: list[str] = []
        self.commands: list[CommandRecord] = []
        self.acts: list[str] = []
        """What was done outside the stage."""
        self.check: CheckRecord | None = None
        self.staged: tuple[Change, ...] = ()
        self.applied: tuple[Change, ...] = ()
        self.standing = Standing()
        self.settled: list[Settled] = []
        self.applied_snapshot = 0
        self.installed: dict[str, float] = {}
        """For each path that was ever applied, when the run last applied or undid anything."""
        self.discarded = False
        self.errands: dict[int, Errand] = {}
        """Those that a laptop may still report on, by their `seq`."""
        self.errand = 0
        """The one that the run waits for. Any other change of status withdraws it."""
        self.undone = False
        self.verification: Verification | None = None

        self.route: Choice | None = None
        self.children: list[str] = []
        self.candidates: tuple[Candidate, ...] = ()
        self.disputed = False
        """An earlier message left changes staged that only one attempt made. A further message is no yes to them."""
        self.outside: list[e.ToolFinished] = []
        """The results of calls that act outside the stage."""
        self.lent_steps = 0
        self.epoch = 0
        """The event at which the work last began afresh. Runs below from before it are not taken up again."""
        self.renewed = 0.0
        """When the owner last resumed it."""
        self.relays: tuple[str, int] | None = None
        self.relayed: e.ApprovalAnswered | None = None
        """The answer for a run below. Kept apart from `decision`, so that it allows no call of this run's own."""

    @classmethod
    def fold(cls, run_id: str, events: Iterable[e.Event]) -> Self:
        first = next(rest := iter(events), None)
        assert isinstance(first, e.Asked)
        state = cls(run_id, first)
        for event in chain([first], rest):
            state.take(event)
        return state

    def take(self, event: e.Event) -> None:
        if isinstance(event, e.Asked) and event.seq == 1:
            self.first, self.updated = event, event.at
        if self.status == "running" and not isinstance(event, e.Resumed):
            elapsed = max(0.0, event.at - self.updated)
            self.seconds += elapsed
            self.spent.seconds += elapsed
        self.seq, self.updated = event.seq, event.at
        self._follow_conversation(event)
        self._follow_status(event)
        self._follow_others(event)
        if isinstance(event, e.Asked | e.Rewound) or (isinstance(event, e.FilesSettled) and event.action != "staged"):
            self.since = event.at
        if isinstance(event, e.ToolFinished | e.Rewound | e.Abandoned | e.FilesSettled):
            self.snapshot = event.snapshot
        if isinstance(event, e.Replied | e.ToolFinished | e.Nudged) and self.attempt.briefed and not self.pending:
            self.marks[self.steps] = Mark(self.conversation, self.snapshot)

    def _follow_conversation(self, event: e.Event) -> None:
        match event:
            case e.Asked():
                self._leave_last_message(event)
                self.snapshot, self.staged = event.handed or (self.snapshot, self.staged)
                self.asked, self.start = event, Mark(self.conversation, self.snapshot, self.staged)
                self.starts[event.seq] = self.start
                self.kept += event.keep
                self.spent, self.check = Spent(), None
                self._new_attempt()
            case e.Briefed():
                self.attempt.briefed = True
                self.conversation = replace(self.conversation, brief=event, mode=self.asked.settings.mode, news=())
                self._learn(event.seen, event.lines_known)
                opening = Message(role="user", content=event.opening, images=event.images)
                self._add(Entry(event.seq, "task", opening, self.asked.task))
                if self.steps == 0:
                    self.marks[0] = Mark(self.conversation, self.snapshot)
            case e.Replied():
                self._replied(event)
            case e.Consulted():
                self._count(event.usage)
            case e.Nudged():
                self.proposal, self.attempt.last_nudge = None, event.cause
                self.spent.checks += event.cause in ("check", "hook")
                self.spent.verifications += event.cause == "verifier"
                self.spent.malformed += event.cause in ("malformed", "schema")
                self._add(Entry(event.seq, "nudge", Message(role="user", content=event.text)))
            case e.ToolStarted(aside=False):
                self.started += 1
            case e.ToolFinished():
                self._finished(event)
            case e.Trimmed():
                self.conversation = self.conversation.trimmed(event)
                self.spending = event.context
            case e.Rewound(conversation=True):
                self.conversation = self.marks[event.step].conversation
                self._new_attempt()
                self.attempt.briefed = self.conversation.brief is not None
            case e.Abandoned():
                self.conversation = self.start.conversation
                self.spent.recent.clear()
                self._new_attempt()
            case e.FilesSettled():
                self._note_settled(event)
            case e.Resumed() if self.conversation.news and self.attempt.briefed and not (self.pending or self.answer):
                self._add(Entry(event.seq, "nudge", Message(role="user", content="\n".join(self.conversation.news))))
                self.conversation = replace(self.conversation, news=())

    def _follow_status(self, event: e.Event) -> None:
        match event:
            case e.Asked():
                self.discarded = self.undone = False
                self._become("running")
            case e.ApprovalAsked():
                self._become("waiting", f"approval: {event.reason}", "approval")
                self.question = Question(id=event.seq, call=event.call, reason=event.reason, grounds=event.grounds)
                self.relays, self.relayed = event.relays, None
            case e.ApprovalAnswered() if self.question:
                call = self.decided_call = self.question.call
                self.decision, self.relayed = (None, event) if self.relays else (event, None)
                if event.allowed and event.for_run:
                    self.granted.update(self.question.grounds)
                verb = "allowed" if event.allowed else "refused"
                because = f": {event.reason}" if event.reason else ""
                self.decisions.append(f"The owner {verb} {call.name} {json.dumps(call.arguments)[:120]}{because}")
                self._become("running")
            case e.Checked():
                self.check = event.result
            case e.Rewound():
                self.answer, self.check, self.discarded = None, None, False
            case e.Answered():
                self.answer, self.sources, self.proposal = event.answer, event.sources, None
            case e.FilesSettled():
                if event.action == "applied":
                    self.applied_snapshot = self.snapshot
                self.staged, self.applied = event.staged, event.applied
                self.standing = event.standing or Standing(
                    staged=summary_of(event.staged), applied=summary_of(event.applied)
                )
                if event.account:
                    self.settled.append(Settled(seq=event.seq, at=event.at, account=event.account))
                self.discarded |= event.action == "discarded"
                self.errands.pop(event.errand or 0, None)
                self.undone = event.action == "undone" and not event.applied
            case e.Resumed():
                if event.fresh_limits:
                    self.spent, self.renewed = Spent(), event.at
                self._become("running")
            case e.StatusChanged():
                self._become(event.status, event.reason, event.code)
                self.unfinished = event.unfinished
                if event.errand:
                    self.errand, self.errands[event.seq] = event.seq, event.errand

    def _follow_others(self, event: e.Event) -> None:
        match event:
            case e.Asked() | e.Rewound() | e.Abandoned():
                self.epoch, self.verification, self.candidates = event.seq, None, ()
                self.route = None if isinstance(event, e.Asked) else self.route
            case e.FilesSettled() if event.action != "staged":
                self.candidates = ()
            case e.Called():
                self.pending, self.turn = [event.call], Turn()
            case e.Delegated() if event.run not in self.children:
                self.children.append(event.run)
            case e.Charged():
                self._count(event.usage)
                self.lent_steps += event.steps
                self.spent.steps += event.steps
                self.spent.denials += event.denials
                self.acts += filter(None, [event.acted])
            case e.ToolFinished(acted_outside=True):
                self.outside.append(event)
            case e.Answered() if self.asked.settings.attempts > 1 and not self.attempt.briefed:
                self._take_from_attempt(event)
            case e.Verified():
                self.verification = event.result
            case e.Routed(scope="run"):
                self.route = event.choice
            case e.Routed(scope="takeover"):
                self.route, self.check = event.choice, None
                self.spent = Spent(seconds=self.spent.seconds, tokens=self.spent.tokens, denials=self.spent.denials)

    def own(self, name: str) -> str:
        """The name of a saved output, apart from those of other runs on the same stage."""
        return f"{self.id}-{name}" if self.asked.settings.lineage else name

    @property
    def data(self) -> Any:
        return json.loads(self.answer) if self.answer and self.asked.settings.answer_schema is not None else None

    def _become(self, status: Status, reason: str | None = None, code: str | None = None) -> None:
        self.status, self.reason, self.reason_code = status, reason, code
        self.question, self.errand = None, 0

    def _take_from_attempt(self, event: e.Answered) -> None:
        """The work was done in another conversation. A further message finds the task and its answer in this one."""
        task, answer = Message(role="user", content=self.asked.task), Message(role="assistant", content=event.answer)
        self.conversation = replace(self.start.conversation, news=())
        self._add(Entry(self.asked.seq, "task", task, self.asked.task))
        self._add(Entry(event.seq, "reply", answer))
        self.candidates, self.commands = event.candidates, list(event.commands)

    def _leave_last_message(self, event: e.Asked) -> None:
        """Work that was broken off is closed with a reply, or the model would read two messages as one."""
        broken_off = self.status in ("cancelled", "failed") and self.attempt.briefed and self.answer is None
        tried = self.asked.settings.attempts > 1 and not (self.attempt.briefed or self.asked.settings.workflow)
        self.disputed |= bool(self.staged and (self.candidates or (tried and self.status == "failed")))
        self.follows_stop = broken_off and self.status == "cancelled" and event.replaces is None
        if event.replaces is not None:
            self.conversation = self.starts[event.replaces].conversation
            self.starts = {seq: mark for seq, mark in self.starts.items() if seq < event.replaces}
            if not self.starts:
                self.first = self.first.model_copy(update={"task": event.task})
        elif broken_off and self.conversation.entries and self.conversation.entries[-1].kind != "reply":
            text = f"{self.unfinished}\n\n{phrase(f'{self.status}_reply')}".strip()
            self._add(Entry(event.seq, "reply", Message(role="assistant", content=text)))

    def _note_settled(self, event: e.FilesSettled) -> None:
        self.disputed &= bool(event.staged)
        if event.action in ("applied", "undone"):
            self.installed |= dict.fromkeys((change.path for change in (*self.applied, *event.applied)), event.at)
        if event.account:
            line = phrase(f"news_{event.action}", account=event.account[:_LONGEST_NEWS])
            self.conversation = replace(self.conversation, news=(*self.conversation.news, line))

    def _new_attempt(self) -> None:
        self.attempt, self.pending, self.started = Attempt(), [], 0
        self.proposal = self.answer = self.decision = None

    def _add(self, entry: Entry) -> None:
        self.conversation = self.conversation.adding(entry)

    def _count(self, usage: Usage) -> None:
        self.usage += usage
        self.spent.tokens += usage.prompt_tokens - usage.cached_tokens + usage.completion_tokens

    def _replied(self, event: e.Replied) -> None:
        self.steps, self.spending, self.attempt.last_nudge = event.step, event.context, None
        self.spent.steps += 1
        self.spent.idle += bool(event.message.calls)
        self._count(event.usage)
        self.pending, self.turn = list(event.message.calls), Turn(event.malformed)
        self.proposal = None if self.pending else event
        if self.pending or event.message.content:
            self._add(Entry(event.seq, "reply", event.message))

    def _learn(self, seen: dict[str, str], lines_known: dict[str, int]) -> None:
        """What was read of an earlier version of a file says nothing about this one."""
        before = self.conversation
        outdated = {path: 0 for path, digest in seen.items() if before.seen.get(path) != digest}
        self.conversation = replace(
            before, seen=before.seen | seen, lines_known=before.lines_known | outdated | lines_known
        )

    def _finished(self, event: e.ToolFinished) -> None:
        self._learn(event.seen, {} if event.aside else event.lines_known)
        if event.noted:
            self.conversation = replace(self.conversation, notes=(*self.conversation.notes, event.noted))
        if event.todo is not None:
            self.conversation = replace(self.conversation, todo=event.todo)
        if event.retrieved is not None:
            self.retrieved |= event.retrieved
            self.last_retrieved, self.searched = event.retrieved, True
        if event.call.name == "search_docs" and event.caveats is not None:
            self.attempt.unsearched = event.caveats
        if event.aside:
            return
        self.pending.pop(0)
        call = event.call
        self.started, self.decision = max(0, self.started - 1), None
        self.attempt.results.append(event)
        message = Message(role="tool", content=event.output, call_id=call.id, images=event.images)
        self._add(Entry(event.seq, "result", message))
        if event.exit_code is not None or event.outcome == "unknown":
            command = call.arguments.get("command") if call.name == "shell" else None
            command = str(command or f"{call.name} {json.dumps(call.arguments)}")
            self.commands.append(CommandRecord(command=command, exit_code=event.exit_code))
        if event.acted:
            self.acts.append(event.acted)
        self._count_call(event)

    def _count_call(self, event: e.ToolFinished) -> None:
        """A reply counts once as malformed or as a repeat, however many calls it has."""
        self.spent.denials += event.outcome == "denied"
        self.spent.note_result(event, changed_files=event.snapshot != self.snapshot)
        if event.outcome != "invalid":
            self.spent.malformed = 0
        elif not self.turn.finished:
            self.spent.malformed += 1
        finished = fingerprint(event.call, event.digest or event.output, event.snapshot)
        if finished not in self.turn.finished:
            self.spent.note_call(finished)
        self.turn.finished.append(finished)

    def summary(self) -> RunSummary:
        settings, data = self.asked.settings, self.data
        verdict = data.get("verdict") if isinstance(data, dict) else None
        return RunSummary(
            id=self.id,
            status=self.status,
            reason=self.reason,
            reason_code=self.reason_code,
            undone=self.undone,
            unsettled=self.standing.staged.total,
            task=self.first.task[:200],
            workspace=str(settings.workspace),
            workspace_name=settings.workspace_name,
            laptop=settings.laptop,
            mode=settings.mode,
            key=self.first.key,
            person=settings.person,
            created=self.first.at,
            updated=self.updated,
            steps=self.steps + self.lent_steps,
            seconds=round(self.seconds, 3),
            parent=settings.lineage[-1] if settings.lineage else None,
            scheduled=settings.schedule.name if settings.schedule else None,
            checked=self.check.passed if self.check else None,
            verdict=verdict[:200] if isinstance(verdict, str) else None,
        )

    def view(self) -> Run:
        settings = self.asked.settings
        changes = {change.path: change for change in (*self.applied, *self.staged)}
        settled_since = bool(self.settled) and self.settled[-1].seq > self.asked.seq
        idle = self.snapshot == self.start.snapshot and not settled_since
        return Run(
            **self.summary().model_dump() | {"task": self.first.task},
            seq=self.seq,
            answer=self.answer,
            data=self.data,
            model=self.route.model if self.route else settings.model,
            usage=self.usage,
            changes=tuple(changes[path] for path in sorted(changes)),
            staged=self.staged,
            snapshot=self.snapshot,
            sources=self.sources if self.answer is not None else (),
            question=self.question,
            evidence=Evidence(commands=tuple(self.commands), check=self.check, verification=self.verification),
            context=self.spending,
            children=tuple(self.children),
            candidates=self.candidates if self.status == "waiting" else (),
            account=account(self.standing, acts=self.acts, earlier=idle),
            acts=tuple(self.acts),
            idle=idle,
            scratch=settings.scratch,
            standing=self.standing,
            settled=tuple(self.settled),
        )
