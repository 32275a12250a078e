"""Scheduled tasks: their files, and how they are doing. The descriptions here are the reference."""

import shlex
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from appliance.core.run import Options, Run, RunSummary
from appliance.core.text_limits import Line, Lines, Prose
from appliance.core.value import JsonObject, Value

Outcome = Literal["passed", "unchecked", "failed", "waiting", "running", "cancelled", "skipped", "reminded"]

TASK_TOOLS = ("propose_task", "list_tasks", "remove_task")
PREVIOUS_FILE = "previous.json"
CHANGED_FILE = "changed.json"
"""Beside a run's inputs: the result before it, and the files whose arrival started it."""

_TOLD = {
    *("status", "answer", "sources", "account", "acts", "data", "changes", "staged", "evidence", "question", "usage"),
    "seconds",
}
_NOT_INPUTS = (
    *("check", "on_failure", "on_result", "notify", "outputs", "protect", "writable", "mode", "workspace"),
    *("on_change", "on_calendar", "use_inputs", "push_answer"),
)


def _as_line(command: Any) -> Any:
    listed = isinstance(command, list) and all(isinstance(word, str) for word in command)
    return shlex.join(command) if listed else command


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


def _as_inputs(given: Any) -> Any:
    """A table by name, or a list; each a command alone, or a table."""
    if isinstance(given, list):
        tables = [dict(each) if isinstance(each, dict) else {"command": each} for each in given]
        named = {str(table.pop("name", f"input-{at}")): table for at, table in enumerate(tables, 1)}
        if len(named) < len(tables):
            raise ValueError("two inputs have the same name")
        return named
    if isinstance(given, dict):
        # TOML gives a line added at the end of the file to the last table, and here it would be run on the host.
        if astray := [name for name in _NOT_INPUTS if not isinstance(given.get(name, {}), dict)]:
            raise ValueError(f"`{astray[0]}` is a key of the task; move it above [inputs], or rename the input")
        return {name: each if isinstance(each, dict) else {"command": each} for name, each in given.items()}
    return given


HostCommand = Annotated[Line, BeforeValidator(_as_line)]
Words = Annotated[Lines, BeforeValidator(_as_list)]
InputName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}$")]


class Input(Value):
    command: HostCommand = Field(
        description="Run on the host by `bash`, in the config folder. Its output is the input."
    )
    seconds: float = Field(300, gt=0, le=86_400, description="How long it may take.")
    ok_codes: tuple[int, ...] = Field((0,), description="The exit codes that are no failure.")
    group: bool = Field(False, description="Keep one of the lines that differ only in their numbers, with a count.")
    skip_if_empty: bool = Field(False, description="If it prints nothing, there is nothing to do, and no run.")
    skip_codes: tuple[int, ...] = Field((), description="The exit codes that say the same.")


class NamedInput(Input):
    about: str = Field("", max_length=500, description="What it prints. The model is told this, and not the command.")
    people: Words = Field((), description="Those, beside the owner, whose tasks may use it.")


