"""A document breaks its lines wherever its page ends, so a phrase is also looked for across the breaks."""

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations

_MOST_LINES = 3

Window = tuple[range, str]
"""The places of some lines, and their text as one."""


def windows(lines: Sequence[str]) -> Iterator[Window]:
    """A word that a hyphen parts is given both with it and without. Paragraphs and a table's rows stay apart."""
    plain = ["" if line.startswith("|") else " ".join(line.replace("~~", "").split()) for line in lines]
    for first, line in enumerate(plain):
        if line and line != lines[first]:
            yield range(first, first + 1), line
        texts = [line] if line else []
        for last in range(first + 1, min(first + _MOST_LINES, len(lines))):
            texts = [joined for text in texts for joined in _joined(text, plain[last])] if plain[last] else []
            yield from ((range(first, last + 1), text) for text in texts)


def narrowest(found: Sequence[range], matching: Collection[int]) -> set[int]:
    """The lines of those windows that match in no smaller part."""
    spans = {*found, *(range(at, at + 1) for at in matching)}
    return {at for span in found if spans.isdisjoint(_parts(span)) for at in span}


def _parts(span: range) -> Iterator[range]:
    return (span[start:end] for start, end in combinations(range(len(span) + 1), 2) if end - start < len(span))


def _joined(text: str, following: str) -> list[str]:
    if text[-1] in "-\xad":
        return [text[:-1] + following, text + following]
    is_unspaced = "\u0e00" <= text[-1] <= "\u0e7f" or "\u3000" <= text[-1] <= "\u9fff"
    return [text + following if is_unspaced else f"{text} {following}"]
