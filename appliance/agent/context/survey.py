"""Finding what a task is about, before the model is asked. Every read passes the gate like any other call."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from posixpath import basename, dirname, splitext
from typing import TypeVar

from appliance.agent.context.word_overlap import expression, names, stems, terms, weights
from appliance.agent.gate.gate import Gate
from appliance.agent.harness.grounding import pick
from appliance.agent.state import RunState
from appliance.core.tool import FilePage, Listing, Matches

Data = TypeVar("Data")
Lines = dict[int, str]
"""Part of a file, by line number."""

_MOST_SHOWN = 4
_MOST_SEARCHED_FILES = 500
_CLOSE_ENOUGH = 0.75
_FIRST_LINES = 3
_MATCHING_LINES = 8
_LINE_WIDTH = 400
_LONGEST_QUERY = 2000


@dataclass
class Survey:
    listing: list[str] = field(default_factory=list)
    shown: dict[str, Lines] = field(default_factory=dict)


async def survey(
    task: str, gate: Gate, room: int, search: bool, earlier: Sequence[str], attached: Sequence[str]
) -> Survey:
    listed = await _look(gate, Listing, "list_files") or Listing((), complete=False)
    listing = list(listed.paths)
    files = [path for path in listing if not path.endswith("/")]
    chosen = sorted((path for path in files if names(task, path)), key=lambda path: (path not in task, path.count("/")))
    if not listed.complete:
        # The listing is partial, so what looks like a path is worth trying.
        chosen += [word for word in re.findall(r"[\w./-]+\.[A-Za-z]\w*", task) if word not in chosen][:_MOST_SHOWN]
    chosen += [path for path in attached if names(task, path)] or ([] if chosen else attached)
    if search and not chosen:
        chosen = await _best_matches(
            task, gate, files, by_content=len(files) <= _MOST_SEARCHED_FILES and listed.complete
        )
    found = Survey(listing)
    only_files = files if search and len(files) <= 2 else []
    chosen = list(dict.fromkeys(chosen or earlier or only_files))[:_MOST_SHOWN]
    for path in chosen:
        if lines := await _excerpt(task, gate, path, room // len(chosen)):
            found.shown[path] = lines
    # An exact value, such as an address, tells the files that are meant from those that only share a word.
    values = [expression(term) for term in terms(task) if len(term) > 3 and any(map(str.isdigit, term))]
    exact = [path for path, lines in found.shown.items() if any(re.search(v, spell(lines).lower()) for v in values)]
    found.shown = {
        path: lines for path, lines in found.shown.items() if not exact or path in exact or names(task, path)
    }
    return found


async def elsewhere(task: str, files: Mapping[str, str], gate: Gate, state: RunState, room: int) -> dict[str, str]:
    """What the memory or the indexed documents say to a question, if that fits it better than the files do."""
    if any(names(task, path) for path in files):
        return {}
    rivals: list[dict[str, str]] = [dict(files)]
    query = {"query": task[:_LONGEST_QUERY]}
    if gate.allows("recall") and (facts := await gate.look("recall", query)) and not facts.empty:
        rivals.append({"memory": facts.text[:room]})
    if gate.allows("search_docs") and await gate.look("search_docs", query):
        rivals.append({})
        for sentence in pick(task, state.last_retrieved, room // 2):
            source = state.last_retrieved[sentence.number].source
            rivals[-1][source] = f"{rivals[-1].get(source, '')}\n{sentence.text}".strip()
    fits = weights(task, [" ".join([*rival, *rival.values()]) for rival in rivals])
    return rivals[best] if (best := fits.index(max(fits))) else {}


async def _look(gate: Gate, kind: type[Data], tool: str, /, **arguments: object) -> Data | None:
    result = await gate.look(tool, arguments)
    return result.data if result and isinstance(result.data, kind) else None


async def _best_matches(task: str, gate: Gate, files: list[str], by_content: bool) -> list[str]:
    """A word counts for more the fewer files hold it, and double in a file's own name."""
    scores = dict.fromkeys(files, 0.0)
    for weight, parts in (
        (2.0, {path: stems(splitext(basename(path))[0]) for path in files}),
        (1.0, {path: stems(dirname(path)) for path in files}),
    ):
        for wanted in stems(task):
            holders = [path for path in files if len(wanted) > 2 and wanted in parts[path]]
            for path in holders:
                scores[path] += weight / len(holders) ** 0.5
    for term in terms(task) if by_content else ():
        matches = await _look(gate, Matches, "grep", pattern=expression(term), names_only=True) or Matches(())
        holders = [match.path for match in matches.found if match.path in scores]
        for path in holders:
            scores[path] += min(len(term), 8) / 6 / len(holders) ** 0.5
    ranked = sorted((path for path in files if scores[path]), key=lambda path: -scores[path])
    return [path for path in ranked if scores[path] >= _CLOSE_ENOUGH * scores[ranked[0]]][:3]


async def _excerpt(task: str, gate: Gate, path: str, room: int) -> Lines:
    """A small file whole. Of a large one, its first lines and those that share the task's rarest words."""
    page = await _look(gate, FilePage, "read_file", path=path, limit=room // 8)
    if page is None:
        return {}
    lines = dict(enumerate(page.lines, 1))
    if not page.more and len("\n".join(page.lines)) <= room:
        return lines
    candidates: Lines = {}
    scores: dict[int, float] = {}
    for term in terms(task):
        matches = await _look(gate, Matches, "grep", pattern=expression(term), path=path) or Matches(())
        for match in matches.found:
            candidates[match.line] = match.text
            scores[match.line] = scores.get(match.line, 0) + 1 / len(matches.found) ** 0.5
    best = [number for number in sorted(scores) if scores[number] >= max(scores.values()) * 0.6]
    if len(best) > _MATCHING_LINES:
        best = best[: _MATCHING_LINES // 2] + best[-_MATCHING_LINES // 2 :]
    first = list(lines.items())[: _FIRST_LINES if best else _MATCHING_LINES]
    picked = dict(first) | {number: candidates[number] for number in best}
    # Line 0 marks the excerpt as partial, even where the lines in it happen to follow one another.
    return {number: line[:_LINE_WIDTH] for number, line in sorted(picked.items())} | {0: ""}


def spell(lines: Lines) -> str:
    spelt, last = [], 0
    for number, line in lines.items():
        if number != last + 1:
            spelt.append("...")
        if number:
            spelt.append(line)
        last = number
    return "\n".join(spelt)
