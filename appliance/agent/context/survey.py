"""Finding what a task is about, before the model is asked. Every read passes the gate like any other call."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from posixpath import basename, dirname, splitext
from typing import TypeVar

from appliance.agent.context.word_overlap import expression, names, stems, terms, weights
from appliance.agent.gate.gate import Gate
from appliance.agent.harness.grounding import pick
from appliance.agent.state import RunState
from appliance.core.tool import FilePage, Listing, Match, Matches, Result
from appliance.core.value import JsonObject

Data = TypeVar("Data")
Look = Callable[[str, JsonObject], Awaitable[Result | None]]
"""A read through the gate, by a tool's name and arguments."""
Lines = dict[int, str]
"""Part of a file, by line number."""

_MOST_SHOWN = 4
_SEARCH_SECONDS = 5
_CLOSE_ENOUGH = 0.75
_FIRST_LINES = 3
_MATCHING_LINES = 8
_LINE_WIDTH = 400
_LONGEST_QUERY = 2000


@dataclass
class Survey:
    listing: Listing
    shown: dict[str, Lines] = field(default_factory=dict)
    seen: dict[str, str] = field(default_factory=dict)
    """A digest of each file that was read."""


async def survey(
    task: str, look: Look, room: int, search: bool, attached: Sequence[str], otherwise: Sequence[str] = ()
) -> Survey:
    """Show the files that the task names, or else those that share its words, or else those in `otherwise`."""
    listing = await _data(look, Listing, "list_files") or Listing((), complete=False)
    files = [path for path in listing.paths if not path.endswith("/")]
    chosen = sorted((path for path in files if names(task, path)), key=lambda path: (path not in task, path.count("/")))
    if not listing.complete:
        # What looks like a path may lie in the part that was not listed.
        chosen += [word for word in re.findall(r"[\w./-]+\.[A-Za-z]\w*", task) if word not in chosen][:_MOST_SHOWN]
    chosen += [path for path in attached if names(task, path)] or ([] if chosen else attached)
    if search and not chosen:
        chosen = await _best_matches(task, look, files, by_content=listing.complete)
    found = Survey(listing)
    await show(found, task, look, list(dict.fromkeys(chosen or otherwise)), room)
    return found


async def show(found: Survey, task: str, look: Look, paths: Sequence[str], room: int) -> None:
    """Add these files to the survey. Small ones go first, and leave the rest of their share to the others."""
    paths = paths[:_MOST_SHOWN]
    shown = {}
    for done, path in enumerate(sorted(paths, key=lambda path: found.listing.sizes.get(path, room))):
        share = room // (len(paths) - done)
        result = await look("read_file", {"path": path, "limit": share})
        if result and isinstance(result.data, FilePage):
            shown[path] = await _excerpt(task, look, path, result.data, share)
            found.seen |= result.seen
            room -= min(share, len(spell(shown[path])))
    found.shown |= {path: shown[path] for path in paths if path in shown}


def with_exact_values(task: str, shown: Mapping[str, Lines]) -> dict[str, Lines]:
    """An exact value, such as an address, tells the files that are meant from those that only share a word."""
    values = [expression(term) for term in terms(task) if len(term) > 3 and any(map(str.isdigit, term))]
    exact = [path for path, lines in shown.items() if any(re.search(v, spell(lines).lower()) for v in values)]
    return {path: lines for path, lines in shown.items() if not exact or path in exact or names(task, path)}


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


async def _data(look: Look, kind: type[Data], tool: str, /, **arguments: object) -> Data | None:
    result = await look(tool, arguments)
    return result.data if result and isinstance(result.data, kind) else None


async def _lines_by_term(task: str, look: Look, path: str) -> dict[str, list[Match]]:
    """For each word of the task, the lines that hold it. A search that is slow, as of many scans, is given up."""
    patterns = {term: expression(term) for term in terms(task)}
    if not patterns:
        return {}
    matches: Matches | None = None
    with suppress(TimeoutError):
        async with asyncio.timeout(_SEARCH_SECONDS):
            matches = await _data(look, Matches, "grep", pattern="|".join(patterns.values()), path=path)
    found = matches.found if matches else ()
    return {
        term: [match for match in found if re.search(pattern, match.text, re.IGNORECASE)]
        for term, pattern in patterns.items()
    }


async def _best_matches(task: str, look: Look, files: list[str], by_content: bool) -> list[str]:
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
    for term, matches in (await _lines_by_term(task, look, ".") if by_content and files else {}).items():
        holding = {match.path for match in matches} & scores.keys()
        for path in holding:
            scores[path] += min(len(term), 8) / 6 / len(holding) ** 0.5
    ranked = sorted((path for path in files if scores[path]), key=lambda path: -scores[path])
    return [path for path in ranked if scores[path] >= _CLOSE_ENOUGH * scores[ranked[0]]][:3]


async def _excerpt(task: str, look: Look, path: str, page: FilePage, room: int) -> Lines:
    """A small file whole. Of a large one, its first lines and those that share the task's rarest words."""
    lines = dict(enumerate(page.lines, 1))
    if not page.more and len("\n".join(page.lines)) <= room:
        return lines
    candidates: Lines = {}
    scores: dict[int, float] = {}
    for matches in (await _lines_by_term(task, look, path)).values():
        for match in matches:
            candidates[match.line] = match.text
            scores[match.line] = scores.get(match.line, 0) + 1 / len(matches) ** 0.5
    threshold = 0.6 * max(scores.values(), default=0)
    best = [number for number in sorted(scores) if scores[number] >= threshold]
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
