"""The plain harness, which leaves every choice to the model."""

from appliance.agent.conversation import Conversation
from appliance.agent.harness.protocol import HarnessContext, terms_of_run
from appliance.agent.prompts.phrases import phrase
from appliance.core.chat import ChatRequest, Message, Reply
from appliance.core.events import Briefed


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
            opening="\n\n".join([*news, self._statement(state.asked.task), *terms_of_run(state)]),
        )

    def _statement(self, task: str) -> str:
        return task

    def render(self, conversation: Conversation) -> ChatRequest:
        assert conversation.brief is not None
        messages = (*conversation.brief.head, *(entry.message for entry in conversation.entries))
        return ChatRequest(messages=messages, tools=conversation.brief.tools)

    def read(self, reply: Reply) -> Message:
        return reply.message

    async def intervene(self) -> bool:
        return False
