"""Everything that can happen in a run. The log of these is the only truth about it."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Annotated, Literal, Protocol

from pydantic import Field, TypeAdapter

from appliance.core.attempts import Candidate
from appliance.core.chat import Effort, Image, Message, ToolCall, ToolSpec, Usage
from appliance.core.config.routes import Choice, Kind
from appliance.core.knowledge import Passage, Source
from appliance.core.laptop import Errand
from appliance.core.review import Standing
from appliance.core.run import CheckRecord, CommandRecord, Run, RunSummary, Settings, Spending, Status, Verification
from appliance.core.stage import Change
from appliance.core.value import Value


class _Event(Value):
    seq: int = 0
    at: float = 0


class Receipt(Value):
    """Digests of a request's `Idempotency-Key`, and of the request."""

    name: str
    request: str


class Asked(_Event):
    """A person gave a task, or a further one. Limits count from here."""

    type: Literal["asked"] = "asked"
    task: str
    settings: Settings
    key: str
    keep: tuple[str, ...] = ()
    handed: tuple[int, tuple[Change, ...]] | None = None
    """For a run under another, the stage's snapshot and changes as it found them."""
    receipt: Receipt | None = None
    files: tuple[str, ...] = ()
    """The names of the files that were sent with it."""
    sent_again: tuple[str, ...] = ()
    """Those of them that took the place of an earlier version."""
    replaces: int | None = None
    """An earlier message, by its `seq`. It leaves the conversation, with all that followed it."""


class Briefed(_Event):
    """The head of the prompt, and the task as the model sees it."""

    type: Literal["briefed"] = "briefed"
    profile: str
    head: tuple[Message, ...]
    tools: tuple[ToolSpec, ...]
    opening: str
    read_only: bool = False
    seen: dict[str, str] = Field(default_factory=dict)
    """A digest for each file that the opening shows."""
    shows: Literal["nothing", "names", "text"] = "text"
    """Of files. It decides whether what the model remembers needs a yes."""
    lines_known: dict[str, int] = Field(default_factory=dict)
    images: tuple[Image, ...] = ()
    """The pictures among those files, for a model that sees."""


class Replied(_Event):
    type: Literal["replied"] = "replied"
    step: int
    message: Message
    finish: str
    malformed: str | None = None
    usage: Usage = Usage()
    effort: Effort | None = None
    context: Spending | None = None
    seconds: float = 0


class Consulted(_Event):
    """A side call to the model, outside the conversation."""

    type: Literal["consulted"] = "consulted"
    purpose: str
    messages: tuple[Message, ...]
    reply: str
    usage: Usage
    seconds: float


class Nudged(_Event):
    """The program turned a reply back, and told the model why."""

    type: Literal["nudged"] = "nudged"
    cause: Literal["malformed", "schema", "check", "hook", "verifier"]
    text: str


class ApprovalAsked(_Event):
    type: Literal["approval_asked"] = "approval_asked"
    call: ToolCall
    reason: str
    grounds: tuple[str, ...]
    relays: tuple[str, int] | None = None
    """The run below whose question this is, and the question's id there."""


class ApprovalAnswered(_Event):
    type: Literal["approval_answered"] = "approval_answered"
    allowed: bool
    for_run: bool = False
    reason: str | None = None
    key: str


class ToolStarted(_Event):
    type: Literal["tool_started"] = "tool_started"
    call: ToolCall
    aside: bool = False
    """Made by the harness for its own use, so not part of the conversation."""


ToolOutcome = Literal["ok", "error", "invalid", "denied", "unknown", "skipped"]


class ToolFinished(_Event):
    type: Literal["tool_finished"] = "tool_finished"
    call: ToolCall
    outcome: ToolOutcome
    output: str
    aside: bool = False
    exit_code: int | None = None
    seen: dict[str, str] = Field(default_factory=dict)
    """A digest for each file whose content the model now knows."""
    noted: str | None = None
    retrieved: dict[int, Passage] | None = None
    """For a search, the passages that the model was given, by number."""
    empty: bool = False
    """The tool had nothing to give, and `output` only says so."""
    digest: str | None = None
    """Of the tool's own text, before the gate cut it or added remarks."""
    lines_known: dict[str, int] = Field(default_factory=dict)
    todo: tuple[str, ...] | None = None
    images: tuple[Image, ...] = ()
    caveats: tuple[str, ...] | None = None
    acted_outside: bool = False
    """It may have changed something that the stage does not hold."""
    acted: str | None = None
    """A sentence on that, for the run's account."""
    snapshot: int
    seconds: float = 0


class Checked(_Event):
    type: Literal["checked"] = "checked"
    result: CheckRecord
    seconds: float


class Called(_Event):
    """The program wants this call made. It passes the gate like a model's."""

    type: Literal["called"] = "called"
    call: ToolCall


class Delegated(_Event):
    """A run begins under this one: a sub-agent, a verifier, or a step of a workflow."""

    type: Literal["delegated"] = "delegated"
    run: str
    kind: Kind
    name: str
    goal: str


class Charged(_Event):
    """What a run below has spent of this one's budget."""

    type: Literal["charged"] = "charged"
    run: str
    acted: str | None = None
    steps: int = 0
    denials: int = 0
    usage: Usage = Usage()


