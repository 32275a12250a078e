"""What goes into a person's memory, and what `recall` brings back."""

from dataclasses import dataclass
from datetime import date

CHANGING_TOOLS = ("remember", "forget")


@dataclass(frozen=True)
class Statement:
    """A fact as someone gives it, for the first time or as a correction."""

    name: str
    text: str
    source: str | None = None
    expires: str | None = None
    preference: bool | None = None
    """None leaves it as it is."""


@dataclass(frozen=True)
class Exchange:
    """One message of an earlier conversation, with its answer."""

    day: date
    text: str
