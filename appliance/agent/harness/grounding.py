"""A small model reads a few sentences and cites badly, so code picks the sentences and finds the citation. Pure."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from appliance.agent.context.word_overlap import stems, weights
from appliance.core.knowledge import Passage

_SENTENCE_END = re.compile(r"(?<=[^\W\dA-Z]{2}[.!?])\s+(?=[^\Wa-z])|(?<=[\d)»\"][.!?])\s+(?=[A-ZÀ-Þ])|\n\s*\n")
_LONGEST = 500
_SUPPORTED = 0.5


@dataclass(frozen=True)
class Sentence:
    number: int
    """Of its passage."""
    text: str


def sentences(passage: Passage) -> list[str]:
    found: list[str] = []
    for part in _SENTENCE_END.split(passage.text):
        # Lines that do not end a sentence are a list or a table, unless there are few.
        found += part.split("\n") if len(part) > _LONGEST or part.count("\n") > 3 else [part]
    return [" ".join(part.split()) for part in found if stems(part) and not part.startswith("#")]


def coverage(question: str, passages: Mapping[int, Passage]) -> float:
    """How much of the question the best passage holds."""
    texts = [f"{passage.source} {passage.heading or ''} {passage.text}" for passage in passages.values()]
    return max(weights(question, texts), default=0)


def pick(question: str, passages: Mapping[int, Passage], room: int) -> list[Sentence]:
    """The sentences that best match the question, from the best passages, in their own order."""
    every = [Sentence(number, text) for number, passage in passages.items() for text in sentences(passage)]
    own = weights(question, [sentence.text for sentence in every])
    best = max((passage.score for passage in passages.values()), default=0) or 1
    scores = []
    for at, sentence in enumerate(every):
        before = own[at - 1] if at and every[at - 1].number == sentence.number else 0
        scores.append((0.1 + own[at] + before / 3) * (passages[sentence.number].score / best) ** 2)
    picked: list[int] = []
    for at in sorted(range(len(every)), key=lambda at: -scores[at]):
        room -= len(every[at].text)
        if room < 0 and picked:
            break
        picked.append(at)
    return [every[at] for at in sorted(picked)]


def support(answer: str, question: str, shown: list[Sentence]) -> Sentence | None:
    """The sentence that holds what the answer adds to the question, if one does."""
    asked = stems(question)
    added = {word for word in stems(answer) - asked if len(word) > 2 or not word.isalpha()} or stems(answer)
    figures = {word for word in added if not word.isalpha()}
    held = [stems(sentence.text) for sentence in shown]
    closeness = weights(question, [sentence.text for sentence in shown])
    fitting = [at for at, words in enumerate(held) if figures <= words and len(added & words) > _SUPPORTED * len(added)]
    return shown[max(fitting, key=lambda at: (len(added & held[at]), closeness[at]))] if fitting else None


def cited(answer: str, sentence: Sentence) -> str:
    marks = next((pair for pair in ("“”", "«»") if not {*pair} & {*sentence.text}), "")
    quote = f"{marks[0]}{sentence.text}{marks[1]} " if marks else ""
    # The model's own quotation marks would be read as further claims.
    return f"{re.sub('[“”«»' + chr(34) + ']', '', answer).strip()}\n{quote}[{sentence.number}]"
