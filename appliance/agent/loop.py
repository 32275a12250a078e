"""The loop. Each pass reads the run's state, does the one thing that it calls for, and records what happened.

Nothing is carried from one pass to the next, so a run resumes from its log by simply entering the loop again.
"""

import time
from dataclasses import dataclass

from appliance.agent.completion import CompletionCheck
from appliance.agent.context.budget import Context
from appliance.agent.gate.gate import Gate
from appliance.agent.harness import choosing
from appliance.agent.harness.protocol import Harness
from appliance.agent.journal import Journal
from appliance.agent.limits import exceeded, tokens_left
from appliance.agent.model_calls import ask, consult
from appliance.agent.prompts.phrases import phrase
from appliance.core.chat import ChatRequest, Message, Model, ModelInfo, Reply, Sampling
from appliance.core.errors import ContextError
from appliance.core.events import Consulted, Replied
from appliance.core.run import RunFailure


@dataclass(frozen=True)
class Loop:
    journal: Journal
    model: Model
    harness: Harness
    context: Context
    gate: Gate
    completion: CompletionCheck
    info: ModelInfo
    """The model that the context was made for."""
    sampling: Sampling
    reasoning_tokens: int | None

    async def run(self) -> RunFailure | None:
        """Work until there is an answer or a question for a person, or else return why the run has failed."""
        while (state := self.journal.state).status == "running" and state.answer is None:
            if not state.attempt.briefed:
                await self.harness.open()
            elif state.pending:
                await self.gate.advance()
            elif state.proposal:
                await self.journal.record(await self.completion.weigh(state.proposal))
            elif failure := exceeded(self.journal):
                return failure
            else:
                with self.journal.stepping():
                    await self._step()
        return None

    async def _step(self) -> None:
        request, spending = await self.context.next_request()
        request, began = self._prepared(request), time.monotonic()
        try:
            reply = await (self._chosen if choosing.offers_reply(request) else self._free)(request)
        except ContextError as refusal:
            # A server's count can only be estimated, and its window may be smaller than the config says.
            await self.context.narrow(refusal)
            return
        told = reply.model_dump(include={"finish", "malformed", "usage", "effort"})
        step, seconds = self.journal.state.steps + 1, time.monotonic() - began
        await self.journal.record(Replied(step=step, message=reply.message, context=spending, seconds=seconds, **told))

    def _prepared(self, request: ChatRequest) -> ChatRequest:
        state = self.journal.state
        settings = state.asked.settings
        limits = request.max_tokens, settings.reply_tokens, max(1, tokens_left(self.journal))
        update = {
            "max_tokens": min(filter(None, limits)),
            "sampling": self.sampling,
            "reasoning_tokens": self.reasoning_tokens,
            "distinct_calls": True,
            "prepared_for": self.info,
        }
        only_answers = state.attempt.last_nudge == "schema" or settings.tools == ()
        if settings.answer_schema is not None and only_answers and self.info.patterns:
            # Only now: a schema forced while there is work to do would keep the model from doing it.
            update |= {"json_schema": settings.answer_schema, "tool_choice": "none"}
        return request.model_copy(update=update)

    async def _free(self, request: ChatRequest) -> Reply:
        reply = await ask(self.model, self.journal, request)
        if reply.written_call and self.info.patterns and request.tool_choice == "auto":
            return await self._made_or_left(request, reply)
        return reply

    async def _chosen(self, request: ChatRequest) -> Reply:
        if request.tool_choice == "auto":
            choice, began = choosing.for_choice(request, self.journal.state), time.monotonic()
            if not choosing.chose_words(reply := await ask(self.model, self.journal, choice)):
                return reply
            seconds = time.monotonic() - began
            await self.journal.record(
                Consulted(purpose="next step", messages=(), reply=choosing.NAME, usage=reply.usage, seconds=seconds)
            )
        return await ask(self.model, self.journal, choosing.for_words(request))

    async def _made_or_left(self, request: ChatRequest, written: Reply) -> Reply:
        """The reply spells out a call. The model is asked once, under a grammar, whether it meant to make it."""
        question = written.message, Message(role="user", content=phrase("written_call", name=written.written_call))
        choice = {"json_schema": {"enum": ["run", "example"]}, "tool_choice": "none", "max_tokens": 16}
        asking = request.model_copy(update={"messages": (*request.messages, *question)} | choice)
        try:
            meant = await consult(self.model, self.journal, "written call", asking, logged_from=-2)
        except ContextError:
            return written
        if meant.strip('"') != "run":
            return written
        making = {"tool_choice": "required", "only_tool": written.written_call}
        made = await ask(self.model, self.journal, request.model_copy(update=making), live=False)
        return made.model_copy(update={"usage": made.usage + written.usage}) if made.message.calls else written
