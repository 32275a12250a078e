"""The harness of `ask`: a search, then a reply from what it found, unless the model wants to look further."""

from collections.abc import Mapping

from appliance.agent.conversation import Conversation
from appliance.agent.harness import grounding
from appliance.agent.harness.protocol import HarnessContext
from appliance.agent.prompts.phrases import phrase
from appliance.core.chat import ChatRequest, Message, Reply, Sampling, ToolSpec
from appliance.core.errors import ApplianceError
from appliance.core.events import Answered, Briefed
from appliance.core.knowledge import DOCUMENT_TOOLS, Passage, numbered

_LONGEST_QUERY = 10_000
_MOST_CALLS = 6


class AnsweringHarness:
    def __init__(self, context: HarnessContext) -> None:
        self._context = context
        profile = context.profile
        self._small = profile.guide.answering if profile.guide else None
        if not profile.guide and context.small_on_cpu and not self._has_fields:
            self._small = profile.answering

    async def brief(self) -> Briefed:
        context, small = self._context, self._small
        question, found = context.journal.state.asked.task, dict[int, Passage]()
        for query in dict.fromkeys((question, self._subject)):
            if await context.gate.look("search_docs", {"query": query[-_LONGEST_QUERY:]}) is None:
                raise ApplianceError("the search failed, or a rule or a hook does not allow `search_docs`")
            found |= self._found
        head = [Message(role="system", content=small.instructions if small else self._instructions)]
        if small:
            for example in small.examples:
                opening = phrase("question", text=example.text, question=example.question)
                head += [Message(role="user", content=opening), Message(role="assistant", content=example.answer)]
            text = "\n".join(sentence.text for sentence in self._shown)
        else:
            told = "\n".join(entry.message.content for entry in context.journal.state.conversation.entries)
            text = numbered({number: each for number, each in found.items() if numbered({number: each}) not in told})
        opening = "\n\n".join(filter(None, (context.instructions, phrase("question", text=text, question=question))))
        return Briefed(
            profile=context.profile_name, head=tuple(head), tools=self._tools, opening=opening, read_only=True
        )

    def render(self, conversation: Conversation) -> ChatRequest:
        assert conversation.brief is not None
        messages = (*conversation.brief.head, *(entry.message for entry in conversation.entries))
        if self._small:
            return ChatRequest(messages=messages, sampling=Sampling(temperature=0), stop=("\n",), reasoning_tokens=0)
        if len(self._context.journal.state.attempt.results) >= _MOST_CALLS:
            enough = Message(role="user", content=phrase("ask_enough", not_found=phrase("not_found")))
            return ChatRequest(messages=(*messages, enough), tools=conversation.brief.tools, tool_choice="none")
        return ChatRequest(messages=messages, tools=conversation.brief.tools)

    def read(self, reply: Reply) -> Message:
        said = reply.message.content.strip()
        if not self._small and reply.message.calls:
            return reply.message
        if not self._small or reply.finish == "length":
            return Message(role="assistant", content=said)
        sentence = grounding.support(said, self._context.journal.state.asked.task, self._shown)
        return Message(role="assistant", content=grounding.cited(said, sentence) if sentence else phrase("not_found"))

    async def intervene(self) -> bool:
        """Where the search found nothing that bears on the question, the model could only invent."""
        journal, small = self._context.journal, self._small
        if small:
            has_grounds = bool(self._found) and grounding.coverage(self._subject, self._found) >= small.coverage
        else:
            has_grounds = bool(journal.state.retrieved) or self._has_fields
        if has_grounds:
            return False
        await journal.record(Answered(answer=phrase("not_found")))
        return True

    @property
    def _subject(self) -> str:
        """A question that follows another, such as "And the year before?", may say little without it."""
        state = self._context.journal.state
        earlier = [entry.task for entry in state.start.conversation.entries if entry.kind == "task"]
        return " ".join([*earlier[-1:], state.asked.task])

    @property
    def _tools(self) -> tuple[ToolSpec, ...]:
        gate = self._context.gate
        return (
            ()
            if self._small
            else tuple(t for t in gate.offered(True) if t.name in DOCUMENT_TOOLS and gate.allows(t.name))
        )

    @property
    def _has_fields(self) -> bool:
        return self._context.gate.allows("query_docs")

    @property
    def _instructions(self) -> str:
        further = phrase("ask_fields" if self._has_fields else "ask_search")
        return f"{phrase('ask', not_found=phrase('not_found'))}\n{further}"

    @property
    def _found(self) -> Mapping[int, Passage]:
        return self._context.journal.state.last_retrieved

    @property
    def _shown(self) -> list[grounding.Sentence]:
        assert self._small
        return grounding.pick(self._context.journal.state.asked.task, self._found, self._small.shown_characters)
