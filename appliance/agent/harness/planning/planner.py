"""Asking for plans until two agree or a test passes, and handing the chosen one to the loop as the model's reply.

A small model reasons far better in a short prompt with no tools, and writes a file's new text better than a call that
edits it. Its mistakes vary with the prompt, so two differently worded prompts seldom make the same one.
"""

import asyncio
import shlex
from collections.abc import Sequence
from dataclasses import replace

from appliance.agent import language
from appliance.agent.attempts import abandon
from appliance.agent.context.word_overlap import names
from appliance.agent.harness.planning import arithmetic, judging, mending, plans
from appliance.agent.harness.planning.judging import Problem
from appliance.agent.harness.planning.plans import VERBS, Form, Plan
from appliance.agent.harness.planning.problems import failing_test, in_dispute, mistaken_verbs, short_problem
from appliance.agent.harness.profile import Planning
from appliance.agent.harness.protocol import HarnessContext
from appliance.agent.harness.workspace_text import file_counts
from appliance.agent.limits import exceeded
from appliance.agent.model_calls import consult
from appliance.agent.prompts.phrases import phrase
from appliance.core.chat import ChatRequest, Message, Sampling, ToolCall
from appliance.core.errors import NotDoneError
from appliance.core.events import Replied
from appliance.core.value import JsonObject

_MOST_PLANS = 4
_MOST_CORRECTIONS = 2
_MOST_TOKENS = 900
_TEST_OUTPUT = 400


