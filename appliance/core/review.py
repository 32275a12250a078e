"""The one model of a review. The terminal, the page, messages and the model's own recap all draw on it."""

from typing import Literal

from pydantic import ConfigDict, Field

from appliance.core.value import Value

Kind = Literal["deleted", "replaced", "moved", "modified", "added"]
Version = Literal["before", "after", "now"]
"""A file as the run found it, as the run left it, or as it is in the folder at this moment."""
Of = Literal["staged", "applied"] | int
"""Which of a run's changes. A number names a set that was discarded or undone, or else a snapshot."""


class Loss(Value):
    """What a change does to content that was there before."""

    percent: int = 100
    """How much of it goes."""
    copy_at: str | None = None
    """Where an identical copy is, once the changes are made."""
    searched: bool = False
    """The whole workspace was searched for such a copy."""


class Item(Value):
    """One change. A move is one item, under its new path."""

    path: str
    kind: Kind
    """`replaced` is a file that something else takes the place of. A new file where one moved away is `added`."""
    moved_from: str | None = None
    only_moved: bool = False
    """It has no difference to show."""
    folder: bool = False
    files: int = 1
    """More than one only in a summary, where the item stands for that many in the folder `path`."""
    loss: Loss | None = None
    group: int | None = None
    """Items with the same number are applied or undone together."""
    conflict: str | None = None
    """Why it cannot be applied or undone now: who changed what, as the rest of a sentence about the path."""


class Summary(Value):
    """Any number of changes, short enough to read."""

    losses: tuple[Item, ...] = ()
    """Never cut short."""
    counts: dict[Kind, int] = Field(default_factory=dict)
    others: tuple[Item, ...] = ()
    """Where there are many of a kind, they are folded into their folders."""

    @property
    def total(self) -> int:
        return sum(self.counts.values())


class Standing(Value):
    """Where a run's changes stand."""

    staged: Summary = Summary()
    applied: Summary = Summary()
    """What an undo would reverse."""
    set_aside: tuple[int, ...] = ()
    """The sets that were discarded or undone and can be restored, the oldest first."""


class Settled(Value):
    """The conversation's line for one apply, undo, discard or restore."""

    seq: int
    at: float
    account: str


class Review(Value):
    model_config = ConfigDict(extra="ignore")

    of: Of
    snapshot: int
    summary: Summary
    items: tuple[Item, ...]
    """All of them, the losses first. There are none once applied changes can no longer be undone."""
    holds: tuple[str, ...] = ()
    """Why these changes must be seen, whatever the mode."""


class Difference(Value):
    """What one item does to its file."""

    patch: str = ""
    notes: tuple[str, ...] = ()
    """What a patch cannot say."""
    lines: tuple[str, ...] = ()
    """Marked as in a hunk, for what a patch passes over: a document's paragraphs, a workbook's cells, a fact."""
    too_long: bool = False