class Verified(_Event):
    type: Literal["verified"] = "verified"
    result: Verification


class Routed(_Event):
    type: Literal["routed"] = "routed"
    choice: Choice
    scope: Literal["request", "run", "takeover"]


class Progress(Value):
    done: int
    total: int


class Noted(_Event):
    """Something that the owner should know, and that does not stop the run."""

    type: Literal["noted"] = "noted"
    text: str
    progress: Progress | None = None
    """Set if the text only tells how far work on many items has come."""


class Trimmed(_Event):
    """The prompt was cut. Messages are named by the `seq` of the event that added them."""

    type: Literal["trimmed"] = "trimmed"
    cleared: dict[int, str] = Field(default_factory=dict)
    """Results, with the line that now stands for each."""
    dropped: tuple[int, ...] = ()
    recap: str | None = None
    """The program's note and the model's summary, in place of what was dropped."""
    tokens_before: int
    context: Spending | None = None
    """The prompt after the cut."""


class Rewound(_Event):
    type: Literal["rewound"] = "rewound"
    step: int
    conversation: bool
    snapshot: int


class Abandoned(_Event):
    """This attempt was thrown away, files and conversation, for another model to start afresh."""

    type: Literal["abandoned"] = "abandoned"
    reason: str
    snapshot: int


class Answered(_Event):
    """The work passed every test. What remains is to deliver its changes."""

    type: Literal["answered"] = "answered"
    answer: str
    sources: tuple[Source, ...] = ()
    commands: tuple[CommandRecord, ...] = ()
    """Those of the attempt whose answer this is."""
    candidates: tuple[Candidate, ...] = ()
    """Set if no two attempts agreed, so that a person must choose."""


class FilesSettled(_Event):
    """Where the run's changes now stand."""

    type: Literal["files"] = "files"
    action: Literal["staged", "applied", "discarded", "undone"]
    staged: tuple[Change, ...]
    applied: tuple[Change, ...]
    snapshot: int
    errand: int | None = None
    """The errand that the laptop has carried out, by its `seq`."""
    standing: Standing | None = None
    account: str = ""
    """What this one apply, undo, discard or restore did, as in "Applied: added a.txt."."""


class Resumed(_Event):
    type: Literal["resumed"] = "resumed"
    cause: str
    fresh_limits: bool = False
    unfinished: str = ""
    """What the model had written of a reply that broke off."""


class StatusChanged(_Event):
    type: Literal["status"] = "status"
    status: Status
    reason: str | None = None
    code: str | None = None
    unfinished: str = ""
    """What the model had written of its reply when it was stopped."""
    errand: Errand | None = None


class Delta(_Event):
    """Text as the model writes it. It goes to live listeners only, and is never stored."""

    type: Literal["delta"] = "delta"
    text: str
    reasoning: bool = False


Event = (
    Asked
    | Briefed
    | Replied
    | Consulted
    | Nudged
    | ApprovalAsked
    | ApprovalAnswered
    | ToolStarted
    | ToolFinished
    | Checked
    | Called
    | Delegated
    | Charged
    | Verified
    | Routed
    | Noted
    | Trimmed
    | Rewound
    | Abandoned
    | Answered
    | FilesSettled
    | Resumed
    | StatusChanged
    | Delta
)


@cache
def _reader() -> TypeAdapter[Event]:
    return TypeAdapter(Annotated[Event, Field(discriminator="type")])


def read_event(text: str) -> Event:
    """Fields that only an earlier or a later release knows are passed over."""
    return _reader().validate_json(text, extra="ignore")


class Log(Protocol):
    removals: int
    """How many runs have been deleted since the daemon started."""

    async def append(self, event: Event, summary: RunSummary, resting: Run | None) -> None:
        """Commit the event durably, with the run's summary after it, and with the whole run if it now rests."""

    def resting(self, run_id: str) -> Run | None:
        """The run as it came to rest. None if it is running, or if the release that stored it kept no such record."""

    def last_asked(self, run_id: str) -> Asked: ...

    def receipt(self, run_id: str, name: str) -> Receipt | None: ...

    def events(self, run_id: str, after: int = 0, limit: int = -1) -> list[Event]: ...

    def find(self, prefix: str, wanted: Callable[[RunSummary], bool] | None = None) -> RunSummary:
        """The one run whose id begins so. One that is not wanted is as if it were not there."""

    def runs(
        self, status: Status | None = None, limit: int | None = None, wanted: Callable[[RunSummary], bool] | None = None
    ) -> list[RunSummary]:
        """Newest first, without those under another."""

    def stamps(self) -> dict[str, float]:
        """When each run that is under no other had its latest event."""

    def counts(self) -> dict[Status, int]: ...

    def unfinished_under(self, run_id: str) -> list[str]: ...

    def of_task(self, name: str, limit: int = -1) -> list[RunSummary]:
        """The runs of a task file, newest first."""

    def stale(self, before: float) -> list[str]:
        """Runs that ended before this time, but for pinned ones and each task's latest."""

    async def remove(self, run_id: str) -> None:
        """With those under it."""


def each_event(log: Log, run_id: str) -> Iterator[Event]:
    """A few at a time, since a run that asked about thousands of files has the text of each in its log."""
    after = 0
    while events := log.events(run_id, after, 200):
        yield from events
        after = events[-1].seq
