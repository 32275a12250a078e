"""What a harness is given, and what the loop asks of it."""

from dataclasses import dataclass
from typing import Protocol

from appliance.agent.context.memory_index import MemoryIndex
from appliance.agent.conversation import Conversation
from appliance.agent.gate.gate import Gate
from appliance.agent.harness.profile import Profile
from appliance.agent.journal import Journal
from appliance.core.chat import ChatRequest


@dataclass(frozen=True)
class HarnessContext:
    journal: Journal
    gate: Gate
    profile: Profile
    profile_name: str
    instructions: str
    """The owner's own, from AGENTS.md and the agent file."""
    memory_index: MemoryIndex
    window: int
    environment: str
    """A sentence on what the run's Python environment holds."""
    quotes_workspace: bool
    """Some of the instructions are from the workspace's AGENTS.md."""


class Harness(Protocol):
    async def open(self) -> None:
        """Record how the latest message is put to the model."""

    def render(self, conversation: Conversation) -> ChatRequest: ...
