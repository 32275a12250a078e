"""Whose words a conversation holds. Text that someone else wrote may have told the model what to remember."""

from collections.abc import Callable, Iterable
from typing import Literal

from appliance.agent.citations import holds
from appliance.core import events as e
from appliance.core.keys import Key
from appliance.core.memory import CHANGING_TOOLS


def others_words(
    events: Iterable[e.Event], key_named: Callable[[str], Key | None], counts: Callable[[str], bool] = lambda _: True
) -> Literal["nothing", "names", "text"]:
    """What the model has seen beside its memory and the messages of someone who may approve.

    The whole conversation counts, since the results of an earlier turn are still in the prompt. What an opening
    shows unasked counts a step less if all that is remembered stands word for word in those messages.
    `counts` narrows that to the facts of some names.
    """
    openings, messages, only_quotes = set[str](), list[str](), True
    for event in events:
        match event:
            case e.Asked(settings=settings):
                key = key_named(event.key)
                from_a_program = settings.schedule or settings.call or settings.workflow
                if from_a_program or event.files or settings.attached or not (key and "approve" in key.scopes):
                    return "text"
                messages.append(event.task)
            case e.Briefed():
                openings.add(event.shows)
            case e.ToolFinished(outcome="ok" | "error", call=call):
                if not (call.name in CHANGING_TOOLS or (call.name == "recall" and event.empty)):
                    return "text"
                if call.name in CHANGING_TOOLS and counts(str(call.arguments.get("name", ""))):
                    only_quotes &= any(holds(message, str(call.arguments.get("text", ""))) for message in messages)
            case e.Nudged(cause="check" | "hook" | "verifier") | e.Delegated():
                return "text"
    if "text" in openings:
        return "names" if only_quotes else "text"
    return "names" if "names" in openings and not only_quotes else "nothing"
