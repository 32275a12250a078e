"""What every harness is given, and what the loop asks of it."""

import json
from dataclasses import dataclass
from typing import Protocol

from appliance.agent.context.memory_index import MemoryIndex
from appliance.agent.conversation import Conversation
from appliance.agent.gate.gate import Gate
from appliance.agent.harness.profile import Profile
from appliance.agent.journal import Journal
from appliance.agent.prompts.phrases import phrase
from appliance.agent.state import RunState
from appliance.core.chat import ChatRequest, Message, Model, Reply
from appliance.core.events import Briefed
from appliance.core.stage import Stage


@dataclass(frozen=True)
class HarnessContext:
    """What a harness has to work with."""

    journal: Journal
    model: Model
    gate: Gate
    stage: Stage
    profile: Profile
    profile_name: str
    instructions: str
    """The owner's own, from AGENTS.md and the agent file."""
    memory_index: MemoryIndex
    window: int
    environment: str = ""
    """A sentence on what the run's Python environment holds."""
    shows_examples: bool = False
    small_on_cpu: bool = False


class Harness(Protocol):
    async def brief(self) -> Briefed:
        """Open an attempt at what was asked."""

    def render(self, conversation: Conversation) -> ChatRequest: ...

    def read(self, reply: Reply) -> Message:
        """The reply, with the calls that it makes."""

    async def intervene(self) -> bool:
        """Called before each step. True if it recorded something that changes what happens next."""


def terms_of_run(state: RunState, briefly: bool = False) -> list[str]:
    """What the model must know of the run's settings. It follows the task, so that the head stays the same.

    `briefly` is for a small model that only answers, and would copy from the check and the paths.
    """
    settings = state.asked.settings
    lines = [phrase("keep", text=text) for text in state.asked.keep]
    if state.follows_stop and not briefly:
        lines.append(phrase("after_cancelled"))
    if state.asked.files and settings.scratch and not briefly:
        lines.append(phrase("sent", paths=", ".join(state.asked.files)))
    if state.asked.sent_again:
        lines.append(phrase("sent_again", paths=", ".join(state.asked.sent_again)))
    if settings.attached and not briefly:
        lines.append(phrase("attached", paths=", ".join(settings.attached)))
    if settings.mode == "plan" and settings.tools != ():
        lines.append(phrase("plan_mode"))
    elif settings.mode != "plan" and state.conversation.mode == "plan":
        lines.append(phrase("may_change"))
    if settings.folders:
        lines.append(phrase("folders", folders=", ".join(map(str, settings.folders))))
    if settings.check and not briefly:
        lines.append(phrase("check", command=settings.check))
    if settings.answer_schema is not None:
        lines.append(phrase("schema", schema=json.dumps(settings.answer_schema, ensure_ascii=False)))
    return lines
