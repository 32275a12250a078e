"""The limits on a run. Where a setting raises a limit, its name is the failure's code."""

from appliance.agent.journal import Journal
from appliance.agent.state import RunState
from appliance.core.run import RunFailure


def _reached(limit: str, explanation: str) -> RunFailure:
    return RunFailure(code=limit, message=f"{limit}: {explanation}".strip())


def out_of_time(state: RunState) -> RunFailure:
    return _reached("max_seconds", f"stopped at the time limit of {state.asked.settings.limits.max_seconds:g} seconds")


def exceeded(journal: Journal) -> RunFailure | None:
    """Why the model may not be asked again, if so. A run spends the budget of every run above it too."""
    if failure := _stuck(journal.state):
        return failure
    for each in journal.lineage:
        if failure := _overspent(each):
            return failure
    return None


def _stuck(state: RunState) -> RunFailure | None:
    limits, spent = state.asked.settings.limits, state.spent
    tries = state.route.tries if state.route and state.route.then else None
    if spent.checks >= min(limits.max_checks, tries or limits.max_checks):
        what = "the check failed" if state.check and not state.check.passed else "a stop hook turned the work back"
        return _reached("max_checks", f"{what} {spent.checks} times")
    if spent.verifications >= min(limits.max_verifications, tries or limits.max_verifications):
        found = "; ".join(state.verification.problems) if state.verification else ""
        return _reached(
            "max_verifications", f"the verifier found the work unsupported {spent.verifications} times. {found}"
        )
    if spent.malformed >= limits.max_malformed:
        last = state.conversation.entries[-1].message.content[:200]
        return _reached("max_malformed", f"{spent.malformed} malformed replies in a row. The last got: {last}")
    if spent.repeats >= limits.max_repeats:
        denied = ", each time denied" if state.attempt.results[-1].outcome == "denied" else ""
        return _reached("max_repeats", f"the same call was repeated {spent.repeats} times with the same result{denied}")
    if spent.idle >= limits.max_idle_steps:
        return _reached("max_idle_steps", f"{spent.idle} steps in a row changed nothing and found nothing new")
    return None


def _overspent(journal: Journal) -> RunFailure | None:
    state = journal.state
    limits, spent = state.asked.settings.limits, state.spent
    if spent.denials >= limits.max_denials:
        return _reached("max_denials", f"{spent.denials} calls were denied")
    failing = ", with the check still failing" if state.check and not state.check.passed else ""
    if spent.steps + journal.steps_in_hand >= limits.max_steps:
        return _reached("max_steps", f"stopped at the limit of {limits.max_steps} steps{failing}")
    if spent.tokens >= limits.max_tokens:
        return _reached(
            "max_tokens", f"{spent.tokens} tokens were computed, and the limit is {limits.max_tokens}{failing}"
        )
    return None


def steps_left(journal: Journal) -> int:
    return min(each.state.asked.settings.limits.max_steps - each.state.spent.steps for each in journal.lineage)


def tokens_left(journal: Journal) -> int:
    return min(each.state.asked.settings.limits.max_tokens - each.state.spent.tokens for each in journal.lineage)
