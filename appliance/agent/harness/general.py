"""The harness of every run but `ask`: a fixed head, an opening for each message, and the model's own loop."""

import json
from datetime import datetime

from appliance.agent.context import news
from appliance.agent.context.survey import Survey, file_text, named_files, pointers, show
from appliance.agent.context.word_overlap import names
from appliance.agent.conversation import Conversation
from appliance.agent.harness.examples import example_turns
from appliance.agent.harness.profile import Example
from appliance.agent.harness.protocol import HarnessContext
from appliance.agent.prompts.phrases import phrase
from appliance.agent.state import RunState
from appliance.core.chat import ChatRequest, Message
from appliance.core.events import Briefed
from appliance.core.folder_map import Listing, folder_map
from appliance.core.stage import INPUTS

_MOST_MAP_CHARACTERS = 2000
_MOST_SHOWN_CHARACTERS = 24_000


class GeneralHarness:
    def __init__(self, context: HarnessContext) -> None:
        self._context = context

    async def open(self) -> None:
        """Whatever varies goes into the opening, so that one cached head serves every task, folder and day."""
        context = self._context
        state = context.journal.state
        asked, has_tools = state.asked, state.asked.settings.tools != ()
        tools = context.gate.offered(read_only=asked.settings.mode == "plan")
        general = context.profile.instructions if has_tools else phrase("no_tools")
        system = Message(role="system", content="\n\n".join(filter(None, (general, context.instructions))))
        examples = example_turns(context.profile.examples, tools, example_opening, context.window) if has_tools else []

        index, conversation = context.memory_index, state.conversation
        fixed = [phrase("examples_end") if examples else "", context.environment] if has_tools else []
        # A conversation is told again only what has changed, or has been cut.
        parts = [part for part in fixed if not conversation.has_told(part)]
        parts.append(await index.remembered("memory", asked.task, conversation))
        if not conversation.has_told(skills := await index.skill_list(asked.task)):
            parts.append(skills)
        # A small model heeds these only next to the message, and after it would take them for the message.
        wishes = await index.remembered("preferences", asked.task, conversation)
        survey = await self._survey() if has_tools else Survey()
        message = [wishes, asked.task]
        if has_tools:
            task = phrase("message", task=asked.task.strip() or phrase("no_words"))
            message = [*survey.parts, _time_text(datetime.now().astimezone()), wishes, task]
        brief = Briefed(
            profile=context.profile_name,
            head=(system, *examples),
            tools=tools,
            opening="\n\n".join(filter(None, [*parts, *message, *_terms(state)])),
            seen=survey.seen,
            shows="text" if context.quotes_workspace else survey.shows,
            lines_known=survey.lines_known,
            images=tuple(survey.images),
        )
        await context.journal.record(brief)

    def render(self, conversation: Conversation) -> ChatRequest:
        return conversation.request()

    async def _survey(self) -> Survey:
        """A first message comes with a map and with pointers, and a later one with what has happened since."""
        context = self._context
        state, look = context.journal.state, context.gate.preview
        task, is_first = state.asked.task, not state.conversation.entries
        listed = await look("list_files", {})
        listing = listed.data if listed and isinstance(listed.data, Listing) else Listing(complete=False)
        room = min(context.window // 2, _MOST_SHOWN_CHARACTERS)
        attached = state.asked.settings.attached
        sent = [name if state.asked.settings.scratch else f"{INPUTS}/{name}" for name in state.asked.files]
        paths = [*named_files(task, listing, attached), *sent] or [*attached] * is_first
        survey = await show(paths, task, look, listing, room, state.conversation)
        mapped = _map_text(listing, min(context.window // 4, _MOST_MAP_CHARACTERS)) if is_first and listed else ""
        if mapped:
            survey.parts = survey.parts or await pointers(task, look, listing)
        survey.shows = "text" if survey.parts else "names" if listing.paths else "nothing"
        survey.parts[:0] = [mapped] if is_first else [*news.of_review(state), *news.of_others(state, listing)]
        return survey


def _map_text(listing: Listing, room: int) -> str:
    return phrase("map", lines="\n".join(folder_map(listing, room))) if listing.paths else phrase("no_files")


def _time_text(now: datetime) -> str:
    return phrase("now", now=now, zone=now.tzname())


def _terms(state: RunState) -> list[str]:
    """What the model must know of the run's settings."""
    settings = state.asked.settings
    lines = [phrase("keep", text=text) for text in state.asked.keep]
    if state.follows_stop:
        lines.append(phrase("after_cancelled"))
    if state.asked.files and settings.scratch:
        lines.append(phrase("sent", paths=", ".join(state.asked.files)))
    if state.asked.sent_again:
        lines.append(phrase("sent_again", paths=", ".join(state.asked.sent_again)))
    if settings.attached:
        lines.append(phrase("attached", paths=", ".join(settings.attached)))
    if settings.mode == "plan" and settings.tools != ():
        lines.append(phrase("plan_mode"))
    elif settings.mode != "plan" and state.conversation.mode == "plan":
        lines.append(phrase("may_change"))
    if settings.folders:
        lines.append(phrase("folders", folders=", ".join(map(str, settings.folders))))
    if settings.check:
        lines.append(phrase("check", command=settings.check))
    if settings.answer_schema is not None:
        lines.append(phrase("schema", schema=json.dumps(settings.answer_schema, ensure_ascii=False)))
    return lines


def example_opening(example: Example) -> str:
    facts = "\n".join(f"- {name}: {text}" for name, text in example.facts.items())
    parts = [
        phrase("example"),
        facts and phrase("memory", lines=facts),
        _map_text(Listing(tuple(sorted(example.files))), _MOST_MAP_CHARACTERS),
        *(file_text(path, text.strip()) for path, text in example.files.items() if names(example.task, path)),
        _time_text(example.now) if example.now else "",
        phrase("message", task=example.task),
    ]
    return "\n\n".join(filter(None, parts))
