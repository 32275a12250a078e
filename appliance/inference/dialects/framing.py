"""Deriving what a template puts around reasoning and around an answer."""

import re
from collections.abc import Iterable

from appliance.core.chat import Message
from appliance.inference.dialects.family import Reasoning
from appliance.inference.dialects.probe import ANSWER, TAG, THOUGHT, Probe, calling, pieces, shared_start

_PLAIN = Message(role="assistant", content=ANSWER)


def find_reasoning(probe: Probe, source: str, known: Iterable[Reasoning]) -> Reasoning | None:
    """As the template writes it. Failing that, the first known form that its source mentions."""
    mentioned = (reasoning for reasoning in known if reasoning.open in source)
    return _around_a_thought(probe) or _left_empty(probe) or next(mentioned, None)


def _around_a_thought(probe: Probe) -> Reasoning | None:
    text = probe.after_question(Message(role="assistant", content=ANSWER, reasoning=THOUGHT))
    found = re.match(rf"(.*){THOUGHT}(\s*)({TAG})(.*){ANSWER}", text, re.DOTALL)
    if found is None:
        return None
    before, before_close, close, after = found.groups()
    opening = _opening(before, probe.opening())
    if not opening:
        return None
    plain = probe.reply(_PLAIN).partition(ANSWER)[0]
    if close not in plain:
        after_close = after.removesuffix(plain.lstrip("\n"))
    elif after.strip():
        # Only what comes before calls as well belongs to the reasoning. The rest opens an answer.
        after_close = shared_start(after, probe.reply(calling({})).partition(close)[2])
    else:
        after_close = after
    return Reasoning(open=opening, before_close=before_close, close=close, after_close=after_close)


def _opening(before_thought: str, prompt: str) -> str:
    """The marker that the model writes, or else the one that ends its prompt."""
    shared = shared_start(before_thought, prompt)
    if written := before_thought.removeprefix(shared).strip("\n").rstrip():
        return written
    if prompted := prompt.removeprefix(shared).strip():
        return prompted
    last = "".join(pieces(shared.rstrip())[-1:])
    return last if re.fullmatch(TAG, last) else ""


def _left_empty(probe: Probe) -> Reasoning | None:
    """Some templates turn reasoning off by opening and closing it."""
    pattern = rf"{re.escape(probe.opening())}\s*({TAG})(\s*)({TAG})(\s*)"
    found = re.fullmatch(pattern, probe.opening(thinking=False))
    if found is None:
        return None
    return Reasoning(open=found[1], before_close=found[2][-1:], close=found[3], after_close=found[4])


def without_reasoning(text: str, reasoning: Reasoning | None) -> str:
    """A reply's text without the empty reasoning that it may start with."""
    if reasoning is None:
        return text
    opened = text.lstrip().removeprefix(reasoning.open).lstrip()
    if not opened.startswith(reasoning.close):
        return text
    return opened.removeprefix(reasoning.close).removeprefix(reasoning.after_close)


def around_an_answer(probe: Probe, reasoning: Reasoning | None) -> tuple[str, str]:
    """What the model writes before an answer, and after it."""
    before, found, after = without_reasoning(probe.reply(_PLAIN), reasoning).partition(ANSWER)
    if not found:
        return "", ""
    return before.lstrip("\n") if before.strip() else "", after if after.strip() else probe.closing_tag


def closes_unopened(probe: Probe, reasoning: Reasoning) -> bool:
    """Whether the model skips reasoning by writing its closing marker alone."""
    opened = probe.opening().rstrip().endswith(reasoning.open)
    return not opened and probe.reply(_PLAIN).lstrip().startswith(reasoning.close)
