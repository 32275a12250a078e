"""The prompt of a raw completion, which uses no chat template."""

import re

from appliance.core.chat import Completion
from appliance.core.errors import UsageError
from appliance.inference.dialects.prompt import Prompt
from appliance.inference.dialects.vocabulary import Vocabulary

_COMMON_LAYOUT = re.compile(r"<fim_prefix>((?>.*?(?=<fim_suffix>)))<fim_suffix>(.*)<fim_middle>", re.DOTALL)
"""Editors such as Continue lay a prompt out so for any model whose name they do not know."""


def completion_prompt(completion: Completion, vocabulary: Vocabulary) -> Prompt:
    text, after_text = _whole_characters(completion.prompt), _whole_characters(completion.suffix or "")
    laid_out = _COMMON_LAYOUT.fullmatch(text) if vocabulary.fill_markers and not after_text else None
    if laid_out:
        text, after_text = laid_out.groups()
    if not (after_text or laid_out):
        # The client has applied a template of its own, so the markers that it spells are meant.
        tokens = vocabulary.with_start(vocabulary.encode_prompt(text))
    elif vocabulary.fill_markers is None:
        raise UsageError("this model has no fill-in-the-middle tokens, so it cannot take a `suffix`")
    else:
        prefix, suffix, middle = vocabulary.fill_markers
        before, after = (vocabulary.encode_text(part) for part in (text, after_text))
        tokens = vocabulary.with_start([prefix, *before, suffix, *after, middle])
    if not tokens:
        raise UsageError("the prompt is empty")
    return Prompt(tokens, [0])


def _whole_characters(text: str) -> str:
    return text.encode(errors="replace").decode()
