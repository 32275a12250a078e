"""What a person asks of a run, and what they get back."""

from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field

from appliance.core.attempts import Candidate
from appliance.core.chat import Sampling, ToolCall, Usage
from appliance.core.config.routes import Kind
from appliance.core.errors import ApplianceError
from appliance.core.knowledge import Source
from appliance.core.laptop import LaptopFolder, MirrorName
from appliance.core.review import Settled, Standing
from appliance.core.stage import Change
from appliance.core.text_limits import Line, Lines, Prose
from appliance.core.value import JsonObject, Value
from appliance.core.workflow import Workflow

MOST_FILES = 10_000
"""Sent with one run."""
MOST_ATTEMPTS = 8

Mode = Literal["plan", "manual", "review", "auto"]
Status = Literal["running", "waiting", "done", "failed", "cancelled"]


class RunFailure(Value):
    """Why a run failed. Programs go by the code, and the message is for people."""

    code: str
    """The name of the limit that was reached, or an error's code."""
    message: str

    @classmethod
    def of(cls, error: ApplianceError) -> "RunFailure":
        return cls(code=error.code, message=str(error))


class Limits(Value):
    max_steps: int = Field(500, ge=1, description="Replies from the model, for each thing asked.")
    max_idle_steps: int = Field(12, ge=1, description="Replies in a row whose calls changed and found nothing new.")
    max_seconds: float = Field(3600, gt=0, le=1e7, description="Working time. Waiting for a person is not counted.")
    max_tokens: int = Field(2_000_000, ge=1, description="Tokens computed: the uncached prompts, and the replies.")
    max_repeats: int = Field(5, ge=2, le=12, description="The same call with the same result, among the last 12.")
    max_malformed: int = Field(4, ge=1, description="Unusable replies in a row.")
    max_denials: int = Field(10, ge=1, description="Calls refused by a rule, a hook or a person.")
    max_checks: int = Field(5, ge=1, description="Times that the check or a stop hook may turn the work back.")
    max_verifications: int = Field(3, ge=1, description="Times that the verifier may find the work unsupported.")
    max_depth: int = Field(2, ge=0, le=8, description="Levels of sub-agents.")


class Options(Value):
    """What a request or an agent file may set. None leaves the choice to the next in line."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    mode: Mode | None = None
    model: Line | None = None
    profile: Line | None = None
    instructions: Prose | None = None
    tools: Lines | None = None
    check: Line | None = None
    protect: Lines | None = None
    writable: Lines | None = None
    folders: Lines | None = None
    env: Line | None = None
    collections: Lines | None = None
    memory: bool | None = None
    mcp: Lines | None = None
    """The MCP servers whose tools it gets."""
    verify: bool | Line | None = None
    """True, or the agent that verifies."""
    sampling: Sampling | None = None
    reply_tokens: int | None = Field(None, ge=1, lt=2**31)
    answer_schema: JsonObject | None = Field(None, alias="schema")
    max_steps: int | None = Field(None, ge=1)
    max_seconds: float | None = Field(None, gt=0, le=1e7)
    max_tokens: int | None = Field(None, ge=1)
    attempts: int | None = Field(None, ge=1, le=MOST_ATTEMPTS, exclude_if=lambda most: most is None)
    """The most attempts at the task. Only what two of them agree on is applied by itself."""


class Schedule(Value):
    """The task file that a run came from, as it then was."""

    name: Line
    text: Prose
    digest: Line
    gathered: float = 0
    """When its inputs began to be read."""


class RunRequest(Options):
    task: Prose
    workspace: Line | None = None
    mirror: MirrorName | None = None
    """In place of a workspace, this key's mirror of a laptop's folder."""
    agent: Line | None = None
    keep: Lines = ()
    """Text that stays in the prompt however much else is cut."""
    continues: Line | None = Field(None, alias="continue")
    replaces: int | None = Field(None, ge=1)
    """With `continue`, the `seq` of an earlier `asked` event. The conversation goes on from just before it."""
    background: bool = False
    ask: bool = False
    """Answer from the documents, with tools that only read."""
    workflow: Line | None = None
    upload: Line | None = None
    """Files that were sent. They go into a scratch workspace, and beside any other."""
    inputs: Line | None = None
    """An upload that is read-only in either case."""
    outputs: Lines | None = None
    report: Line | None = None
    schedule: Schedule | None = None
    person: Line | None = None
    """Run as this person, with their memory and only what they are given. It needs the `admin` scope."""


class Settings(Value):
    """A request's options with every choice made, as recorded in the log."""

    workspace: Path
    workspace_name: str | None = None
    scratch: bool = False
    person: str | None = Field(None, exclude_if=lambda person: person is None)
    """Whose run it is. None is the owner's."""
    laptop: LaptopFolder | None = Field(None, exclude_if=lambda folder: folder is None)
    mode: Mode = "review"
    model: str
    profile: str | None = None
    agent: str | None = None
    instructions: str = ""
    tools: tuple[str, ...] | None = None
    check: str | None = None
    protect: tuple[str, ...] = ()
    writable: tuple[str, ...] | None = None
    folders: tuple[Path, ...] = ()
    env: str | None = None
    collections: tuple[str, ...] | None = None
    memory: bool = True
    ask: bool = False
    answer_schema: JsonObject | None = None
    background: bool = False
    limits: Limits = Limits()
    agent_digest: str | None = None
    mcp: tuple[str, ...] | None = None
    services: tuple[str, ...] | None = Field(None, exclude_if=lambda names: names is None)
    """Those that `http_request` may reach. None is all of them."""
    verify: bool | str = False
    sampling: Sampling = Sampling()
    reply_tokens: int | None = None
    attached: tuple[str, ...] = ()
    """The read-only inputs, by their paths in the sandbox."""
    outputs: tuple[str, ...] | None = None
    """If given, these paths are applied on success, and no others."""
    report: str | None = None
    """Where the answer is saved."""
    schedule: Schedule | None = None
    workflow: Workflow | None = None
    call: ToolCall | None = None
    """The run is this one call, with no model."""
    kind: Kind = "run"
    lineage: tuple[str, ...] = ()
    """The runs above this one, from the top. It works on the stage of the first."""
    depth: int = 0
    attempts: int = Field(1, exclude_if=lambda most: most == 1)
    attempt: int = Field(0, exclude_if=lambda number: not number)
    """For an attempt at the run above, its number. It has a stage of its own."""
    ceiling: tuple[str, ...] | None = None
    """The tools of the run above."""

    @property
    def applies_itself(self) -> bool:
        return self.mode in ("manual", "auto") or (self.mode != "plan" and bool(self.outputs))


