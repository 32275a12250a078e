"""Deleting and moving files, which a small model never does on a guess. Words that a name shares are no evidence."""

import re
from collections.abc import Sequence
from posixpath import basename, dirname, splitext

from appliance.agent import language
from appliance.agent.context.word_overlap import names
from appliance.agent.harness.profile import Confirmation
from appliance.agent.harness.protocol import HarnessContext
from appliance.agent.model_calls import consult
from appliance.agent.prompts.phrases import phrase
from appliance.core.chat import ChatRequest, Message, Sampling
from appliance.core.errors import RunError
from appliance.core.stage import Change

_MOST_CONFIRMED = 12
_ADVICE = "name the files, or use a larger model"


async def doubt(
    context: HarnessContext, task: str, listing: Sequence[str], changes: Sequence[Change], patterns: bool
) -> str | None:
    """Why these deletions and moves should be taken back. Raises `RunError` if no attempt could be trusted."""
    gone = [change.path for change in changes if change.kind == "deleted" and not change.path.endswith("/")]
    if not gone:
        return None
    if language.has_exception(task):
        raise RunError(
            f"the task may leave some files out, and a small model cannot be trusted to tell which; {_ADVICE}"
        )
    arrived = {change.moved_from or basename(change.path) for change in changes if change.kind != "deleted"}
    deleted = [path for path in gone if not arrived & {path, basename(path)}]
    if deleted and not language.asks_to_delete(task):
        return f"{deleted[0]} was deleted, and the task asks for no deletion"
    unasked = deleted if language.speaks_of_moving(task) else gone
    if inside := [path for path in unasked if language.speaks_of_inside(task, basename(path))]:
        return f"the task is about the text in {inside[0]}, and the whole file was deleted or moved"
    unnamed = [path for path in gone if not names(task, path) and not _has_named_ending(task, path)]
    named = [path for path in listing if not path.endswith("/") and names(task, path)]
    if stray := [path for path in unnamed if named and not (dirname(path) and names(task, dirname(path)))]:
        return f"the task names its files, and {stray[0]} is not among them"
    if len(unnamed) > _MOST_CONFIRMED:
        raise RunError(f"the task does not name the {len(unnamed)} files that would be deleted or moved; {_ADVICE}")
    assert context.profile.guide
    for path in unnamed:
        if not await _is_confirmed(context, context.profile.guide.confirmation, task, path, patterns):
            return f"asked again, the model did not confirm that the task means {path}"
    return None


def _has_named_ending(task: str, path: str) -> bool:
    """As in "the .tmp files"."""
    return splitext(path)[1].lower() in re.findall(r"(?<!\w)\.\w+", task.lower())


async def _is_confirmed(
    context: HarnessContext, confirmation: Confirmation | None, task: str, path: str, patterns: bool
) -> bool:
    if confirmation is None:
        return True
    messages = [Message(role="system", content=confirmation.instructions)]
    for example_task, example_path, answer in confirmation.examples:
        messages.append(Message(role="user", content=phrase("guided_confirm", task=example_task, path=example_path)))
        messages.append(Message(role="assistant", content=answer))
    messages.append(Message(role="user", content=phrase("guided_confirm", task=task, path=path)))
    request = ChatRequest(
        messages=tuple(messages),
        tool_choice="none",
        pattern="Yes|No" if patterns else None,
        max_tokens=4,
        reasoning_tokens=0,
        sampling=Sampling(temperature=0),
    )
    said = await consult(context.model, context.journal, "confirming", request, logged_from=-1)
    return said.lower().startswith("yes")
