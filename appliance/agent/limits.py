"""The caps on a run. Each reason begins with the name of the setting that raises it."""

from appliance.agent.journal import Journal
from appliance.agent.state import RunState


def out_of_time(state: RunState) -> str:
    return f"max_seconds: stopped at the time limit of {state.asked.settings.limits.max_seconds:g} seconds"


def exceeded(journal: Journal) -> str | None:
    """Why the model may not be asked again, if so. A run spends the budget of every run above it too."""
    return _stuck(journal.state) or next(filter(None, map(_overspent, journal.lineage)), None)


def _stuck(state: RunState) -> str | None:
    limits, spent = state.asked.settings.limits, state.spent
    tries = state.route.tries if state.route and state.route.then else None
    if spent.checks >= min(limits.max_checks, tries or limits.max_checks):
        what = "the check failed" if state.check and not state.check.passed else "a stop hook turned the work back"
        return f"max_checks: {what} {spent.checks} times"
    if spent.verifications >= min(limits.max_verifications, tries or limits.max_verifications):
        found = "; ".join(state.verification.problems) if state.verification else ""
        return (
            f"max_verifications: the verifier found the work unsupported {spent.verifications} times. {found}".strip()
        )
    if spent.malformed >= limits.max_malformed:
        last = state.conversation.entries[-1].message.content[:200]
        return f"max_malformed: {spent.malformed} malformed replies in a row. The last got: {last}"
    if spent.repeats >= limits.max_repeats:
        denied = ", each time denied" if state.attempt.results[-1].outcome == "denied" else ""
        return f"max_repeats: the same call was repeated {spent.repeats} times with the same result{denied}"
    return None


def _overspent(journal: Journal) -> str | None:
    state = journal.state
    limits, spent = state.asked.settings.limits, state.spent
    if spent.denials >= limits.max_denials:
        return f"max_denials: {spent.denials} calls were denied"
    failing = ", with the check still failing" if state.check and not state.check.passed else ""
    if spent.steps + journal.steps_in_hand >= limits.max_steps:
        return f"max_steps: stopped at the limit of {limits.max_steps} steps{failing}"
    if spent.tokens >= limits.max_tokens:
        return f"max_tokens: {spent.tokens} tokens were computed, and the limit is {limits.max_tokens}{failing}"
    return None


def tokens_left(journal: Journal) -> int:
    return min(each.state.asked.settings.limits.max_tokens - each.state.spent.tokens for each in journal.lineage)
