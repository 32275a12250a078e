"""Putting right the slips in a plan whose meaning is plain. Pure."""

from dataclasses import replace
from posixpath import basename, split, splitext

from appliance.agent import language
from appliance.agent.context.word_overlap import names, stems
from appliance.agent.harness.planning.judging import Problem, filled_lines
from appliance.agent.harness.planning.plans import Action, Plan


def mended(plan: Plan, problem: Problem) -> Plan:
    plan = without_idle_actions(_without_invented_folders(plan, problem), problem)
    plan = _without_overreach(_without_stray_additions(plan, problem), problem)
    return _with_copies_seen(plan, problem)


def without_idle_actions(plan: Plan, problem: Problem) -> Plan:
    """Such as writing a file as it is, or "deleting" a line beside the write that leaves it out."""
    edited = {action.path for action in plan.actions if action.verb == "WRITE"} & problem.texts.keys()

    def changes(action: Action) -> bool:
        if action.verb == "DELETE":
            return action.path not in edited and (problem.has(action.path) or not edited)
        text = problem.texts.get(action.path)
        return action.verb != "WRITE" or text is None or filled_lines(text) != filled_lines(action.text)

    return replace(plan, actions=tuple(filter(changes, plan.actions)))


def _without_stray_additions(plan: Plan, problem: Problem) -> Plan:
    """Where a plan replaces a line in some files, a file that never had that line is not given the new one."""
    edits = {}
    for action in plan.actions:
        if action.verb == "WRITE" and action.path in problem.texts:
            old, new = set(filled_lines(problem.texts[action.path])), set(filled_lines(action.text))
            edits[action] = old - new, new - old
    replacements = {line for lost, gained in edits.values() if lost for line in gained}
    stray = [action for action, (lost, gained) in edits.items() if gained and not lost and gained <= replacements]
    return replace(plan, actions=tuple(action for action in plan.actions if action not in stray))


def _without_invented_folders(plan: Plan, problem: Problem) -> Plan:
    """A new file that the task names does not go into a new folder that the task does not."""

    def placed(action: Action) -> Action:
        folder, name = split(action.path)
        is_invented = folder and not problem.has(folder) and not stems(folder) & stems(problem.task)
        if action.verb == "WRITE" and is_invented and names(problem.task, name):
            return replace(action, path=name)
        return action

    return replace(plan, actions=tuple(map(placed, plan.actions)))


def _with_copies_seen(plan: Plan, problem: Problem) -> Plan:
    """A new file that repeats an old one is a move or a copy of it, which also keeps its bytes exact."""
    touched = {action.path for action in plan.actions}
    originals = {text.casefold(): path for path, text in problem.texts.items() if path not in touched}
    moves = language.speaks_of_moving(problem.task) and not language.speaks_of_copying(problem.task)

    def seen(action: Action) -> Action:
        original = originals.get(action.text.casefold())
        if action.verb != "WRITE" or problem.has(action.path) or original is None:
            return action
        if moves:
            return Action("MOVE", original, action.path)
        return Action("COPY", original, action.path) if problem.texts[original] == action.text else action

    return replace(plan, actions=tuple(map(seen, plan.actions)))


def _without_overreach(plan: Plan, problem: Problem) -> Plan:
    """A file does not lose lines because it shares a word with the task, where another edited file shares more."""
    task = problem.task
    if language.speaks_of_everywhere(task):
        return plan
    edits = [action for action in plan.actions if action.verb == "WRITE" and action.path in problem.texts]
    wanted = {word for word in stems(task) if len(word) > 2 or not word.isascii()}
    shared = {edit: wanted & stems(problem.texts[edit.path]) for edit in edits}

    def overreaches(edit: Action) -> bool:
        is_named = wanted & stems(splitext(basename(edit.path))[0])
        loses_lines = set(filled_lines(problem.texts[edit.path])) - set(filled_lines(edit.text))
        return bool(loses_lines) and not is_named and any(shared[edit] < other for other in shared.values())

    return replace(plan, actions=tuple(each for each in plan.actions if not (each in edits and overreaches(each))))