class Question(Value):
    """A call that waits for a person."""

    id: int
    call: ToolCall
    reason: str
    grounds: tuple[str, ...]
    """What "allow for this run" would stop asking about."""


class CommandRecord(Value):
    command: str
    exit_code: int | None
    """None if the outcome is unknown."""


class CheckRecord(Value):
    command: str
    passed: bool
    exit_code: int
    output: str


class Verification(Value):
    verdict: Literal["confirmed", "confirmed_with_reservations", "unsupported"]
    problems: tuple[str, ...] = ()


class Evidence(Value):
    """Assembled from the log by code. None of it is the model's account."""

    commands: tuple[CommandRecord, ...] = ()
    check: CheckRecord | None = None
    verification: Verification | None = None


class Spending(Value):
    """One prompt's tokens, by what they were spent on."""

    window: int
    prompt: int
    instructions: int
    tools: int
    history: int
    """With the template's own markup."""
    results: int


class RunSummary(Value):
    model_config = ConfigDict(extra="ignore")

    id: str
    status: Status
    reason: str | None
    task: str
    workspace: str
    workspace_name: str | None
    mode: Mode
    key: str
    created: float
    updated: float
    steps: int
    seconds: float = 0
    parent: str | None = None
    person: str | None = None
    """Whose run it is. None is the owner's."""
    scheduled: str | None = None
    """The name of its task file."""
    checked: bool | None = None
    """Whether its check passed, if that has run."""
    verdict: str | None = None
    """The answer's field of that name."""
    reason_code: str | None = None
    """What `reason` says, for programs: `approval`, `review`, `conflict`, a limit's name, or an error's code."""
    laptop: LaptopFolder | None = None
    """Set if it works on a laptop's folder. While that has yet to apply or undo, `reason_code` is `laptop`."""
    undone: bool = False
    """Its changes were undone, and nothing has been asked or changed since."""
    unsettled: int = 0
    """How many staged changes it has. A run that failed or was cancelled may have some too."""


class Run(RunSummary):
    seq: int = 0
    """Of its latest event."""
    answer: str | None
    data: Any = None
    """The answer as JSON, if the run had a schema."""
    model: str
    usage: Usage
    changes: tuple[Change, ...]
    """Applied and staged together."""
    staged: tuple[Change, ...]
    snapshot: int
    sources: tuple[Source, ...] = ()
    question: Question | None
    evidence: Evidence
    context: Spending | None
    children: tuple[str, ...] = ()
    candidates: tuple[Candidate, ...] = ()
    """The results of its attempts, while it waits because no two agreed."""
    account: str = ""
    """What changed, in the program's own words and not the model's."""
    acts: tuple[str, ...] = ()
    """The part of that which was done outside the files, such as a POST."""
    idle: bool = False
    """Nothing has been changed for its latest message, whatever earlier ones did."""
    scratch: bool = False
    """It named no workspace, and has a folder of its own."""
    standing: Standing = Standing()
    """Its changes, as values."""
    settled: tuple[Settled, ...] = ()


class Answer(Value):
    """A person's reply to a run's question."""

    question: int | None = None
    """If given, the reply holds only for that question."""
    for_run: bool = False
    reason: Line | None = None


class CancelRequest(Value):
    reason: Line | None = None


class ApplyRequest(Value):
    paths: tuple[Line, ...] | None = None
    snapshot: int | None = None
    """If given, apply only if the stage is still as it was when reviewed."""
    force: bool = False
    """Apply the work of a run that failed or was cancelled."""
    skip_conflicts: bool = False
    """Leave each change that is in conflict staged, with its group, and apply the others."""


class UndoRequest(Value):
    paths: tuple[Line, ...] | None = None
    snapshot: int | None = None
    """If given, undo only if the run is still as it was when reviewed."""
    skip_conflicts: bool = False
    """Leave each change that is in conflict applied, with its group, and undo the others."""


class RestoreRequest(Value):
    set_aside: int | None = None
    """One of `standing.set_aside`. By default the last."""


class DiscardRequest(Value):
    snapshot: int | None = None
    """If given, discard only if the stage is still as it was when reviewed."""
    purge: bool = False
    """Delete the changes for good, rather than keep them for the undo period."""


class RewindRequest(Value):
    step: int = Field(ge=0)
    conversation: bool = True
    files: bool = True
