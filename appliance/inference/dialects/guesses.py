"""Tokens that are likely to come next but are not forced. The engine checks them like any other draft."""

from collections.abc import Callable, Mapping

from llguidance import LLMatcher

from appliance.core.chat import ToolSpec
from appliance.core.value import JsonObject
from appliance.inference.dialects import schemas
from appliance.inference.dialects.family import Arguments, CallForm, Speech
from appliance.inference.dialects.vocabulary import Vocabulary

RECENT = 2000
"""Only this many characters are searched, so that a long argument costs no more for each token."""
_STEPS = 6


def look_ahead(matcher: LLMatcher, vocabulary: Vocabulary, written: str, likely: Callable[[str], str]) -> list[int]:
    """Follow the grammar where it has one way on, and `likely` where it has several.

    This includes the end of a forced run, which llguidance leaves out since its last token might be a longer one.
    """
    ahead, text = matcher, ""
    for _ in range(_STEPS):
        more = _forced_text(ahead, vocabulary) or likely(written + text)
        if not more:
            break
        ahead = matcher.deep_copy() if ahead is matcher else ahead
        tokens = vocabulary.encode_marked(more)
        if ahead.try_consume_tokens(tokens) < len(tokens):
            break
        text += more
    # A space belongs to the token after it, but most vocabularies keep it apart from a number.
    if text.endswith(" ") and ahead.validate_tokens(digit := vocabulary.encode_marked("1")) == len(digit):
        return vocabulary.encode_marked(text + "1")[:-1]
    return vocabulary.encode_marked(text.removesuffix(" ")) if text else []


def _forced_text(matcher: LLMatcher, vocabulary: Vocabulary) -> str:
    text, marker, _ = matcher.compute_ff_bytes().partition(b"\xff")
    if text or not marker:
        return text.decode(errors="ignore")
    return "".join(
        piece for piece in map(vocabulary.written, matcher.compute_ff_tokens()[:1]) if isinstance(piece, str)
    )


def in_calls(text: str, speech: Speech, form: CallForm | None, tools: Mapping[str, ToolSpec]) -> str:
    """The rest of an opening, of the next required key, or of a closing, once the text has begun one."""
    if form is None:
        openings = (form.open + form.first + form.before_name for form in speech.calls)
        return next((opening[len(text) :] for opening in openings if text and opening.startswith(text)), "")
    if rest := _rest_of(form.arguments.after_value, text, 2):
        return rest
    start, _, name = max((text.rfind(form.before_name + name), len(name), name) for name in tools)
    if start < 0:
        return form.before_name if text == form.open + form.first else ""
    if (key := _next_key(text[start:], tools[name].parameters, form.arguments)) is not None:
        return key
    if form.arguments.style == "tagged":
        return form.close if text.endswith(form.arguments.after_value) else ""
    if form.arguments.style == "python":
        return _rest_of(form.close + form.last, text, 2)
    return _rest_of("}" + form.close + form.last, text, 1 + len(form.close[:1]))


def in_json(text: str, schema: JsonObject) -> str:
    return _next_key(text, schema, Arguments()) or ""


def _next_key(text: str, schema: JsonObject, tags: Arguments) -> str | None:
    """The rest of the first required key that is still missing, if it has begun. None if none is missing."""
    for key in schemas.required(schema):
        if tags.style == "tagged":
            first = later = tags.before_key + key + tags.after_key
        elif tags.style == "python":
            first, later = f"({key}=", f", {key}="
        else:
            first, later = (f"{{{key}:", f",{key}:") if tags.quote else (f'{{"{key}": ', f', "{key}": ')
        if first not in text and later not in text:
            if tags.style in ("quoted", "python"):
                return _rest_of(first, text, 1) or _rest_of(later, text, 1)
            # A brace or a comma alone is as likely to be part of a string.
            return _rest_of(first, text, 2) or _rest_of(later, text, 3)
    return None


def _rest_of(literal: str, text: str, least: int) -> str:
    """What is missing from the literal, if the text ends with at least so much of its start."""
    sizes = range(len(literal) - 1, least - 1, -1)
    return next((literal[size:] for size in sizes if text.endswith(literal[:size])), "")
