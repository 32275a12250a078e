"""What a tool is, to the gate."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from posixpath import normpath
from typing import Protocol

from appliance.core.chat import Image, ToolSpec
from appliance.core.documents import Reader
from appliance.core.folder_map import Listing
from appliance.core.knowledge import Passage
from appliance.core.numbering import Numbering
from appliance.core.stage import Stage
from appliance.core.value import JsonObject


@dataclass(frozen=True)
class ToolContext:
    """All that a tool may touch."""

    stage: Stage
    reader: Reader
    numbers: Numbering
    workspace: Path
    read_only: bool
    seen: Mapping[str, str]
    page: int
    """About how many characters of output the model has room for."""
    since: float
    """When the work began. What the model knows of a file may be as old as this."""
    call_id: str = ""
    for_model: bool = False
    """A model makes the call, and not a program. So results say more, and no unread file is overwritten."""
    lines_known: Mapping[str, int] = field(default_factory=dict)
    """For each file in `seen`, how many lines the model has been shown, from the first and without a gap."""
    is_output: Callable[[str], bool] = lambda path: False
    """Whether the task declares this path as its own output."""
    vision: bool = False
    patient: bool = True
    """Whether a search may wait for OCR and for speech to be heard."""


@dataclass(frozen=True)
class FilePage:
    lines: tuple[str, ...]
    more: bool
    """Whether the file goes on after these lines."""
    total: int | None
    """How many lines it has, unless it is too large to count them."""
    notes: tuple[str, ...] = ()
    """What the reader says of a document."""


@dataclass(frozen=True)
class Match:
    path: str
    line: int = 0
    text: str = ""
    is_context: bool = False
    """It is only near a line that matches."""


@dataclass(frozen=True)
class Matches:
    found: tuple[Match, ...]
    complete: bool = True


@dataclass(frozen=True)
class Result:
    text: str
    """For the model. Code reads the other fields, so that this can be reworded freely."""
    ok: bool = True
    exit_code: int | None = None
    seen: dict[str, str] = field(default_factory=dict)
    noted: str | None = None
    retrieved: dict[int, Passage] | None = None
    empty: bool = False
    """There was nothing to give. The text says so, since a model takes silence for a fault."""
    data: Listing | FilePage | Matches | None = None
    lines_known: dict[str, int] = field(default_factory=dict)
    todo: tuple[str, ...] | None = None
    images: tuple[Image, ...] = ()
    caveats: tuple[str, ...] | None = None
    """For a figure over many documents, what an answer that gives it must also say."""
    acted: str | None = None
    """A sentence for the run's account, on what was done outside the stage."""
    preface: str = ""
    remark: str = ""
    """These go before and after the text. They are never cut, and hooks do not see them."""

    @classmethod
    def of_output(cls, text: str, ok: bool = True, exit_code: int | None = None) -> "Result":
        return cls(text or "(no output)", ok, exit_code, empty=not text)


class ToolError(Exception):
    """The call could not be carried out. The message tells the model what to do next."""


class CallRules(Protocol):
    """How the permission rules read the calls of a tool that sometimes reads and sometimes acts."""

    def only_reads(self, arguments: JsonObject) -> bool: ...

    def matches(self, pattern: str, arguments: JsonObject) -> bool: ...

    def ground(self, arguments: JsonObject) -> str:
        """The pattern for calls like this one, which "allow for this run" would stop asking about."""


@dataclass(frozen=True)
class Asking:
    """Why a call needs a person's yes, in every mode."""

    reason: str
    ground: str | None = None
    """What "allow for this run" would stop asking about. With None, neither that nor a rule stops the question."""


@dataclass(frozen=True)
class Tool:
    spec: ToolSpec
    run: Callable[[JsonObject, ToolContext], Awaitable[Result]]
    reads_only: bool = False
    """Never asked about in `manual` mode, and run side by side with others like it."""
    only_writes: bool = False
    """Of no use on a read-only view, so not offered there."""
    outward: bool = False
    """It can act outside the box, so it is asked about unless a rule allows it."""
    unstaged: bool = False
    """It can change files on the box that the stage does not hold."""
    hands_over: Callable[[JsonObject], bool] | None = None
    """Its work is a run with a log of its own, so it can be taken up again. Tells whether a call will only read."""
    aliases: tuple[str, ...] = ()
    """Other agents' names for it, which a model may have learnt."""
    argument_aliases: Mapping[str, str | None] = field(default_factory=dict)
    """Likewise for its arguments. One that stands for None is dropped."""
    takes_paths: bool = False
    """Its `path`, `source` and `destination` name files in the sandbox."""
    call_rules: CallRules | None = None
    asking: Callable[[JsonObject], Asking | None] | None = None
    """It says itself which calls are asked about."""
    has_work: Callable[[], Awaitable[bool]] | None = None
    """If this says no, it is not offered."""

    def acts_outside(self, arguments: JsonObject) -> bool:
        """Whether this call could do something that discarding the stage would not take back."""
        return (self.outward or self.unstaged) and not (self.reads_only or self.call_is_read(arguments))

    def call_is_read(self, arguments: JsonObject) -> bool:
        """Whether its `call_rules` say that this call only reads."""
        return self.call_rules is not None and self.call_rules.only_reads(arguments)


def relative_path(path: str, workspace: Path) -> str:
    """One spelling for each path: relative if it lies in the workspace, and otherwise absolute."""
    full = PurePosixPath("/" + normpath(workspace / path).lstrip("/"))
    return str(full.relative_to(workspace) if full.is_relative_to(workspace) else full)
