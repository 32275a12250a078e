"""The harness of `ask`: one search, then one reply from what it found."""

from collections.abc import Mapping

from appliance.agent.conversation import Conversation
from appliance.agent.harness import grounding
from appliance.agent.harness.protocol import HarnessContext
from appliance.agent.prompts.phrases import phrase
from appliance.core.chat import ChatRequest, Message, Reply, Sampling
from appliance.core.errors import ApplianceError
from appliance.core.events import Answered, Briefed
from appliance.core.knowledge import Passage, numbered

_LONGEST_QUERY = 10_000


class AnsweringHarness:
    def __init__(self, context: HarnessContext) -> None:
        self._context = context
        self._small = context.profile.guide.answering if context.profile.guide else None

    async def brief(self) -> Briefed:
        context, small = self._context, self._small
        question = context.journal.state.asked.task
        if await context.gate.look("search_docs", {"query": question[:_LONGEST_QUERY]}) is None:
            raise ApplianceError("the search failed, or a rule or a hook does not allow `search_docs`")
        head = [
            Message(
                role="system", content=small.instructions if small else phrase("ask", not_found=phrase("not_found"))
            )
        ]
        text = numbered(self._found)
        if small:
            for example in small.examples:
                opening = phrase("question", text=example.text, question=example.question)
                head += [Message(role="user", content=opening), Message(role="assistant", content=example.answer)]
            text = "\n".join(sentence.text for sentence in self._shown)
        opening = "\n\n".join(filter(None, (context.instructions, phrase("question", text=text, question=question))))
        return Briefed(profile=context.profile_name, head=tuple(head), tools=(), opening=opening, read_only=True)

    def render(self, conversation: Conversation) -> ChatRequest:
        assert conversation.brief is not None
        messages = (*conversation.brief.head, *(entry.message for entry in conversation.entries))
        if self._small:
            return ChatRequest(messages=messages, sampling=Sampling(temperature=0), stop=("\n",), reasoning_tokens=0)
        return ChatRequest(messages=messages)

    def read(self, reply: Reply) -> Message:
        said = reply.message.content.strip()
        if not self._small or reply.finish == "length":
            return Message(role="assistant", content=said)
        sentence = grounding.support(said, self._context.journal.state.asked.task, self._shown)
        return Message(role="assistant", content=grounding.cited(said, sentence) if sentence else phrase("not_found"))

    async def intervene(self) -> bool:
        """Where the search found nothing that bears on the question, the model could only invent."""
        journal, small = self._context.journal, self._small
        if self._found and (not small or grounding.coverage(journal.state.asked.task, self._found) >= small.coverage):
            return False
        await journal.record(Answered(answer=phrase("not_found")))
        return True

    @property
    def _found(self) -> Mapping[int, Passage]:
        return self._context.journal.state.last_retrieved

    @property
    def _shown(self) -> list[grounding.Sentence]:
        assert self._small
        return grounding.pick(self._context.journal.state.asked.task, self._found, self._small.shown_characters)
