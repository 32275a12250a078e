"""Finding a quote, or a value in its line, among the words of a page. Pure."""

import unicodedata
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from appliance.core.value import Value

Word = tuple[str, float, float, float, float]
"""With its left, top, right and bottom, as shares of the page."""

_SHORTEST_RUN = 12
"""Of letters that a quote and the page have in common, to count as a part of the quote."""
_MOST_LETTERS = 20_000
_MOST_PLACES = 200


class Mark(Value):
    """In shares of the page."""

    left: float
    top: float
    width: float
    height: float


def letters(text: str) -> str:
    """Spaces, marks and case are what two readings of one page most often differ in."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


def marks(words: Sequence[Word], quote: str, value: str) -> list[Mark]:
    """None rather than a guess."""
    owners = [at for at, word in enumerate(words) for _ in letters(word[0])][:_MOST_LETTERS]
    page = "".join(letters(word[0]) for word in words)[:_MOST_LETTERS]
    quote, value = letters(quote), letters(value)
    spans = _value_span(page, owners, quote, value) or _quote_spans(page, quote)
    return list(_joined([words[at] for at in sorted({at for start, end in spans for at in owners[start:end]})]))


def _value_span(page: str, owners: list[int], quote: str, value: str) -> list[tuple[int, int]]:
    """Of the places where the value stands, the one that is most like its line."""
    before = max(0, quote.find(value))

    def likeness(start: int) -> tuple[float, int]:
        end = start + len(value)
        around = page[max(0, start - before) : start - before + len(quote)]
        whole = sum(at in (0, len(page)) or owners[at - 1] != owners[at] for at in (start, end))
        return SequenceMatcher(None, around, quote, autojunk=False).ratio(), whole

    starts = [at for at in range(len(page)) if page.startswith(value, at)][:_MOST_PLACES] if value else []
    return [(start, start + len(value)) for start in sorted(starts, key=likeness, reverse=True)[:1]]


def _quote_spans(page: str, quote: str) -> list[tuple[int, int]]:
    if quote and (start := page.find(quote)) >= 0:
        return [(start, start + len(quote))]
    # Columns and tables may have been read in another order, so each piece that the page has once is taken.
    pieces = (quote[at : at + _SHORTEST_RUN] for at in range(len(quote) - _SHORTEST_RUN + 1))
    return [(start := page.find(piece), start + len(piece)) for piece in pieces if page.count(piece) == 1]


def _joined(words: list[Word]) -> Iterator[Mark]:
    """Neighbours in a line become one mark."""
    boxes: list[list[float]] = []
    for _, left, top, right, bottom in words:
        if boxes and boxes[-1][1] < (top + bottom) / 2 < boxes[-1][3] and abs(left - boxes[-1][2]) < 0.05:
            last = boxes[-1]
            boxes[-1] = [min(last[0], left), min(last[1], top), max(last[2], right), max(last[3], bottom)]
        else:
            boxes.append([left, top, right, bottom])
    return (Mark(left=left, top=top, width=right - left, height=bottom - top) for left, top, right, bottom in boxes)
