"""The loop. Each pass reads the run's state, does the one thing that it calls for, and records what happened.

Nothing is carried from one pass to the next, so a run resumes from its log by simply entering the loop again.
"""

import time
from dataclasses import dataclass

from appliance.agent.completion import CompletionCheck
from appliance.agent.context.budget import Context
from appliance.agent.gate.gate import Gate
from appliance.agent.harness.protocol import Harness
from appliance.agent.journal import Journal
from appliance.agent.limits import exceeded, tokens_left
from appliance.agent.model_calls import ask, consult
from appliance.agent.prompts.phrases import phrase
from appliance.core.chat import ChatRequest, Message, Model, ModelInfo
from appliance.core.errors import ContextError, ModelError, UsageError
from appliance.core.events import Replied
from appliance.core.run import RunFailure, Spending


@dataclass(frozen=True)
class Loop:
    journal: Journal
    model: Model
    harness: Harness
    context: Context
    gate: Gate
    completion: CompletionCheck
    info: ModelInfo
    """The model that the harness and the context were made for."""
    aids: bool
    defaults: ChatRequest
    """Its sampling and reasoning budget hold where the harness and the run choose none."""

    async def run(self) -> RunFailure | None:
        """Work until there is an answer or a question for a person, or else return why the run has failed."""
        while (state := self.journal.state).status == "running" and state.answer is None:
            if not state.attempt.briefed:
                await self.journal.record(await self.harness.brief())
            elif state.pending:
                await self.gate.advance()
            elif await self.harness.intervene():
                continue
            elif state.proposal:
                await self.journal.record(await self.completion.weigh(state.proposal))
            elif failure := exceeded(self.journal):
                return await self._with_summary(failure)
            else:
                with self.journal.stepping():
                    await self.journal.record(await self._step())
        return None

    async def _with_summary(self, failure: RunFailure) -> RunFailure:
        """A run that is out of steps still fails, but the owner learns how far it got."""
        if not (self.aids and failure.code == "max_steps" and self.journal.state.attempt.results):
            return failure
        question = Message(role="user", content=phrase("closing_summary"))
        try:
            request, _ = await self.context.next_request()
            update = {"messages": (*request.messages, question), "tool_choice": "none", "max_tokens": 160}
            request = request.model_copy(update=update | {"reasoning_tokens": 0})
            summary = await consult(self.model, self.journal, "closing summary", request, logged_from=-1)
        except (ModelError, UsageError):
            return failure
        return RunFailure(code=failure.code, message=f"{failure.message}. The model's own summary: {summary}")

    async def _step(self) -> Replied:
        while True:
            request, spending = await self.context.next_request()
            try:
                return await self._ask(request, spending)
            except ContextError as refusal:
                # A server's count can only be estimated, and its window may be smaller than the config says.
                await self.context.narrow(refusal)

    async def _ask(self, request: ChatRequest, spending: Spending) -> Replied:
        state, began = self.journal.state, time.monotonic()
        settings = state.asked.settings
        allowed = min(filter(None, (request.max_tokens, settings.reply_tokens, max(1, tokens_left(self.journal)))))
        sampling = request.sampling.over(self.defaults.sampling)
        turned_back = state.attempt.last_nudge == "malformed" and not state.attempt.required
        if self.aids and (turned_back or state.spent.repeats > 1):
            sampling = request.sampling  # The model's own is less likely to go the same way again.
        request = request.model_copy(
            update={"max_tokens": allowed, "sampling": settings.sampling.over(sampling), "prepared_for": self.info}
        )
        if self.aids:
            request = request.model_copy(update={"distinct_calls": True})
        if required := state.attempt.required:
            barred = tuple(tool.name for tool in request.tools if tool.name not in required)
            only = required[0] if len(required) == 1 else None
            request = request.model_copy(update={"tool_choice": "required", "only_tool": only, "barred_tools": barred})
        if request.reasoning_tokens is None:
            request = request.model_copy(update={"reasoning_tokens": self.defaults.reasoning_tokens})
        only_answers = state.attempt.last_nudge == "schema" or settings.tools == ()
        if settings.answer_schema is not None and only_answers and self.info.patterns:
            # Only now: a schema forced while there is work to do would keep a small model from doing it.
            update = {"json_schema": settings.answer_schema, "pattern": None, "tool_choice": "none"}
            request = request.model_copy(update=update)
        reply = await ask(self.model, self.journal, request, cut_repeats=self.aids)
        return Replied(
            step=state.steps + 1,
            message=self.harness.read(reply),
            finish=reply.finish,
            malformed=reply.malformed,
            usage=reply.usage,
            effort=reply.effort,
            context=spending,
            seconds=time.monotonic() - began,
        )
