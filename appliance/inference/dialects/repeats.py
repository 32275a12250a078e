"""Noticing that a reply's calls repeat one another, or that one call's arguments go round in a circle."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from appliance.core.chat import ToolSpec
from appliance.core.repetition import repeats_itself
from appliance.inference.dialects.calls import read_calls
from appliance.inference.dialects.family import CallForm

CIRCLING = "A tool call was stopped and not run, as its arguments kept repeating the same passage."
LOOK_EVERY = 64
"""Tokens between two looks for a circle."""


@dataclass
class Repeats:
    tools: Mapping[str, ToolSpec]
    call_ends: list[int] = field(default_factory=list)
    """The reply's length in tokens after each distinct call."""
    repeated: bool = False
    circling: bool = False

    def note(self, written: str, form: CallForm, tokens: int) -> bool:
        """Whether the reply should end with these calls, at this length."""
        if tokens % LOOK_EVERY == 0 and repeats_itself(written):
            self.circling = True
        elif not form.last and written.rstrip().endswith(form.close.strip()):
            calls = [(call.name, call.arguments) for call in read_calls(written, 0, form, self.tools).calls]
            if len(calls) > len(self.call_ends):
                self.repeated = bool(self.call_ends) and calls[-1] in calls[:-1]
                self.call_ends += [] if self.repeated else [tokens]
        return self.repeated or self.circling
