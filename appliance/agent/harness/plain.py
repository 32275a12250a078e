"""How a run is put to a model. The plain harness leaves every choice to the model."""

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
    settings, earlier = state.asked.settings, state.conversation.brief
    lines = [phrase("keep", text=text) for text in state.asked.keep]
    if settings.attached and not briefly:
        lines.append(phrase("attached", paths=", ".join(settings.attached)))
    if settings.mode == "plan":
        lines += [phrase("plan_mode")] * (settings.tools != ())
    elif earlier and phrase("plan_mode") in earlier.opening:
        lines.append(phrase("may_change"))
    if settings.folders:
        lines.append(phrase("folders", folders=", ".join(map(str, settings.folders))))
    if settings.check and not briefly:
        lines.append(phrase("check", command=settings.check))
    if settings.answer_schema is not None:
        lines.append(phrase("schema", schema=json.dumps(settings.answer_schema, ensure_ascii=False)))
    return lines


class PlainHarness:
    def __init__(self, context: HarnessContext) -> None:
        self._context = context

    async def brief(self) -> Briefed:
        context = self._context
        state = context.journal.state
        general = phrase("no_tools") if state.asked.settings.tools == () else context.profile.instructions
        system = "\n\n".join(filter(None, (general, context.instructions)))
        # A conversation is told again only what has changed, or has been cut.
        told = [entry.message.content for entry in state.conversation.entries if entry.kind == "task"]
        news = [part for part in await context.memory_index.parts(state.asked.task) if not any(part in t for t in told)]
        return Briefed(
            profile=context.profile_name,
            head=(Message(role="system", content=system),),
            tools=context.gate.offered(read_only=state.asked.settings.mode == "plan"),
            opening="\n\n".join([*news, state.asked.task, *terms_of_run(state)]),
        )

    def render(self, conversation: Conversation) -> ChatRequest:
        assert conversation.brief is not None
        messages = (*conversation.brief.head, *(entry.message for entry in conversation.entries))
        return ChatRequest(messages=messages, tools=conversation.brief.tools)

    def read(self, reply: Reply) -> Message:
        return reply.message

    async def intervene(self) -> bool:
        return False
