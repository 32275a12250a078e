"""Checking an answer's citations by code: the source was retrieved, and the quoted words are in the file now."""

import re
import unicodedata
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from posixpath import basename

from appliance.agent.prompts.phrases import phrase
from appliance.core.knowledge import Passage, Source

TextNow = Callable[[str, str], Awaitable[str | None]]

_MOST_CLAIMS = 200
_SHORTEST_UNCITED = 4
"""Words. A shorter quotation with no citation is more likely a name or a term than a claim."""
_TOKENS = re.compile(
    r"(?s:```.*?```)|`[^`\n]*`"
    r'|"(?P<straight>[^"]{1,2000})"|[“„](?P<curly>[^“”]{1,2000})[”“]|«(?P<french>[^»]{1,2000})»'
    r"|^> ?(?P<block>[^\"“«\[\n]{1,2000})(?=\[|$)"
    r"|\[(?P<numbers>\d{1,3}(?:, ?\d{1,3})*)\](?!\()"
    r"|\[(?:[Ss]ource ?: ?)?(?P<name>[^\[\]\n]{1,300}?\.[A-Za-z]\w{1,4})(?:[,:#][^\[\]\n]{0,200})?\]",
    re.MULTILINE,
)
_ALIKE = str.maketrans("\u2018\u2019\u02bc“”«»\u2010\u2011\u2012\u2013\u2014", '\'\'\'""""-----', "*_`\u00ad")


@dataclass(frozen=True)
class _Claim:
    quote: str | None
    cited: int | str | None
    span: tuple[int, int]
    """Of the citation or, where there is none, the place for one."""


def holds(text: str, quote: str) -> bool:
    """Whatever the case, the line breaks and the kind of quotation marks. An ellipsis stands for a short gap."""
    parts = [part for part in (_plain(part).strip(" .,;:") for part in re.split(r"\[?(?:\.\.\.|…)\]?", quote)) if part]
    if not parts:
        return False
    edge = "(?<![0-9a-z])(?<![0-9][.,])", "(?![0-9a-z])(?![.,][0-9])"
    return re.search(".{0,300}?".join(edge[0] + re.escape(part) + edge[1] for part in parts), _plain(text)) is not None


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().translate(_ALIKE).split())


def _claims(answer: str) -> Iterator[_Claim]:
    """A quotation belongs to the citation that follows it in its paragraph."""
    waiting: list[tuple[str, int]] = []
    for found in _TOKENS.finditer(answer):
        if waiting and "\n\n" in answer[waiting[-1][1] : found.start()]:
            yield from (_Claim(quote, None, (end, end)) for quote, end in waiting)
            waiting = []
        if found["numbers"] or found["name"]:
            cited: list[int | str] = [found["name"]] if found["name"] else [*map(int, found["numbers"].split(","))]
            yield from (_Claim(quote, cited[0], found.span()) for quote, _ in waiting)
            yield from (_Claim(None, each, found.span()) for each in cited[bool(waiting) :])
            waiting = []
        elif found.lastgroup:
            waiting.append((found[found.lastgroup].strip(), found.end()))
    yield from (_Claim(quote, None, (end, end)) for quote, end in waiting)


class Citations:
    def __init__(self, retrieved: Mapping[int, Passage], text_now: TextNow, own_words: str, queried: str) -> None:
        """`own_words` is what the run saw elsewhere, such as its task. To quote that is to claim nothing.

        `queried` is what its queries gave, where a passage's number heads the values that were read from it.
        """
        self._retrieved, self._text_now, self._own_words = retrieved, text_now, own_words
        self._values = [(int(number), line) for number, line in re.findall(r"(?m)^\[(\d{1,6})\] (.*)", queried)]
        self._texts: dict[tuple[str, str], str | None] = {}

    async def check(self, answer: str) -> tuple[str, tuple[Source, ...]]:
        """The answer with wrong numbers corrected and failed claims marked, and a source for each claim."""
        by_place: dict[tuple[int, int], list[Source]] = {}
        for count, claim in enumerate(_claims(answer)):
            unchecked = Source(quote=claim.quote, checked=False, problem="there are too many citations to check")
            if source := unchecked if count >= _MOST_CLAIMS else await self._weigh(claim):
                by_place.setdefault(claim.span, []).append(source)
        sources = [source for each in by_place.values() for source in each]
        cited = {source.source for source in sources}
        for number, passage in self._retrieved.items():
            if passage.source not in cited and "." in passage.source and holds(answer, basename(passage.source)):
                cited.add(passage.source)
                sources.append(await self._verify(number, None))
        for (start, end), each in sorted(by_place.items(), reverse=True):
            marks = "".join(dict.fromkeys(map(_mark, each)))
            answer = answer[:start] + " " * (start == end) + marks + answer[end:]
        return answer, tuple(dict.fromkeys(sources))

    async def of(self, numbers: Iterable[int]) -> list[Source]:
        return [await self._verify(number, None) for number in numbers]

    async def _weigh(self, claim: _Claim) -> Source | None:
        numbers = [number for number, passage in self._retrieved.items() if _names(claim.cited, number, passage)]
        if quote := claim.quote:
            # The right words under the wrong number are corrected.
            for number in (*numbers, *self._retrieved):
                if holds(self._retrieved[number].text, quote):
                    return await self._verify(number, quote)
            # A query shows a passage's values in our words, and not the passage, so there is nothing else to quote.
            for number, line in self._values:
                if number in numbers and holds(line, quote):
                    return await self._verify(number, None)
            if claim.cited is None and (len(quote.split()) < _SHORTEST_UNCITED or holds(self._own_words, quote)):
                return None
        if numbers:
            return await self._verify(numbers[0], quote)
        if claim.cited is None:
            return Source(quote=quote, checked=False, problem="these words are in no passage that was retrieved")
        cited = claim.cited if isinstance(claim.cited, str) else f"passage {claim.cited}"
        return Source(quote=quote, checked=False, problem=f"{cited} was not retrieved")

    async def _verify(self, number: int, quote: str | None) -> Source:
        passage = self._retrieved[number]
        key = (passage.collection, passage.source)
        if key not in self._texts:
            self._texts[key] = await self._text_now(*key)
        text, problem = self._texts[key], None
        if text is None:
            problem = f"{passage.source} is gone, or cannot be read"
        elif quote and not holds(text, quote):
            problem = f"these words are not in {passage.source}"
        elif not quote and _plain(passage.text) not in _plain(text):
            problem = f"{passage.source} has changed since this passage was retrieved"
        place = passage.model_dump(exclude={"text", "score"})
        return Source(number=number, quote=quote, checked=problem is None, problem=problem, **place)


def _names(cited: int | str | None, number: int, passage: Passage) -> bool:
    return cited == number or (isinstance(cited, str) and f"/{passage.source}".endswith(f"/{cited.strip()}"))


def _mark(source: Source) -> str:
    return f"[{source.number}]" if source.checked else phrase("unverified", problem=source.problem)