class Planner:
    def __init__(self, context: HarnessContext, planning: Planning) -> None:
        self._context = context
        self._planning = planning

    async def advance(self) -> bool:
        """True if it recorded a step. Otherwise the model's own loop goes on from what has been done."""
        state = self._context.journal.state
        brief, attempt = state.conversation.brief, state.attempt
        if not brief or state.proposal or exceeded(self._context.journal):
            return False
        if not (problem := short_problem(state.asked.task, brief)):
            return False
        if attempt.planned_answer is not None:
            return await self._conclude(problem, attempt.planned_answer)
        if len(state.conversation.entries) > 1 or attempt.last_nudge:
            return False
        if test := self._test(problem):
            return await self._try_repair(problem, *test)
        plan = await self._agreed(problem)
        if not plan.actions and language.has_negation(plan.answer) and self._may_lie_elsewhere(problem):
            return False
        await self._reply(plan, [action.call for action in plan.actions])
        return True

    async def _conclude(self, problem: Problem, answer: str) -> bool:
        """After a plan's calls."""
        journal = self._context.journal
        *changes, last = results = journal.state.attempt.results
        if all(result.outcome == "ok" for result in results):
            await self._reply(Plan("", (), answer), [])
            return True
        if not (self._test(problem) and last.outcome == "error" and all(each.outcome == "ok" for each in changes)):
            return False
        output = last.output.removesuffix(phrase("compare_with_task", task=problem.task)).strip()
        await abandon(self._context.stage, journal, output[-_TEST_OUTPUT:])
        return True

    async def _try_repair(self, problem: Problem, command: list[str], sources: list[str]) -> bool:
        failures = [why.reason for _, why in self._context.journal.state.abandoned]
        if len(failures) >= _MOST_PLANS:
            raise NotDoneError(f"the test still failed after {len(failures)} repairs, with: {failures[-1]}")
        remark = phrase("repair_failed", output=failures[-1]) if failures else phrase("repair")
        plan = await self._ask(problem, len(failures), Form(only_writing=sources), remark)
        actions = mending.without_idle_actions(plan, problem).actions if plan else ()
        if not plan or not actions:
            await abandon(self._context.stage, self._context.journal, failures[-1] if failures else "no change")
            return True
        await self._reply(plan, [*(action.call for action in actions), ("shell", {"command": shlex.join(command)})])
        return True

    async def _agreed(self, problem: Problem) -> Plan:
        made: list[Plan] = []
        sound: list[Plan] = []
        why = "no two agreed"
        for wordings in ((0, 1), *((number,) for number in range(2, _MOST_PLANS))):
            for plan in await self._ask_together(problem, wordings, self._form(problem, made[:2])):
                made.append(plan)
                plan = mending.mended(plan, problem)
                absent = judging.missing(plan, problem)
                if absent and len(absent) == len(plan.actions) and names(problem.task, absent[0]):
                    plan = Plan(plan.notes, (), phrase("no_such_file", path=absent[0]))
                if fault := judging.fault(plan, problem):
                    why = f"in one, {fault}"
                elif any(other.deleted and other.deleted < plan.deleted for other in sound):
                    why = "they differed in what to delete"
                elif same := next((other for other in sound if judging.agree(other, plan, problem)), None):
                    return judging.closer_to_the_files(same, plan, problem)
                else:
                    sound.append(plan)
        raise NotDoneError(f"the model is unsure, so nothing was changed. It made {_MOST_PLANS} plans, and {why}")

    def _form(self, problem: Problem, earlier: Sequence[Plan]) -> Form:
        task = problem.task
        # What reads as a question, such as "Could you note this?", is a request if both plans took it for one.
        requested = bool(earlier) and all(language.claims_change(plan.answer, also_passive=False) for plan in earlier)
        may_change = not language.only_asks(task) or (requested and not language.has_negation(task))
        barred = mistaken_verbs(earlier, problem)
        if not language.asks_to_delete(task):
            barred.add("DELETE")
        if not may_change or self._context.journal.state.asked.settings.mode == "plan":
            barred = set(VERBS)
        return Form(verbs=[verb for verb in VERBS if verb not in barred], items=in_dispute(earlier, problem))

    async def _ask_together(self, problem: Problem, wordings: Sequence[int], form: Form) -> list[Plan]:
        """Replies are computed side by side more quickly than one after the other."""
        asking = [asyncio.create_task(self._ask(problem, wording, form)) for wording in wordings]
        try:
            return [plan for plan in await asyncio.gather(*asking) if plan]
        finally:
            for task in asking:
                task.cancel()
            await asyncio.gather(*asking, return_exceptions=True)

    async def _ask(self, problem: Problem, wording: int, form: Form, remark: str = "") -> Plan | None:
        context, form = self._context, replace(form, answer_word=language.word_for_answer(problem.task))
        head = [Message(role="system", content=self._planning.instructions)]
        for example in self._planning.examples:
            shown = Problem(example.task, tuple(example.files), {k: text for k, text in example.files.items() if text})
            head += [
                Message(role="user", content=_question(shown, 0)),
                Message(role="assistant", content=example.reply),
            ]
        known = [context.instructions, *await context.memory_index.parts(problem.task)]
        question = "\n\n".join(filter(None, [*known, _question(problem, wording), remark]))
        # The same question in the same form would only bring the same plan again.
        is_new_form = bool(form.items) and form.items != in_dispute((), problem)
        for _ in range(1 + _MOST_CORRECTIONS):
            request = ChatRequest(
                messages=(*head, Message(role="user", content=question)),
                tool_choice="none",
                pattern=form.pattern,
                max_tokens=_MOST_TOKENS,
                reasoning_tokens=0,
                sampling=Sampling(temperature=0 if wording < 2 or is_new_form else 0.6, seed=wording),
            )
            reply = await consult(context.model, context.journal, "planning", request, logged_from=-1)
            plan = plans.read(reply, problem.listing)
            if plan is None or not (begun := arithmetic.corrected(plan.notes)):
                return plan
            form = replace(form, begun=begun)
        return None

    async def _reply(self, plan: Plan, calls: Sequence[tuple[str, JsonObject]]) -> None:
        journal = self._context.journal
        step = journal.state.steps + 1
        made = tuple(
            ToolCall(id=f"plan{step % 100:02}{number:03}", name=name, arguments=arguments)
            for number, (name, arguments) in enumerate(calls)
        )
        message = Message(role="assistant", content="" if made else plan.answer, reasoning=plan.notes, calls=made)
        await journal.record(Replied(step=step, message=message, finish="stop", then=plan.answer))

    def _test(self, problem: Problem) -> tuple[list[str], list[str]] | None:
        return None if self._context.journal.state.asked.settings.mode == "plan" else failing_test(problem)

    def _may_lie_elsewhere(self, problem: Problem) -> bool:
        """Whether a question that the files did not answer has other places to be looked up in."""
        return language.only_asks(problem.task) and self._context.gate.allows("search_docs")


def _question(problem: Problem, wording: int) -> str:
    """Every other wording gives the task first as well, and the files in the opposite order."""
    filled = {path.rstrip("/").rpartition("/")[0] + "/" for path in problem.listing}
    paths = [path for path in problem.listing if path not in filled]
    files = "\n".join(
        f"{path}\n```\n{problem.texts[path]}```" if path in problem.texts else path
        for path in (paths[::-1] if wording % 2 else paths)
    )
    files = "\n".join([files, *file_counts(problem.listing, problem.task)])
    task = phrase("task", task=problem.task)
    parts = [task] * (wording % 2) + [phrase("planning_files", files=files), task]
    if (name := language.name_of(problem.task)) != "English":
        parts[-1] += " " + phrase("answer_in", language=name)
    return "\n\n".join(parts)