class Task(Options):
    version: int = Field(1, ge=1, le=1)
    description: str = ""
    prompt: Prose = Field(min_length=1, description="What to do.")
    on_calendar: Line | None = Field(
        None, description="When, as systemd spells it: `daily`, `Mon 06:00`, `*-*-01 03:30`."
    )
    timer: Literal["systemd", "daemon", "either"] = Field(
        "systemd", description="Who keeps `on_calendar`. With `either`, the daemon does until a timer is installed."
    )
    on_change: Words = Field((), description="Patterns in the workspace. It runs when such files arrive or change.")
    settle_seconds: float = Field(5, gt=0, le=3600, description="How long those files must have stayed the same.")
    reminder: bool = Field(False, description="The prompt is sent as a message, and no model is asked.")
    person: Line | None = Field(None, description="Whose task it is. It has their rights, and they get its messages.")
    proposed_by: Line | None = Field(None, description="The run that proposed it.")
    workspace: Line | None = Field(
        None, description="A name from config.toml, or a full path. By default an empty one."
    )
    agent: Line | None = Field(None, description="An agent file's name.")
    workflow: Line | None = Field(None, description="A workflow's name. The prompt is its `{input}`.")
    inputs: Annotated[dict[InputName, Input], BeforeValidator(_as_inputs)] = Field(
        default_factory=dict, max_length=100, description="Commands by name. Each output is `/run/inputs/NAME.txt`."
    )
    use_inputs: Words = Field((), description="Further inputs, by their names under `[tasks.inputs]` in config.toml.")
    outputs: Words | None = Field(None, description="Paths that are applied on success. Any other change waits.")
    report: Line | None = Field(None, description="The answer is saved as this file, which counts as an output.")
    verdicts: Words = Field((), description="The answer must be one of these, with a summary.")
    on_failure: HostCommand | None = Field(None, description="Run on the host, with the result as JSON on its input.")
    on_result: HostCommand | None = Field(None, description="The same, for a run that is finished or waits.")
    notify: Words | None = Field(
        None, description="Only these verdicts or outcomes go to `on_result` and are pushed, and `waiting`."
    )
    push_answer: bool = Field(False, description="A push holds the answer, which may quote the task's files.")

    @model_validator(mode="after")
    def _has_a_cause(self) -> Self:
        if self.on_calendar is None and not self.on_change:
            raise ValueError("say when it runs, with `on_calendar` or `on_change`")
        if self.on_change and self.workspace is None:
            raise ValueError("`on_change` watches the task's `workspace`, so name one")
        for pattern in self.on_change:
            if pattern.startswith(("/", "~/")) or ".." in pattern.split("/"):
                raise ValueError(
                    f"`on_change` has {pattern[:100]!r}; write a path within the workspace, as in in/*.pdf"
                )
        if self.on_change and CHANGED_FILE in (*self.inputs, *self.use_inputs):
            raise ValueError(f"the input {CHANGED_FILE} is taken by `on_change`")
        return self

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.verdicts and self.answer_schema is not None:
            raise ValueError("give either `verdicts` or `schema`")
        known = {*self.verdicts, "passed", "unchecked", "waiting", "failed", "cancelled", "reminded"}
        if self.answer_schema is None and (stray := {*(self.notify or ())} - known):
            raise ValueError(f"`notify` has {min(stray)!r}; choose from {', '.join(sorted(known))}")
        names = [*self.inputs, *self.use_inputs]
        if len({name.removesuffix(".txt") for name in names} | {PREVIOUS_FILE}) <= len(names):
            raise ValueError("two inputs would be the same file; previous.json is taken")
        return self


class TaskResult(Value):
    task: str
    outcome: Outcome
    started: float
    run: str | None = None
    """None if it needed no run, or failed before one began."""
    reason: str | None = None
    verdict: str | None = None

    @classmethod
    def of(cls, run: RunSummary) -> Self:
        outcome: Outcome = run.status if run.status != "done" else "passed" if run.checked else "unchecked"
        found = {"run": run.id, "started": run.created, "reason": run.reason, "verdict": run.verdict}
        return cls.model_validate({"task": run.scheduled, "outcome": outcome} | found)


def as_told(run: Run) -> JsonObject:
    """What `tasks run` prints of a task's run, and the owner's command reads."""
    return run.model_dump(mode="json", include=_TOLD) | TaskResult.of(run).model_dump()


class OwedFile(Value):
    """An arrival for which no run has been applied, and which nobody has dismissed."""

    path: str
    since: float
    state: Literal["new", "running", "waiting", "failed", "declined", "set_aside"]
    """A failed one is retried by itself, a declined one goes with the next run, and one set aside needs a person."""
    failures: int = 0
    run: str | None = None
    """The last that was told of it."""


class TaskStatus(Value, extra="ignore"):
    name: str
    person: str | None = None
    prompt: str | None = None
    workspace: str | None = None
    mode: str | None = None
    reminder: bool = False
    on_calendar: str | None = None
    when: str | None = None
    """The schedule, in plain words."""
    on_change: tuple[str, ...] = ()
    timer: str = "systemd"
    installed: bool = False
    """Something is there to start it: a timer with this schedule, or a daemon that stays up."""
    paused: bool = False
    next: float | None = None
    last: TaskResult | None = None
    failures: int = 0
    """In a row, up to the last."""
    missed: float | None = None
    """A time at which it should have run, and did not."""
    owed: tuple[OwedFile, ...] = ()
    """The first of them, beginning with those that need a person."""
    owed_count: int = 0
    problem: str | None = None
    undelivered: str | None = None
    """Why a message about it has not been pushed."""


class Dismissal(Value):
    paths: tuple[Line, ...] | None = Field(None, min_length=1)
    """None is every file that is owed."""


class Proposal(Value, extra="ignore"):
    """A task that a run would add, change or remove."""

    name: str
    path: str
    """As it is named among the run's changes."""
    action: Literal["add", "change", "remove"] = "add"
    prompt: str
    when: str | None = None
    """The schedule, in plain words."""
    terms: tuple[str, ...]
    """In plain words: its next three times, its folder, its mode, and what it reads and sends."""
    next: tuple[float, ...]
    applies_itself: bool | None = None
    """None if there is no such choice, as for a reminder."""


class ProposalChoice(Value):
    applies_itself: bool
