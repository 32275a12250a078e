"""What code can tell of a plan without understanding the task: whether it is unsound, and whether two agree. Pure."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from posixpath import basename, dirname, splitext

from appliance.agent import language
from appliance.agent.context.word_overlap import stems
from appliance.agent.harness.planning.plans import Action, Plan

_WORDS_OF_PROSE = 14
_FIGURE = re.compile(r"\d+(?:[.,]\d+)?")


@dataclass(frozen=True)
class Problem:
    """A task, and all that the model is shown for it."""

    task: str
    listing: Sequence[str]
    texts: Mapping[str, str]
    """Whole files, by path."""

    def has(self, path: str) -> bool:
        return path in self.listing or f"{path}/" in self.listing


def missing(plan: Plan, problem: Problem) -> list[str]:
    """The files that it would move, copy or delete, and that neither exist nor are made on the way."""
    made: set[str] = set()
    absent = []
    for action in plan.actions:
        if action.verb != "WRITE" and not problem.has(action.path) and action.path not in made:
            absent.append(action.path)
        made.add(action.destination or action.path)
    return absent


def fault(plan: Plan, problem: Problem) -> str | None:
    if absent := missing(plan, problem):
        return f"there is no {absent[0]}"
    if not plan.actions and language.claims_change(plan.answer, language.orders_change(problem.task)):
        return "it told of a change and made none"
    if language.has_exception(problem.task) and _spares_none(plan, problem):
        return "it would have deleted every such file, though the task makes an exception"
    return next(filter(None, (_fault(action, plan, problem) for action in plan.actions)), None)


def _spares_none(plan: Plan, problem: Problem) -> bool:
    """Whether several files go, and none of their kind stays in their folders."""
    if any(f"{path}/" in problem.listing for path in plan.deleted):
        folders = {path for path in problem.listing if path.endswith("/")}
        return folders == {f"{path}/" for path in plan.deleted}
    kinds = {(dirname(path), splitext(path)[1]) for path in plan.deleted}
    alike = {path for path in problem.listing if (dirname(path), splitext(path)[1]) in kinds}
    return len(plan.deleted) > 1 and len(kinds) == 1 and alike <= plan.deleted


def _fault(action: Action, plan: Plan, problem: Problem) -> str | None:
    task, path, old = problem.task, action.path, problem.texts.get(action.path)
    target = path if action.verb == "WRITE" else action.destination
    if target.startswith(("/", "..")) or path.startswith(("/", "..")) or path == ".":
        return "it went outside the workspace"
    vacated = any(other.verb in ("MOVE", "DELETE") and other.path == target for other in plan.actions)
    if problem.has(target) and not vacated and (action.verb != "WRITE" or old is None):
        return f"it would have replaced {target} unread"
    if action.verb == "WRITE" and old is None and not stems(path.rpartition(".")[0] or path) & stems(task):
        return f"the task gives no reason to make {path}"
    if action.verb == "WRITE" and old is not None and not language.asks_to_delete(task):
        lost = stems(old) - stems(action.text) - stems(" ".join(_written_beside(action, plan)))
        if 2 * len(lost) > len(stems(old)) > 3:
            return f"{path} would have lost most of its text"
    if action.verb == "DELETE" and old is not None:
        if language.speaks_of_inside(task, basename(path)) and len(plan.actions) == 1:
            return f"the task is about the text in {path}, and the whole file would have been deleted"
        carried = stems(" ".join(_written_beside(action, plan)))
        if stems(old) & carried and stems(old) - carried:
            return f"{path} would have been deleted with only part of its text kept"
    return None


def closer_to_the_files(one: Plan, other: Plan, problem: Problem) -> Plan:
    """Of two that agree, the one that drops less of the old text. The first, if they are level."""

    def dropped(plan: Plan) -> int:
        edits = [(problem.texts.get(each.path, ""), each.text) for each in plan.actions if each.verb == "WRITE"]
        return sum((Counter(old) - Counter(new)).total() for old, new in edits)

    return min(one, other, key=dropped)


def agree(one: Plan, other: Plan, problem: Problem) -> bool:
    """Whether they make the same changes, wording aside. With none, one answer may say more than the other."""
    if _is_prose(one, problem) and _is_prose(other, problem):
        return [action.path for action in one.actions] == [action.path for action in other.actions]
    if one.actions or other.actions:
        return {_effect(each, problem) for each in one.actions} == {_effect(each, problem) for each in other.actions}
    first, second = _facts(one.answer, problem), _facts(other.answer, problem)
    if first and second:
        return first <= second or second <= first
    return language.has_negation(one.answer) == language.has_negation(other.answer)


def _is_prose(plan: Plan, problem: Problem) -> bool:
    """Such as a summary or a letter, which can be right in many ways. It changes no file that exists."""
    if any(action.verb != "WRITE" or problem.has(action.path) for action in plan.actions):
        return False
    lines = [line for action in plan.actions for line in action.text.splitlines()] or [plan.answer]
    return any(len(stems(line) - stems(problem.task)) >= _WORDS_OF_PROSE for line in lines)


def _effect(action: Action, problem: Problem) -> tuple[object, ...]:
    if action.verb != "WRITE":
        return action.verb, action.path, action.destination
    old, new = filled_lines(problem.texts.get(action.path, "")), filled_lines(action.text)
    added = [line for line in new if line not in old]
    kept = tuple(line for line in new if line in old)
    return action.path, kept, len(added) if old else None, _facts("\n".join(added), problem)


def _facts(text: str, problem: Problem) -> frozenset[object]:
    """Its figures, and the words that it took from the files. What the task itself says tells nothing."""
    from_files = stems(" ".join(problem.texts.values())) - stems(problem.task)
    words = {word for word in stems(text) & from_files if not word.isdigit() and (len(word) > 3 or not word.isascii())}
    return frozenset(words | (_figures(text) - _figures(problem.task)))


def _figures(text: str) -> set[float]:
    return {float(figure.replace(",", ".")) for figure in _FIGURE.findall(text)}


def filled_lines(text: str) -> list[str]:
    return [line.rstrip() for line in text.splitlines() if line.strip()]


def _written_beside(action: Action, plan: Plan) -> list[str]:
    return [other.text for other in plan.actions if other is not action]
