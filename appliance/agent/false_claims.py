"""Catching a reply that would end a run as done, although the stage does not show the change. Pure."""

from appliance.agent import language
from appliance.agent.context.word_overlap import names_a_file
from appliance.agent.state import RunState

_MOST_WITHDRAWN = 2


def is_unfounded(state: RunState, answer: str) -> bool:
    """A right reply is never turned back, so whatever is unsure passes. The account in the result still tells."""
    settings, task, results = state.asked.settings, state.asked.task, state.attempt.results
    if settings.answer_schema is not None or settings.report or settings.tools == () or settings.mode == "plan":
        return False
    if any(result.acted_outside or result.outcome == "denied" for result in results):
        return False
    ordered = language.orders_change(task)
    failed_writes = [result for result in results if result.meant_to_write and result.outcome != "ok"]
    ended_on_failure = bool(failed_writes) and failed_writes[-1] is results[-1]
    meant_to_change = ordered or bool(failed_writes) or state.attempt.unfounded_claims + state.attempt.withdrawn > 0
    claimed = language.claims_change(answer, also_passive=meant_to_change)
    if state.snapshot != state.unchanged_snapshot:
        return claimed and ended_on_failure and not language.has_negation(answer)
    if state.start.snapshot and not ordered:
        return False  # It may be telling of what it changed earlier in the conversation.
    if claimed or state.attempt.withdrawn:
        return True
    if ended_on_failure and (language.has_negation(answer) or "```" in answer):
        return True  # It gives up at an error, or hands the work back to the owner.
    # The change was ordered, and the reply only describes it, with no word of why it was not made.
    return ordered and not results and _is_about_files(state) and not language.has_negation(answer)


def _may_be_withdrawn(state: RunState, answer: str) -> bool:
    """A small model that is told of its false claim only makes it again. Without that reply in view, it calls well."""
    task, withdrawn = state.asked.task, state.attempt.withdrawn
    if withdrawn >= _MOST_WITHDRAWN or language.only_asks(task):
        return False
    # Forced to act on these, it makes the change that the task ruled out. It is better that the run fails.
    deletes = language.asks_to_delete(task) or language.asks_to_delete(answer)
    if language.has_condition(task) or (deletes and language.has_exception(task)):
        return False
    return withdrawn > 0 or language.claims_change(answer, also_passive=True)


def tools_to_require(state: RunState, claim: str) -> tuple[str, ...]:
    """Empty if no call may be forced. A small model edits badly with `sed`, so it seldom gets the shell."""
    brief = state.conversation.brief
    if not brief or not _may_be_withdrawn(state, claim):
        return ()
    offered, barred = [tool.name for tool in brief.tools], {"note", "todo"}
    if "edit_file" in offered and not (language.asks_to_delete(claim) or language.speaks_of_copying(claim)):
        barred.add("shell")
    if "write_file" in offered and "```" in claim:
        # It has shown the new text, so it has nothing left to look up.
        barred |= set(offered) - {"write_file", "edit_file", "move", "shell"}
    return tuple(name for name in offered if name not in barred)


def _is_about_files(state: RunState) -> bool:
    brief = state.conversation.brief
    return names_a_file(state.asked.task, brief.listing if brief else ())
