"""What an answer over many documents must admit. Code adds it, since a model leaves it out. Pure."""

from appliance.agent.figures import unfounded_figure
from appliance.agent.prompts.phrases import phrase
from appliance.agent.state import RunState
from appliance.core.events import Answered, ToolFinished


def queries(state: RunState) -> list[ToolFinished]:
    """The results that cover every document, and say which they lack."""
    return [each for each in state.attempt.results if each.caveats is not None and each.call.name != "search_docs"]


def with_caveats(answered: Answered, state: RunState) -> Answered:
    lines = [f"({note}.)" for note in dict.fromkeys(_notes(answered, state))]
    return answered.model_copy(update={"answer": "\n".join([answered.answer, *lines])})


def _notes(answered: Answered, state: RunState) -> tuple[str, ...]:
    is_question = state.asked.settings.ask
    if made := queries(state):
        last, tables = made[-1], [each for each in made if each.call.name == "ask_each"]
        # In other work a query is often only a step, and the answer is about something else.
        if not is_question and (last is not state.attempt.results[-1] or last in tables):
            return ()
        behind = tables[-1].caveats if tables and last.call.name == "query_table" else ()
        return (*(behind or ()), *(last.caveats or ()))
    if answered.answer.rstrip(".") == phrase("not_found").rstrip(".") or not (is_question or answered.sources):
        return ()
    # An answer that takes its figures from one document is no total, whatever else matches.
    texts = [state.asked.task, *(passage.text for passage in state.retrieved.values())]
    from_one = len({source.source for source in answered.sources}) == 1
    return () if from_one and not unfounded_figure(answered.answer, "\n".join(texts)) else state.attempt.unsearched
