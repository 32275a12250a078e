"""Only the first attempt acts outside the stage. A later one is told what came of the same call there."""

from collections.abc import Iterator

from appliance.agent.gate.gate import StandIn
from appliance.agent.journal import Journal
from appliance.agent.prompts.phrases import phrase
from appliance.agent.subagents.child_runs import id_under
from appliance.core.chat import ToolCall
from appliance.core.events import ToolFinished, ToolOutcome


class Behind(Exception):
    """A later attempt cannot go on until the first has ended."""


def label(number: int) -> str:
    return f"attempt {number}"


def outside_calls(journal: Journal) -> Iterator[ToolFinished]:
    """Those of this run and of the runs below it that acted outside, or that were held back from it."""
    yield from journal.state.outside
    for below in filter(None, map(journal.below, journal.state.children)):
        yield from outside_calls(below)


def stand_in(journal: Journal) -> StandIn | None:
    """None for a run that may act outside."""
    if not any(each.state.asked.settings.attempt > 1 for each in journal.lineage):
        return None
    top = journal.lineage[-1]

    def result(call: ToolCall) -> tuple[ToolOutcome, str]:
        first = top.below(id_under(top.state, label(1)))
        if first is None or first.state.status not in ("done", "failed"):
            raise Behind
        for made in outside_calls(first):
            if (made.call.name, made.call.arguments) == (call.name, call.arguments):
                return made.outcome, made.output
        return "skipped", phrase("only_first_attempt")

    return result
