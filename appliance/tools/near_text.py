"""Finding text in a file when the model's copy of it is slightly off. Pure."""

import difflib
import re
from dataclasses import dataclass
from itertools import islice

_PLAIN = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014\u00a0\u202f", "''\"\"--  ")
_LINE_NUMBER = re.compile(r"^ *\d+(?:\| ?|\t)", re.MULTILINE)
_MOST_COMPARED = 20_000
_MOST_SHOWN = 8
_MOST_PLACES = 12
_WIDTH = 80
_HEADING = re.compile(r"\[.+\]\s*$|#{2,} ")


@dataclass(frozen=True)
class Replacement:
    old: str
    """Exactly as the file has it."""
    new: str


def forgiving(text: str, old: str, new: str) -> list[Replacement]:
    """Each place that equals `old` but for indentation, spacing, curly quotes and the numbers of `read_file`."""
    if all(_LINE_NUMBER.match(line) for line in old.strip("\n").split("\n")):
        old, new = _LINE_NUMBER.sub("", old), _LINE_NUMBER.sub("", new)
    wanted = [line.split() for line in old.translate(_PLAIN).strip().split("\n")]
    if not any(wanted):
        return []
    pattern = r"[ \t]*\n[ \t]*".join(r"[ \t]+".join(map(re.escape, words)) for words in wanted)
    # The spaces around `old` are dropped, so they must not let it match the middle of a word.
    before, after = r"(?<!\S)" if old[0].isspace() else "", r"(?!\S)" if old[-1].isspace() else ""
    found = re.finditer(before + pattern + after, text.translate(_PLAIN))
    return [_fitted(text, place.start(), place.end(), old, new) for place in found]


def _fitted(text: str, start: int, end: int, old: str, new: str) -> Replacement:
    line_start = text.rfind("\n", 0, start) + 1
    if text[line_start:start].strip():
        return Replacement(text[start:end], new.strip())
    if old.endswith("\n") and (rest := re.compile(r"[ \t]*\n").match(text, end)):
        end = rest.end()
    else:
        new = new.rstrip()
    found = text[line_start:end]
    return Replacement(found, _reindented(new.lstrip("\n") if old.startswith("\n") else new, old, found))


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _reindented(new: str, old: str, found: str) -> str:
    """Each indentation that the model wrote stands for the one that the file has on the line which it replaces."""
    pairs = list(zip(old.strip("\n").split("\n"), found.split("\n"), strict=False))
    usual = {_indent(written): _indent(actual) for written, actual in reversed(pairs) if written.strip()}
    lines = new.split("\n")
    matcher = difflib.SequenceMatcher(
        None, [each.strip() for each, _ in pairs], [each.strip() for each in lines], False
    )
    for _, first, end, new_first, new_end in matcher.get_opcodes():
        for at in range(new_first, new_end):
            written, actual = pairs[max(min(first + at - new_first, end - 1), 0)]
            real = usual | ({_indent(written): _indent(actual)} if written.strip() else {})
            if lines[at] == written:
                lines[at] = actual
            elif lines[at].strip() and (known := [each for each in real if _indent(lines[at]).startswith(each)]):
                longest = max(known, key=len)
                lines[at] = real[longest] + lines[at][len(longest) :]
    return "\n".join(lines)


def places(text: str, old: str) -> list[str]:
    """The first few lines on which `old` starts, each with the line that heads its part of the file."""
    lines = text.split("\n")
    described = []
    for found in islice(re.finditer(re.escape(old), text), _MOST_PLACES):
        at = text.count("\n", 0, found.start() + len(old) - len(old.lstrip("\n")))
        heading = _heading(lines, at)
        under = f" (under {heading[:_WIDTH]})" if heading else ""
        described.append(f"line {at + 1}{under}: {lines[at].strip()[:_WIDTH]}")
    more = text.count(old) - len(described)
    return [*described, f"and {more} more, which grep shows"] if more > 0 else described


def _heading(lines: list[str], at: int) -> str:
    """The nearest line above that is less indented, or that looks like a heading, or that opens the paragraph."""
    for above in range(at - 1, -1, -1):
        line = lines[above]
        opens_paragraph = above > 0 and not lines[above - 1].strip()
        is_outer = len(_indent(line)) < len(_indent(lines[at]))
        if line.strip() and (is_outer or opens_paragraph or _HEADING.match(line)):
            return line.strip()
    return ""


def nearest(text: str, old: str) -> tuple[int, str] | None:
    """The lines that are most like `old`, with the number of the first."""
    lines, wanted = text.split("\n")[:_MOST_COMPARED], old.strip().split("\n")
    anchor = max(wanted, key=len)
    close = difflib.get_close_matches(anchor.strip()[:200], [line.strip()[:200] for line in lines], n=1, cutoff=0.4)
    if not close:
        return None
    at = next(number for number, line in enumerate(lines) if line.strip()[:200] == close[0])
    first = max(0, at - min(wanted.index(anchor), _MOST_SHOWN // 2))
    return first + 1, "\n".join(line[:200] for line in lines[first : first + min(len(wanted), _MOST_SHOWN)])
