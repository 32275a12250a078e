"""What the model is shown: a view of the log."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

from appliance.core.chat import ChatRequest, Message
from appliance.core.events import Briefed, Trimmed
from appliance.core.run import Mode


@dataclass(frozen=True)
class Entry:
    seq: int
    kind: Literal["task", "reply", "result", "cleared", "nudge", "recap"]
    message: Message
    task: str = ""
    """For an opening, the person's own words."""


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
    news: tuple[str, ...] = ()
    """What has become of the run's changes, which the model has yet to be told."""
    cut_tasks: tuple[str, ...] = ()
    """The person's words in the openings that were dropped."""

    def request(self) -> ChatRequest:
        assert self.brief is not None
        messages = (*self.brief.head, *(entry.message for entry in self.entries))
        return ChatRequest(messages=messages, tools=self.brief.tools)

    def has_told(self, text: str) -> bool:
        """Whether an opening that the model can still see holds this text."""
        return any(text in entry.message.content for entry in self.entries if entry.kind == "task")

    def last_told(self, heading: str) -> str:
        """The paragraph that begins so, in the latest opening that has one."""
        openings = (entry.message.content for entry in reversed(self.entries) if entry.kind == "task")
        return next((part for text in openings for part in text.split("\n\n") if part.startswith(heading)), "")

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
        tasks = (entry.task for entry in self.entries if entry.task and entry.seq in dropped)
        return replace(self, entries=tuple(entries), cut_tasks=(*self.cut_tasks, *tasks))
