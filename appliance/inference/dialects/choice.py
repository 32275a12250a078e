"""Choosing a model's dialect, by rendering a probe through its template and reading that back."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from appliance.core.chat import Message
from appliance.inference.dialects import framing
from appliance.inference.dialects.derivation import WrittenCalls, derive
from appliance.inference.dialects.family import CallForm, Family, Speech, families, named
from appliance.inference.dialects.history import Gaps
from appliance.inference.dialects.probe import ANSWER, KEY, TOOLS, VALUE, Probe, calling
from appliance.inference.dialects.template import Template

DERIVED = "derived"
_NOTHING = re.compile("(?!)")
_NO_TOOLS = (
    "the chat template knows no tools, so the prompt teaches the model to call them;"
    " if the model has a syntax of its own, set `dialect` or `template`"
)
_NOT_UNDERSTOOD = (
    "the chat template's tool calls were not understood, so the prompt teaches the model another syntax;"
    " expect fewer good calls, or set `dialect` or `template`"
)
_OVERRULED = "the chat template does not write calls as `dialect` {} does, so they are written for it"


@dataclass(frozen=True)
class Dialect:
    family: Family
    """Fitted to the template. The form that the template writes comes first among its calls."""
    gaps: Gaps
    call_end: re.Pattern[str] = _NOTHING
    """Matches what the template writes from a call's last string to the end of the calls."""
    notice: str | None = None


def choose(template: Template, probe: Probe, is_token: Callable[[str], bool], name: str | None = None) -> Dialect:
    """The named dialect, or the template's own."""
    asked = None if name in (None, DERIVED) else named(name)
    known = [family.speech.reasoning for family in (asked or named("prompted"), *families())]
    reasoning = framing.find_reasoning(probe, template.source, filter(None, known))
    written = WrittenCalls(probe, reasoning)
    writes_calls = any(tool in probe.after_question(calling({KEY: VALUE})) for tool in TOOLS)
    if asked and asked.prompted:
        return _prompted(asked, written, None)
    native = [asked] if asked else [family for family in families() if not family.prompted]
    if writes_calls and (dialect := _as_written(native, written, may_derive=asked is None)):
        return dialect
    if asked:
        return _written_for_it(asked, written, _OVERRULED.format(asked.name) if writes_calls else None)
    if probe.lists_tools and not writes_calls and (family := _described(native, probe, is_token)):
        return _written_for_it(family, written, None)
    for family in families():
        if family.introduction and family.introduction in probe.prompt(tools=False):
            return _prompted(family, written, None)
    has_syntax = writes_calls or probe.lists_tools or "tool_calls" in template.source
    return _prompted(named("prompted"), written, _NOT_UNDERSTOOD if has_syntax else _NO_TOOLS)


def _as_written(candidates: list[Family], written: WrittenCalls, *, may_derive: bool) -> Dialect | None:
    """The family that reads the template's calls back, with the template's own spacing; or else a derived one."""
    for family in candidates:
        for form in family.speech.calls:
            if written.beyond(form) is not None:
                own = form if written.spaced_as(form) else derive(written) or form
                return _native(family, own, [other for other in family.speech.calls if other != form], written)
    if may_derive and (derived := derive(written)):
        family = Family(name=DERIVED, sampling=named("prompted").sampling, speech=Speech(calls=()))
        return _native(family, derived, [], written)
    return None


def _native(family: Family, form: CallForm, others: list[CallForm], written: WrittenCalls) -> Dialect:
    probe, around_text = written.probe, written.around_text(form)
    if not written.parallel:
        form = form.model_copy(update={"again": None})
    speech = _framed(family.speech.model_copy(update={"calls": (form, *others)}), written)
    if around_text and family.name == DERIVED:
        speech = _with_text_before_calls(speech, *around_text)
    beside = family.text_beside_calls and around_text is not None
    gaps = Gaps(tools=not probe.lists_tools, calls=False, results=not probe.marks_results(calling({KEY: VALUE})))
    fitted = family.model_copy(update={"speech": speech, "text_beside_calls": beside})
    return Dialect(fitted, gaps, written.call_end(form))


def _with_text_before_calls(speech: Speech, before: str, between: str) -> Speech:
    """For a template that puts such text in a message of its own."""
    form, silent = speech.calls[0], list(speech.silent)
    calls = [form]
    if before.strip() and not (speech.reasoning and speech.reasoning.open in before):
        silent.append(before)
    if between and form.leading:
        calls.append(form.model_copy(update={"open": between + form.open, "leading": False}))
    elif between:
        silent.append(between)
    return speech.model_copy(update={"calls": tuple(calls), "silent": tuple(silent)})


def _described(candidates: list[Family], probe: Probe, is_token: Callable[[str], bool]) -> Family | None:
    """For a template that lists tools but drops past calls: the family whose form it asks for, or has a token for."""
    prompt = probe.prompt(tools=True)
    for family in candidates:
        if _description(family.speech.calls[0]).search(prompt):
            return family
    openings = [family.speech.calls[0].open for family in candidates]
    for family, opening in zip(candidates, openings, strict=True):
        only_its_own = openings.count(opening) == 1 and not family.speech.calls[0].leading
        if only_its_own and (opening in prompt or is_token(opening)):
            return family
    return None


def _description(form: CallForm) -> re.Pattern[str]:
    """Matches the form's fixed parts in order, however spaced and quoted, with any short text between them."""
    if form.leading or not form.before_name + form.after_name[0] + form.arguments.before_key:
        return _NOTHING
    parts = (form.open + form.first + form.before_name, form.after_name[0], form.arguments.before_key, form.close)
    loose = (r"[\s\"']*".join(map(re.escape, re.findall(r"\w+|[^\s\"]", part))) for part in parts if part)
    return re.compile(".{0,300}?".join(loose), re.DOTALL)


def _written_for_it(family: Family, written: WrittenCalls, notice: str | None) -> Dialect:
    probe = written.probe
    marked = probe.marks_results(Message(role="assistant", content=ANSWER))
    gaps = Gaps(tools=not probe.lists_tools or notice is not None, calls=True, results=not marked)
    fitted = family.model_copy(update={"speech": _framed(family.speech, written), "text_beside_calls": True})
    return Dialect(fitted, gaps, notice=notice)


def _prompted(family: Family, written: WrittenCalls, notice: str | None) -> Dialect:
    fitted = family.model_copy(update={"speech": _framed(family.speech, written)})
    return Dialect(fitted, Gaps(), notice=notice)


def _framed(speech: Speech, written: WrittenCalls) -> Speech:
    """The speech with the template's own reasoning, and its framing of an answer."""
    reasoning, own = written.reasoning, speech.reasoning
    if reasoning and own and reasoning.close == own.close and reasoning == named("prompted").speech.reasoning:
        # Where the template only mentions the markers, the family knows their spacing best.
        reasoning = own
    silent = list(speech.silent)
    if reasoning and framing.closes_unopened(written.probe, reasoning):
        silent.append(reasoning.close)
    answer, after_answer = framing.around_an_answer(written.probe, reasoning)
    if after_answer:
        silent.append(after_answer)
    framed = {"reasoning": reasoning, "answer": speech.answer or answer, "after_answer": after_answer}
    return speech.model_copy(update={**framed, "silent": tuple(dict.fromkeys(silent))})
