"""A typed question, answered with a probability for each option that is read from the model's logits."""

import math
import tomllib
from collections.abc import Mapping, Sequence
from functools import cache, partial
from string import ascii_uppercase

from appliance.core.async_tasks import side_by_side
from appliance.core.chat import ChatRequest, ChosenToken, Message, Model, Models, Sampling, whole_reply
from appliance.core.errors import CapError, ContextError, ModelError
from appliance.core.io.package_data import MODELS
from appliance.core.judging import JudgeConfig, Judgement, JudgeRequest, Opinion

_SIDE_BY_SIDE = 4
_RIVALS = 20


async def judge(
    models: Models, config: JudgeConfig, default: str, request: JudgeRequest, person: str | None = None
) -> Judgement:
    threshold = config.threshold if request.threshold is None else request.threshold
    opinions: list[Opinion] = []
    names = (request.model or config.model or default, config.larger if request.refer else None)
    for name in dict.fromkeys(filter(None, names)):
        try:
            chances = await _weigh(models.get(name), request.question, request.options, person)
        except (ModelError, CapError) as error:
            if not opinions:
                raise
            # After the larger model comes a person, also when it cannot be asked.
            opinions[-1] = opinions[-1].model_copy(update={"doubt": f"{opinions[-1].doubt}; {name} failed: {error}"})
            break
        best, second, *_ = sorted(chances, key=lambda option: -chances[option])
        doubt = None
        if chances[best] < threshold:
            doubt = f"{chances[best]:.2f} is below the threshold of {threshold:g}"
        elif chances[best] - chances[second] < config.margin:
            doubt = f"a near tie with {second!r}"
        opinions.append(Opinion(model=name, choice=best, probabilities=chances, doubt=doubt))
        if doubt is None:
            break
    *earlier, last = opinions
    return Judgement(**last.model_dump(), status="needs_person" if last.doubt else "accepted", earlier=tuple(earlier))


async def _weigh(model: Model, question: str, options: Sequence[str], person: str | None) -> dict[str, float]:
    weigh = _by_dictation if (await model.info()).patterns else _by_letter
    weights = await weigh(model, question, options, person)
    if not (total := sum(weights)) > 0:
        raise ModelError("the model gave none of the options any probability")
    return {option: weight / total for option, weight in zip(options, weights, strict=True)}


async def _by_dictation(model: Model, question: str, options: Sequence[str], person: str | None) -> list[float]:
    """Each option as written, and with a capital, since it opens a reply."""
    request = _request(_prompts()["question"].format(question=question, options=" | ".join(options)), person)
    spellings = [{(word := option.strip()), word[0].upper() + word[1:]} for option in options]
    texts = sorted(set().union(*spellings))

    async def dictate(text: str) -> tuple[ChosenToken, ...]:
        reply = await whole_reply(model.generate(request.model_copy(update={"dictated": text, "top_logprobs": 0})))
        if reply.finish == "length":
            raise ContextError("the question leaves no room in the model's window for its options")
        if reply.logprobs is None:
            raise ModelError("the model gave no probabilities")
        return reply.logprobs

    paths = await side_by_side([partial(dictate, text) for text in texts], _SIDE_BY_SIDE)
    chances = at_forks(dict(zip(texts, paths, strict=True)))
    return [sum(chances[text] for text in each) for each in spellings]


def at_forks(paths: Mapping[str, Sequence[ChosenToken]]) -> dict[str, float]:
    """The chance of each text if the model could write no other: only the tokens at which texts part count.

    So a long option is not marked down for its length, and one that begins another gets what that one does not.
    """
    forks: dict[tuple[object, ...], dict[object, float]] = {}
    steps = {text: [token.bytes for token in tokens] for text, tokens in paths.items()}
    for text, tokens in paths.items():
        for at, token in enumerate(tokens):
            forks.setdefault(tuple(steps[text][:at]), {})[token.bytes] = token.logprob

    for way in steps.values():
        if going_on := forks.get(tuple(way)):
            going_on[None] = math.log(max(1 - sum(map(math.exp, going_on.values())), 1e-9))

    def share(before: tuple[object, ...], token: object) -> float:
        rivals = forks.get(before, {token: 0})
        top = max(rivals.values())
        return math.exp(rivals[token] - top) / sum(math.exp(each - top) for each in rivals.values())

    return {
        text: math.prod(share(tuple(way[:at]), step) for at, step in enumerate([*way, None]))
        for text, way in steps.items()
    }


async def _by_letter(model: Model, question: str, options: Sequence[str], person: str | None) -> list[float]:
    """A server gives only the likeliest next tokens, so there each option gets one token of its own."""
    letters = ascii_uppercase[: len(options)]
    listed = "\n".join(f"{letter}. {option}" for letter, option in zip(letters, options, strict=True))
    request = _request(_prompts()["lettered"].format(question=question, options=listed), person)
    reply = await whole_reply(model.generate(request.model_copy(update={"max_tokens": 1, "top_logprobs": _RIVALS})))
    rivals = reply.logprobs[0].top_logprobs if reply.logprobs else ()
    return [sum(math.exp(rival.logprob) for rival in rivals if rival.token.strip() == letter) for letter in letters]


def _request(text: str, person: str | None) -> ChatRequest:
    messages = (Message(role="system", content=_prompts()["instructions"]), Message(role="user", content=text))
    return ChatRequest(messages=messages, reasoning_tokens=0, sampling=Sampling(temperature=0), person=person)


@cache
def _prompts() -> dict[str, str]:
    return tomllib.loads((MODELS / "judge.toml").read_text(encoding="utf-8"))
