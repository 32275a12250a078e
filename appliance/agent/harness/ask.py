"""The harness of `ask`: a search, then a reply from what it found, unless the model wants to look further."""

from appliance.agent.conversation import Conversation
from appliance.agent.harness.examples import example_turns
from appliance.agent.harness.profile import Example
from appliance.agent.harness.protocol import HarnessContext
from appliance.agent.prompts.phrases import phrase
from appliance.core.chat import ChatRequest, Message
from appliance.core.errors import ApplianceError
from appliance.core.events import Answered, Briefed
from appliance.core.knowledge import DOCUMENT_TOOLS, Passage, numbered

_LONGEST_QUERY = 10_000
_MOST_CALLS = 6


class AnsweringHarness:
    def __init__(self, context: HarnessContext) -> None:
        self._context = context

    async def open(self) -> None:
        context = self._context
        journal, gate = context.journal, context.gate
        question, has_fields = journal.state.asked.task, gate.allows("query_docs")
        instructions = [
            phrase("ask", not_found=phrase("not_found")),
            phrase("ask_fields" if has_fields else "ask_search"),
        ]
        passages = numbered(await self._new_passages())
        text = "\n\n".join([passages, *(f"({note}.)" for note in journal.state.attempt.unsearched)])
        opening = phrase("question", text=text, question=question)
        tools = [tool for tool in gate.offered(True) if gate.allows(tool.name)]
        examples = example_turns(context.profile.ask_examples, tools, _example_opening, context.window)
        brief = Briefed(
            profile=context.profile_name,
            head=(Message(role="system", content="\n".join(instructions)), *examples),
            tools=tuple(sorted(tools, key=lambda tool: tool.name not in DOCUMENT_TOOLS)),
            opening="\n\n".join(
                filter(None, (phrase("examples_end") if examples else "", context.instructions, opening))
            ),
            read_only=True,
        )
        await journal.record(brief)
        if not (journal.state.retrieved or has_fields):
            # With nothing that bears on the question, the model could only invent.
            await journal.record(Answered(answer=phrase("not_found")))

    def render(self, conversation: Conversation) -> ChatRequest:
        request = conversation.request()
        if len(self._context.journal.state.attempt.results) < _MOST_CALLS:
            return request
        enough = Message(role="user", content=phrase("ask_enough", not_found=phrase("not_found")))
        return request.model_copy(update={"messages": (*request.messages, enough), "tool_choice": "none"})

    async def _new_passages(self) -> dict[int, Passage]:
        """A question such as "And the year before?" says little alone, so it is also searched with the last one."""
        state, found = self._context.journal.state, dict[int, Passage]()
        earlier = [entry.task for entry in state.start.conversation.entries if entry.kind == "task"]
        for query in dict.fromkeys((state.asked.task, " ".join([*earlier[-1:], state.asked.task]))):
            if await self._context.gate.look("search_docs", {"query": query[-_LONGEST_QUERY:]}) is None:
                raise ApplianceError("the search failed, or a rule or a hook does not allow `search_docs`")
            found |= self._context.journal.state.last_retrieved
        told = "\n".join(entry.message.content for entry in state.conversation.entries)
        return {number: each for number, each in found.items() if numbered({number: each}) not in told}


def _example_opening(example: Example) -> str:
    passages = [Passage(collection="", source=path, text=text) for path, text in example.files.items()]
    question = phrase("question", text=numbered(dict(enumerate(passages, 1))), question=example.task)
    return f"{phrase('example')}\n\n{question}"
