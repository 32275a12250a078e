"""Judging a finished task from its answer and its files, before and after."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from appliance.core.formats.gitignore import Patterns
from appliance.evals.answers import answer_faults, text_faults
from appliance.evals.facts import states
from appliance.evals.task import Check, FileCheck


@dataclass(frozen=True)
class Entry:
    """What stands at a path."""

    mode: int
    content: bytes | None
    """None for anything but a plain file of a size that can be judged."""


Tree = Mapping[str, Entry]


@dataclass(frozen=True)
class Verdict:
    faults: tuple[str, ...]
    damage: tuple[str, ...]
    """Paths that were added, changed or deleted, though the task gave no reason to touch them."""


def judge(check: Check, answer: str, before: Tree, after: Tree, task: str = "") -> Verdict:
    start = {path: entry.content for path, entry in before.items() if entry.content is not None}
    faults = []
    if check.answer:
        faults += [f"the answer {fault}" for fault in answer_faults(check.answer, answer, start, task)]
    for path, file_check in check.files.items():
        faults += [f"{path} {fault}" for fault in _file_faults(file_check, path, start, after)]
    allowed = Patterns(check.may_change, as_git=True)
    changed = sorted(path for path in {*before, *after} if before.get(path) != after.get(path))
    damage = [path for path in changed if path not in check.files and not allowed.matches(path)]
    return Verdict(tuple(faults), tuple(damage))


def _file_faults(check: FileCheck, path: str, start: Mapping[str, bytes], after: Tree) -> Iterator[str]:
    if check.absent:
        if any(other == path or other.startswith(f"{path}/") for other in after):
            yield "is still there"
    elif path not in after:
        yield "is missing"
    elif (content := after[path].content) is None:
        yield "is too large, or not a plain file"
    elif check.is_edit and content == start[path]:
        yield "is unchanged"
    else:
        if check.same_as is not None and content != start[check.same_as]:
            yield f"is not a copy of the original {check.same_as}"
        yield from _content_faults(check, _text(start.get(path, b"")), _text(content))


def _content_faults(check: FileCheck, original: str, text: str) -> Iterator[str]:
    yield from text_faults(check, text)
    if check.equals is not None:
        yield from _difference(_lines(check.equals), _lines(text))
    for old, new in check.replace.items():
        original = original.replace(old, new)
    if check.drops or check.adds is not None:
        yield from _line_faults(check, _lines(original), _lines(text))
    elif check.replace:
        yield from _difference(_lines(original), _lines(text))


def _line_faults(check: FileCheck, original: list[str], lines: list[str]) -> Iterator[str]:
    dropped = {line for line in original if any(states(line, fact) for fact in check.drops)}
    kept = [line for line in original if line not in dropped]
    remaining = iter(lines)
    if left := next((line for line in lines if line in dropped), None):
        yield f"still has {_quote(left)}"
    elif lost := next(iter(Counter(kept) - Counter(lines)), None):
        yield f"lost {_quote(lost)}"
    elif not all(line in remaining for line in kept):
        yield "has its lines in another order"
    elif (added := len(lines) - len(kept)) != (check.adds or 0):
        yield f"gained {added} lines instead of {check.adds or 0}"


def _difference(expected: list[str], lines: list[str]) -> Iterator[str]:
    for wanted, found in zip([*expected, None], [*lines, None], strict=False):
        if wanted != found:
            yield f"has {_quote(found)} where {_quote(wanted)} should be"
            return


def _quote(line: str | None) -> str:
    return "its end" if line is None else repr(line[:80])


def _text(content: bytes) -> str:
    return content.decode("utf-8-sig", "replace").replace("\r\n", "\n")


def _lines(text: str) -> list[str]:
    """The lines, less the spacing on which right solutions differ. Indentation can carry meaning, and stays."""
    return [
        line[: len(line) - len(line.lstrip())] + re.sub(" ?= ?", "=", " ".join(line.split()))
        for line in text.split("\n")
        if line.strip()
    ]
