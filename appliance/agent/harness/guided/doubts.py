"""What code can tell is wrong with a small model's work, without understanding the task."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from posixpath import basename, splitext
from typing import Literal

from appliance.agent import language
from appliance.agent.context.word_overlap import names, stems
from appliance.agent.harness.guided.choices import new_files, telling
from appliance.core.events import Briefed, ToolFinished
from appliance.core.stage import Change


@dataclass(frozen=True)
class Doubt:
    reason: str
    look_again: Literal["unrelated", "overlooked"] | None = None
    avoid: tuple[str, ...] = ()
    """Forms that the next attempt may not use."""


def failed_call(results: Sequence[ToolFinished]) -> str | None:
    def excused(result: ToolFinished) -> bool:
        # A replacement over several files need not find its text in every one.
        given = result.call.arguments
        return bool(given.get("all")) and any(
            other.outcome == "ok" and other.call.arguments.get("old") == given["old"] for other in results
        )

    failed = next((result for result in results if result.outcome != "ok" and not excused(result)), None)
    return f"a call failed: {failed.output[:200]}" if failed else None


def out_of_scope(task: str, brief: Briefed, changes: Sequence[Change]) -> str | None:
    """An edit or a new file needs a reason: the task names the file or its folder, or shares a word with its path."""
    wanted = telling(task)
    named = [path for path in brief.listing if not path.endswith("/") and names(task, path)]
    existing = {basename(path) for path in brief.listing}

    def has_reason(change: Change) -> bool:
        path = change.path
        folders = ["/".join(path.split("/")[:depth]) for depth in range(1, path.count("/") + 1)]
        if change.kind == "deleted":
            return True  # `destructive.doubt` judges these.
        if change.kind == "added" and _misnamed(task, path, brief.listing):
            return False
        if path in brief.shown or any(names(task, part) for part in (path, *folders)):
            return True
        if change.kind == "added":
            return basename(path) in existing or bool(stems(path.rpartition(".")[0] or path) & wanted)
        if splitext(path)[1].lower() in re.findall(r"(?<!\w)\.\w+", task.lower()):
            return True
        # Where the task names its files, a word in common is no reason to touch another.
        return not named and bool(stems(path) & wanted)

    stray = next((change for change in changes if not has_reason(change)), None)
    return f"the task gives no reason why {stray.path} should be {stray.kind}" if stray else None


def beyond_the_model(task: str, forms: Sequence[str]) -> str | None:
    """Why no attempt at this change could be trusted. A small model reads past "if" and "except"."""
    if language.has_condition(task):
        return "the change depends on a condition, which a small model cannot be trusted to judge"
    if language.has_exception(task) and (len(forms) > 1 or "shell" in forms):
        return "the task may leave some things out, and a small model cannot be trusted to tell which"
    return None


def not_made(task: str, brief: Briefed, changes: Sequence[Change], written: str) -> str | None:
    """A name that no file has is that of a file to make, unless the model wrote it into one, as with an address."""
    touched = [*brief.listing, *(change.path for change in changes)]
    for name in new_files(task, brief.listing):
        if name not in written and not any(names(name, path) for path in touched):
            return f"the task names {name}, which was not made"
    return None


def _misnamed(task: str, path: str, listing: Sequence[str]) -> bool:
    """Whether the path is in a new folder whose name is not the task's, or has another name than the one asked for."""
    known = {basename(listed.rstrip("/")) for listed in listing}
    *folders, name = path.split("/")
    if any(folder not in known and not stems(folder) & stems(task) for folder in folders):
        return True
    return bool(new_files(task, listing)) and name not in known and not names(task, name)
