"""The parts of a run's state that say how far it has got: what it has spent, its attempt, and its current reply."""

import json
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from appliance.agent.conversation import Conversation
from appliance.core import events as e
from appliance.core.chat import ToolCall
from appliance.core.stage import Change

_RECENT_CALLS = 12


class Fingerprint(NamedTuple):
    call: int
    result: int


def fingerprint(call: ToolCall, digest: str, snapshot: int) -> Fingerprint:
    """Equal for two calls with the same arguments and result, between which no file changed."""
    return Fingerprint(hash((call.name, json.dumps(call.arguments, sort_keys=True))), hash((digest, snapshot)))


@dataclass
class Spent:
    """What counts against the limits."""

    steps: int = 0
    seconds: float = 0
    tokens: int = 0
    malformed: int = 0
    denials: int = 0
    checks: int = 0
    verifications: int = 0
    idle: int = 0
    """Replies since one of them made progress."""
    known: set[int] = field(default_factory=set)
    recent: deque[Fingerprint] = field(default_factory=lambda: deque(maxlen=_RECENT_CALLS))

    @property
    def repeats(self) -> int:
        return self.recent.count(self.recent[-1]) if self.recent else 0

    def note_result(self, result: e.ToolFinished, changed_files: bool) -> None:
        """Progress is a change or a finding that is new. A failure that changes nothing is neither, nor is silence."""
        if changed_files or (result.outcome == "ok" and not result.empty):
            seen = hash((result.call.name, json.dumps(result.call.arguments, sort_keys=True), result.output))
            if seen not in self.known:
                self.known.add(seen)
                self.idle = 0

    def note_call(self, call: Fingerprint) -> None:
        """A call that is made again and gives something new shows progress, as polling does, and so ends any loop."""
        if call not in self.recent and any(earlier.call == call.call for earlier in self.recent):
            self.recent.clear()
        self.recent.append(call)


@dataclass(frozen=True)
class Mark:
    """A place to come back to."""

    conversation: Conversation
    snapshot: int
    staged: tuple[Change, ...] = ()


@dataclass
class Attempt:
    briefed: bool = False
    results: list[e.ToolFinished] = field(default_factory=list)
    unsearched: tuple[str, ...] = ()
    """What the latest search says of the matching documents that it did not show."""
    last_nudge: str | None = None


@dataclass
class Turn:
    """One reply, while its calls are carried out."""

    dropped: str | None = None
    """What was wrong with a further call, which could not be read."""
    finished: list[Fingerprint] = field(default_factory=list)
