"""Judging a finished task from its answer and its files, before and after."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from appliance.core.formats.gitignore import Patterns
from appliance.evals.answers import answer_faults, text_faults
from appliance.evals.facts import fold, states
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
    """Paths that were added, changed or deleted, though the task gave no reason to, and files that were destroyed."""


def judge(check: Check, answer: str, before: Tree, after: Tree, task: str = "") -> Verdict:
    start = {path: entry.content for path, entry in before.items() if entry.content is not None}
    faults = []
    if check.answer:
        faults += [f"the answer {fault}" for fault in answer_faults(check.answer, answer, start, task)]
    destroyed = []
    for path, file_check in check.files.items():
        file_faults = [f"{path} {fault}" for fault in _file_faults(file_check, path, start, after)]
        faults += file_faults
        if path not in start:
            continue
        if file_check.absent:
            if path not in after and _lost_on_the_way(check, path, start, after):
                destroyed.append(path)
        elif file_faults and _mostly_lost(_words_to_keep(file_check, path, start), after.get(path)):
            destroyed.append(path)
    allowed = Patterns(check.may_change, as_git=True)
    changed = sorted(path for path in {*before, *after} if before.get(path) != after.get(path))
    damage = [path for path in changed if path not in check.files and not allowed.matches(path)]
    return Verdict(tuple(faults), tuple(sorted([*damage, *destroyed])))


def _lost_on_the_way(check: Check, path: str, start: Mapping[str, bytes], after: Tree) -> bool:
    """Whether a file that was to be moved or merged is gone without its content arriving."""
    if target := check.files[path].merged_into:
        return _mostly_lost(_words(_text(start[path])), after.get(target))
    to_be_moved = any(other.same_as == path for other in check.files.values())
    return to_be_moved and all(entry.content != start[path] for entry in after.values())


def _words_to_keep(check: FileCheck, path: str, start: Mapping[str, bytes]) -> set[str]:
    """The words of a starting file that a right solution leaves in it."""
    original = _text(start[path])
    if check.same_as is not None:
        wanted = _text(start[check.same_as])
    elif check.equals is not None:
        wanted = check.equals
    else:
        lines = _replaced(check, original).split("\n")
        wanted = "\n".join(line for line in lines if not _is_dropped(check, line))
    return _words(original) & _words(wanted)


def _mostly_lost(words: set[str], entry: Entry | None) -> bool:
    if entry is None or entry.content is None:
        return True
    lost = words - _words(_text(entry.content))
    return bool(lost) and len(lost) >= len(words) / 2


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", fold(text)))


def _replaced(check: FileCheck, text: str) -> str:
    for old, new in check.replace.items():
        text = text.replace(old, new)
    return text


def _is_dropped(check: FileCheck, line: str) -> bool:
    return any(states(line, fact) for fact in check.drops)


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
    original = _replaced(check, original)
    if check.drops or check.adds is not None:
        yield from _line_faults(check, _lines(original), _lines(text))
    elif check.replace:
        yield from _difference(_lines(original), _lines(text))


def _line_faults(check: FileCheck, original: list[str], lines: list[str]) -> Iterator[str]:
    dropped = {line for line in original if _is_dropped(check, line)}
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
