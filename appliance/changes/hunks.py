"""The difference between two contents, as git writes it. Pure."""

import base64
import difflib
import zlib
from collections.abc import Iterator

_CONTEXT = 3
_MOST_COMPARISONS = 5_000_000


def binary_hunk(content: bytes) -> Iterator[bytes]:
    yield b"literal %d\n" % len(content)
    packed = zlib.compress(content, 1)
    for start in range(0, len(packed), 52):
        chunk = packed[start : start + 52]
        length = ord("A") + len(chunk) - 1 if len(chunk) <= 26 else ord("a") + len(chunk) - 27
        yield bytes([length]) + base64.b85encode(chunk, pad=True) + b"\n"
    yield b"\n"


def _lines(content: bytes) -> list[bytes]:
    """Split as git does: a lone carriage return ends no line."""
    *lines, last = content.split(b"\n")
    return [line + b"\n" for line in lines] + ([last] if last else [])


def text_hunks(before: bytes, after: bytes) -> Iterator[bytes]:
    old, new = _lines(before), _lines(after)
    for group in _Comparison(old, new).get_grouped_opcodes(_CONTEXT):
        yield f"@@ -{_span(group[0][1], group[-1][2])} +{_span(group[0][3], group[-1][4])} @@\n".encode()
        for tag, old_start, old_end, new_start, new_end in group:
            yield from _marked(b" " if tag == "equal" else b"-", old[old_start:old_end])
            if tag != "equal":
                yield from _marked(b"+", new[new_start:new_end])


class _Comparison(difflib.SequenceMatcher[bytes]):
    """difflib can take quadratic time. Past a budget, what is left counts as replaced: a longer patch, but right."""

    def __init__(self, old: list[bytes], new: list[bytes]) -> None:
        super().__init__(None, old, new)
        self._old, self._new, self._budget = old, new, _MOST_COMPARISONS
        self._places: dict[bytes, list[int]] = vars(self)["b2j"]

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> difflib.Match:
        old, new = self._old[alo:ahi], self._new[blo:bhi]
        if same := _common_start(old, new):
            return difflib.Match(alo, blo, same)
        if same := _common_start(old[::-1], new[::-1]):
            return difflib.Match(alo + len(old) - same, blo + len(new) - same, same)
        self._budget -= sum(1 + len(self._places.get(line, ())) for line in old)
        return super().find_longest_match(alo, ahi, blo, bhi) if self._budget > 0 else difflib.Match(alo, blo, 0)


def _common_start(old: list[bytes], new: list[bytes]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((number for number, (one, other) in pairs if one != other), min(len(old), len(new)))


def _span(start: int, end: int) -> str:
    return str(start + 1) if end - start == 1 else f"{start + 1 if end > start else start},{end - start}"


def _marked(mark: bytes, lines: list[bytes]) -> Iterator[bytes]:
    for line in lines:
        yield mark + line if line.endswith(b"\n") else mark + line + b"\n\\ No newline at end of file\n"
