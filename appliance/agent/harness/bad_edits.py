"""The slips that a small model makes in editing: it replaces a file that it should add to, or garbles a row."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from appliance.agent import language
from appliance.agent.attempts import abandon, changes_since_asked, take_back_changes
from appliance.agent.harness.planning.problems import is_table
from appliance.agent.harness.protocol import HarnessContext
from appliance.agent.state import RunState
from appliance.core.chat import ToolCall
from appliance.core.errors import NotDoneError, TooLargeError
from appliance.core.events import Briefed
from appliance.core.formats.text_encoding import SavedText
from appliance.core.stage import Change, Stage

_BAD_EDIT = "a bad edit"


async def take_back_bad_edit(context: HarnessContext) -> bool:
    """Judges a small model's finished edit of one file. True if it threw the attempt away, which it does once."""
    stage, state = context.stage, context.journal.state
    brief, earlier = state.conversation.brief, faults_of_earlier_edits(state)
    if not (context.small_on_cpu and brief and state.proposal and state.proposal.then is None):
        return False
    changes = await changes_since_asked(stage, state)
    after = await edited_texts(stage, brief, changes) if len(changes) == 1 else {}
    loss = None if _may_lose_text(state.asked.task) else emptied(brief, after)
    if loss and earlier:
        await take_back_changes(stage, state)
        raise NotDoneError(f"{loss}, so the change was taken back. If they are to go, ask for them to be removed")
    if earlier or not (fault := loss or _ragged(brief, after)):
        return False
    await abandon(stage, context.journal, fault, avoid=(_BAD_EDIT,))
    return True


def faults_of_earlier_edits(state: RunState) -> list[str]:
    return [why.reason for _, why in state.abandoned if _BAD_EDIT in why.avoid]


def _may_lose_text(task: str) -> bool:
    return language.asks_to_delete(task) or language.has_exception(task)


def appending_if_meant(call: ToolCall, task: str, brief: Briefed) -> ToolCall:
    """Asked to add to a file, the model writes the new lines alone, and forgets to say that the old ones stay."""
    path, content = call.arguments.get("path"), call.arguments.get("content")
    if (
        call.name != "write_file"
        or not isinstance(path, str)
        or path not in brief.shown
        or not isinstance(content, str)
    ):
        return call
    is_all_new = _lines(content.splitlines()).isdisjoint(_lines(brief.shown[path].values()))
    if is_all_new and emptied(brief, {path: content}) and language.speaks_of_adding(task) and not _may_lose_text(task):
        return call.model_copy(update={"arguments": {**call.arguments, "append": True}})
    return call


async def edited_texts(stage: Stage, brief: Briefed, changes: Sequence[Change]) -> dict[str, str]:
    """The present text of each file that the model was shown, and has modified. A huge one is left out."""
    texts = {}
    for path in (change.path for change in changes if change.kind == "modified" and change.path in brief.shown):
        with suppress(TooLargeError):
            saved = SavedText.decode(await stage.read(path))
            texts[path] = saved.text if saved else ""
    return texts


def emptied(brief: Briefed, after: Mapping[str, str]) -> str | None:
    """Says which of these files has lost most of its lines, and gained few in their place."""
    for path, text in after.items():
        old, new = _lines(brief.shown[path].values()), _lines(text.splitlines())
        lost = len(old - new) - len(new - old)
        if lost > 1 and 2 * lost > len(old):
            return f"{path} lost most of its lines"
    return None


def _ragged(brief: Briefed, after: Mapping[str, str]) -> str | None:
    """Says which table has gained a row with more or fewer cells than all its others."""
    for path, text in after.items():
        old, new = _lines(brief.shown[path].values()), _lines(text.splitlines())
        for separator in ",;\t" if is_table(path) and old <= new else ():
            widths = {_cells(line, separator) for line in old}
            if len(widths) == 1 and widths != {1} and any({_cells(line, separator)} != widths for line in new - old):
                return f"a new row of {path} did not have one value for each column of {brief.shown[path].get(1)}"
    return None


def _cells(line: str, separator: str) -> int:
    return 1 + re.sub(r'"[^"]*"', "", line).count(separator)


def _lines(lines: Iterable[str]) -> set[str]:
    return {line.strip() for line in lines} - {""}
