"""A small model's sums are mostly wrong, so a figure that it worked out from a table must come from a query."""

from appliance.agent import language
from appliance.agent.harness.figures import has_new_figure
from appliance.agent.harness.planning.problems import is_long_table, is_table
from appliance.agent.harness.protocol import HarnessContext
from appliance.agent.prompts.phrases import phrase
from appliance.agent.state import RunState
from appliance.core.events import Nudged

_MOST_QUERIES = 3


async def require_query(context: HarnessContext) -> bool:
    """True if it took the reply back."""
    state = context.journal.state
    brief, proposal = state.conversation.brief, state.proposal
    if not (context.shows_examples and proposal and brief and (state.steps == 1 or _only_failed_to_query(state))):
        return False
    if proposal.then is not None:
        return False  # It is a plan's answer, whose sums have been checked.
    tables = {path: lines for path, lines in brief.shown.items() if is_table(path)}
    if not tables or "query_table" not in (tool.name for tool in brief.tools):
        return False
    # A long table holds so many figures that a wrong one is often among them.
    is_long = context.small_on_cpu and any(is_long_table(path, lines) for path, lines in tables.items())
    answer, given = proposal.message.content, state.asked.task if is_long else brief.opening
    if language.claims_change(answer, also_passive=False) or not has_new_figure(answer, given):
        return False
    await context.journal.record(Nudged(cause="malformed", text=phrase("use_a_query"), requires=("query_table",)))
    return True


def _only_failed_to_query(state: RunState) -> bool:
    results = state.attempt.results
    failed = [result for result in results if result.call.name == "query_table" and result.outcome == "error"]
    return 0 < len(failed) == len(results) < _MOST_QUERIES
