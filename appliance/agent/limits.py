"""The caps on a run. Each reason begins with the name of the setting that raises it."""

from appliance.core.state import RunState


def out_of_time(state: RunState) -> str:
    return f"max_seconds: stopped at the time limit of {state.asked.settings.limits.max_seconds:g} seconds"


def exceeded(state: RunState) -> str | None:
    """Why the model may not be asked again, if so."""
    limits, spent = state.asked.settings.limits, state.spent
    if spent.checks >= limits.max_checks:
        what = "the check failed" if state.check and not state.check.passed else "a stop hook turned the work back"
        return f"max_checks: {what} {spent.checks} times"
    if spent.malformed >= limits.max_malformed:
        last = state.conversation.entries[-1].message.content[:200]
        return f"max_malformed: {spent.malformed} malformed replies in a row. The last got: {last}"
    if spent.repeats >= limits.max_repeats:
        denied = ", each time denied" if state.attempt.results[-1].outcome == "denied" else ""
        return f"max_repeats: the same call was repeated {spent.repeats} times with the same result{denied}"
    if spent.denials >= limits.max_denials:
        return f"max_denials: {spent.denials} calls were denied"
    failing = ", with the check still failing" if state.check and not state.check.passed else ""
    if spent.steps >= limits.max_steps:
        return f"max_steps: stopped at the limit of {limits.max_steps} steps{failing}"
    if spent.tokens >= limits.max_tokens:
        return f"max_tokens: {spent.tokens} tokens were computed, and the limit is {limits.max_tokens}{failing}"
    return None
