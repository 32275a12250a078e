"""The prompt of a raw completion, which uses no chat template."""

from appliance.core.chat import Completion
from appliance.core.errors import UsageError
from appliance.inference.dialects.prompt import Prompt
from appliance.inference.dialects.vocabulary import Vocabulary


def completion_prompt(completion: Completion, vocabulary: Vocabulary) -> Prompt:
    text = _whole_characters(completion.prompt)
    if not completion.suffix:
        # The client has applied a template of its own, so the markers that it spells are meant.
        tokens = vocabulary.with_start(vocabulary.encode_prompt(text))
    elif vocabulary.fill_markers is None:
        raise UsageError("this model has no fill-in-the-middle tokens, so it cannot take a `suffix`")
    else:
        prefix, suffix, middle = vocabulary.fill_markers
        before, after = (vocabulary.encode_text(part) for part in (text, _whole_characters(completion.suffix)))
        tokens = vocabulary.with_start([prefix, *before, suffix, *after, middle])
    if not tokens:
        raise UsageError("the prompt is empty")
    return Prompt(tokens, [0])


def _whole_characters(text: str) -> str:
    return text.encode(errors="replace").decode()
