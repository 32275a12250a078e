"""Edits that are in scope and still wrong, as far as words alone can show. Pure."""

import re
from collections.abc import Mapping, Sequence
from posixpath import basename

from appliance.agent.context.word_overlap import fold, stems
from appliance.agent.harness.guided.choices import new_files, telling
from appliance.agent.harness.guided.doubts import Doubt
from appliance.agent.harness.profile import Verb
from appliance.core.events import Briefed
from appliance.core.stage import Change

Written = tuple[str, Mapping[str, str]]
"""A form as the model wrote it: its name, and the arguments by their kind of hole."""


def wrong_edit(
    task: str,
    brief: Briefed,
    verbs: Mapping[str, Verb],
    written: Sequence[Written],
    changes: Sequence[Change],
    after: Mapping[str, str],
) -> Doubt | None:
    """`after` is the text of each shown file that was modified."""
    on_files = tuple(name for name, verb in verbs.items() if "target" in verb.holes.values())
    in_one_place = tuple(name for name, verb in verbs.items() if not verb.arguments.get("all"))
    for name, given in written:
        path = given.get("shown") or given.get("paths", "")
        lines = [line.strip() for line in brief.shown.get(path, {}).values() if line.strip()]
        rest = task.replace(basename(path), " ")
        if given.keys() == {"shown", "text"} and given["text"].strip() in lines:
            return Doubt(f"{path} already has the line that was added", avoid=(name, *on_files))
        if given.keys() == {"shown", "line", "text"}:
            if _garbled(task, given["line"], given["text"]):
                return Doubt(f"the new line in {path} has little to do with the old one or with the task")
            if word := _left_over(rest, given["line"], given["text"], after.get(path, "")):
                return Doubt(f"{word} is still on other lines of {path}", avoid=in_one_place)
    return _unused(task, brief, written, changes)


def _garbled(task: str, old: str, new: str) -> bool:
    before, after = stems(old), stems(new)
    return 2 * len(before & after) < len(before) and bool(telling(new) - before - stems(task))


def _left_over(task: str, old: str, new: str, after: str) -> str | None:
    """The task gives a word and its replacement, and nothing that singles out the one line that was changed."""

    def words(text: str) -> set[str]:
        return set(re.findall(r"\w(?:[\w.]*\w)?", fold(text)))

    gone, came = words(old) - words(new), words(new) - words(old)
    singled_out = any(len(word) > 3 for word in words(old) & words(new) & words(task))
    if len(gone) != 1 or not came or not gone | came <= words(task) or singled_out:
        return None
    return next((word for word in gone if len(word) > 3 and word in words(after)), None)


def _unused(task: str, brief: Briefed, written: Sequence[Written], changes: Sequence[Change]) -> Doubt | None:
    """A task that brings new figures or file names wants at least one of them used."""
    known = " ".join([*brief.listing, *(line for lines in brief.shown.values() for line in lines.values())])
    new = [*new_files(task, brief.listing), *set(re.findall(r"\d+", task)) - set(re.findall(r"\d+", known))]
    new = [value for value in new if value.isdecimal() or value not in known]
    used = " ".join([*(change.path for change in changes), *(text for *_, given in written for text in given.values())])
    if new and written and not any(basename(value).lstrip("0") in used for value in new):
        return Doubt(f"the task gives {min(new)}, and the change makes no use of it", avoid=(written[0][0],))
    return None
