"""What an answer over many documents must admit. Code adds it, since a model leaves it out. Pure."""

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
    if made := queries(state):
        # A table that is made last, in other work than a question, is for moving files and gives no figure.
        if not state.asked.settings.ask and made[-1].call.name == "ask_each":
            return ()
        latest = max((at for at, each in enumerate(made) if each.call.name == "ask_each"), default=len(made) - 1)
        return tuple(note for each in made[latest:] for note in each.caveats or ())
    return () if is_not_found(answered.answer) else state.attempt.unsearched


def is_not_found(answer: str) -> bool:
    """Whether it is the set reply that `ask` gives the model for this."""
    return answer.rstrip(".") == phrase("not_found").rstrip(".")
