"""The standard harness: the model's own loop, opened with what it would otherwise spend steps to learn."""

from collections.abc import Mapping
from datetime import date
from math import inf

from appliance.agent import language
from appliance.agent.context.survey import Lines, spell, survey
from appliance.agent.harness.bad_edits import appending_if_meant, faults_of_earlier_edits, take_back_bad_edit
from appliance.agent.harness.plain import PlainHarness
from appliance.agent.harness.planning.planner import Planner
from appliance.agent.harness.planning.problems import show_neighbours
from appliance.agent.harness.profile import Planning
from appliance.agent.harness.required_query import require_query
from appliance.agent.harness.worked_examples import example_turns
from appliance.agent.harness.workspace_text import file_text, listing_text
from appliance.agent.prompts.phrases import phrase
from appliance.core.chat import Message, Reply
from appliance.core.events import Briefed

_WINDOW_FOR_PLANS = 4096
_MOST_LISTED = 60
_MOST_SHOWN_CHARACTERS = 24_000
_MOST_LINES_FOR_SMALL = 80
"""It takes a minute to read a longer log, and overlooks the line that matters. It does better with an excerpt."""


class StandardHarness(PlainHarness):
    async def brief(self) -> Briefed:
        """Whatever varies goes into the opening, so that one cached head serves every task, folder and day."""
        context = self._context
        state = context.journal.state
        asked, earlier = state.asked, state.conversation
        plain = await super().brief()
        if asked.settings.tools == ():
            return plain
        room = min(context.window // 2, _MOST_SHOWN_CHARACTERS)
        most_lines = _MOST_LINES_FOR_SMALL if context.small_on_cpu else inf
        found = await survey(
            asked.task, context.gate.preview, room, search=True, attached=asked.settings.attached, most_lines=most_lines
        )
        if self._planning and not earlier.entries:
            await show_neighbours(found, asked.task, context.gate.preview)
        examples = example_turns(context.profile.worked_examples, plain.tools) if context.shows_examples else ()
        parts = [phrase("examples_end")] if examples else []
        parts.append(phrase("today", date=date.today()))
        if context.environment:
            parts.append(context.environment)
        if found.listing.paths or found.listing.complete:
            parts.append(listing_text(found.listing, asked.task, min(_MOST_LISTED, context.window // 100)))
        parts += [file_text(path, lines, found.tallies.get(path)) for path, lines in found.shown.items()]
        told = [entry.message.content for entry in earlier.entries if entry.kind == "task"]
        news = [part for part in parts if not any(part in opening for opening in told)]
        may_propose = any(tool.name == "propose_task" for tool in plain.tools)
        hints = _scheduling_hints(asked.task, found.shown) if may_propose else []
        hints += [phrase("edit_taken_back", reason=fault) for fault in faults_of_earlier_edits(state)]
        return plain.model_copy(
            update={
                "head": (*plain.head, *examples),
                "opening": "\n\n".join([*news, plain.opening, *hints]),
                "listing": found.listing.paths,
                "shown": found.shown,
                "seen": found.seen,
            }
        )

    @property
    def _planning(self) -> Planning | None:
        """For a run that has the built-in tools and no more, and owes nothing but an answer in words."""
        context = self._context
        asked, planning = context.journal.state.asked, context.profile.planning
        settings = asked.settings
        if not (planning and context.small_on_cpu) or "planning" in context.profile.without:
            return None
        if context.window < _WINDOW_FOR_PLANS or context.gate.allows("load_skill"):
            return None
        own_terms = settings.tools is not None or settings.mcp or settings.folders or settings.attached or asked.keep
        return None if own_terms or settings.answer_schema is not None or settings.report else planning

    def read(self, reply: Reply) -> Message:
        state = self._context.journal.state
        if not (self._context.small_on_cpu and (brief := state.conversation.brief)):
            return reply.message
        calls = tuple(appending_if_meant(call, state.asked.task, brief) for call in reply.message.calls)
        return reply.message.model_copy(update={"calls": calls})

    async def intervene(self) -> bool:
        if self._planning and await Planner(self._context, self._planning).advance():
            return True
        return await require_query(self._context) or await take_back_bad_edit(self._context)

    def _statement(self, task: str) -> str:
        """Marked, so that it stands out from the files before it."""
        return task if self._context.journal.state.asked.settings.tools == () else phrase("task", task=task)


def _scheduling_hints(task: str, shown: Mapping[str, Lines]) -> list[str]:
    """Left to itself, a small model does at once what was wanted every morning."""
    if language.speaks_of_reminding(task):
        return [phrase("may_be_reminder")]
    return [phrase("may_be_for_later")] if language.is_for_later(task, map(spell, shown.values())) else []
