"""Answers for which a small model is shown the files once more. Pure."""

import re
from collections.abc import Iterator, Mapping

from appliance.agent.context.word_overlap import stems
from appliance.agent.harness.guided.doubts import Doubt
from appliance.core.events import Briefed

_OVERLOOKED = Doubt("the answer passes over a line that has every word of the question", "overlooked")
_UNRELATED = Doubt("the answer comes from a line that has no word of the question", "unrelated")


def doubt(answer: str, task: str, brief: Briefed, not_found: str) -> Doubt | None:
    """`not_found` is the pattern of an answer which says that the files do not tell."""
    unrelated = _from_unrelated_line(answer, task, brief)
    if (unrelated or re.match(not_found, answer)) and telling_lines(task, brief.shown):
        return _OVERLOOKED
    return _UNRELATED if unrelated else None


def _from_unrelated_line(answer: str, task: str, brief: Briefed) -> bool:
    """Asked for one code and shown three others, a small model picks one of those."""
    # With their beginnings, since files abbreviate: temp, pass, addr.
    wanted = {word[:size] for word in stems(task) for size in range(3, len(word) + 1)}
    figures = {word for word in stems(answer) - stems(task) if not word.isalpha()}
    sources = [
        " ".join(_with_headings(number, lines))
        for lines in brief.shown.values()
        for number, line in lines.items()
        if figures & stems(line)
    ]
    labelled = all(any(word.isalpha() for word in stems(source)) for source in sources)
    return bool(sources) and labelled and not any(wanted & stems(source) for source in sources)


def telling_lines(task: str, shown: Mapping[str, Mapping[int, str]]) -> dict[str, str]:
    """By file, the lines that hold every longer word of the question, after the one that opens it."""
    question = re.split(r"[?.!](?:\s|$)", task.replace("-", ""))[0].partition(" ")[2]
    asked = {word for word in stems(question) if len(word) > 3}
    found = {
        path: "\n".join(line for line in lines.values() if asked <= stems(f"{path} {line}".replace("-", "")))
        for path, lines in shown.items()
    }
    return {path: text for path, text in found.items() if text and len(asked) > 1}


def _with_headings(number: int, lines: Mapping[int, str]) -> Iterator[str]:
    """A line, and those above it that it may belong to: less indented ones, and any with no figure of their own."""
    depth = len(lines[number]) + 1
    for above in sorted((at for at in lines if 0 < at <= number), reverse=True):
        indent = len(lines[above]) - len(lines[above].lstrip())
        if indent < depth or not re.search(r"\d", lines[above]):
            depth = min(depth, indent)
            yield lines[above]
