"""What the model is shown: a view of the log."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

from appliance.core.chat import Message
from appliance.core.events import Briefed, Trimmed
from appliance.core.run import Mode


@dataclass(frozen=True)
class Entry:
    seq: int
    kind: Literal["task", "reply", "result", "cleared", "nudge", "recap"]
    message: Message
    task: str = ""
    """For an opening, the part of it that states the task."""


@dataclass(frozen=True)
class Conversation:
    brief: Briefed | None = None
    entries: tuple[Entry, ...] = ()
    seen: dict[str, str] = field(default_factory=dict)
    lines_known: dict[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    todo: tuple[str, ...] = ()
    mode: Mode | None = None
    """The mode in which the model was last briefed."""

    def adding(self, entry: Entry) -> Self:
        return replace(self, entries=(*self.entries, entry))

    def trimmed(self, cut: Trimmed) -> Self:
        dropped = set(cut.dropped)
        recap_at = max(dropped) if dropped and cut.recap else None
        entries = []
        for entry in self.entries:
            if entry.seq == recap_at:
                entries.append(Entry(entry.seq, "recap", Message(role="user", content=cut.recap or "")))
            elif entry.seq in cut.cleared and entry.seq not in dropped:
                message = entry.message.model_copy(update={"content": cut.cleared[entry.seq], "images": ()})
                entries.append(Entry(entry.seq, "cleared", message))
            elif entry.seq not in dropped:
                entries.append(entry)
        return replace(self, entries=tuple(entries))
