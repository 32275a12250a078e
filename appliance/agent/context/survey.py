"""Finding what a task is about, before the model is asked. Every read passes the gate like any other call."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf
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
LinesByTerm = dict[str, list[Match]]
"""For each word of the task, the lines that hold it."""

_MOST_SHOWN = 4
_SEARCH_SECONDS = 5
_CLOSE_ENOUGH = 0.75
_FIRST_LINES = 3
_MATCHING_LINES = 8
_LINE_WIDTH = 400
_LONGEST_QUERY = 2000


@dataclass(frozen=True)
class Tally:
    """How many of a file's lines hold all of these words of the task."""

    words: tuple[str, ...]
    lines: int


@dataclass
class Survey:
    listing: Listing
    shown: dict[str, Lines] = field(default_factory=dict)
    seen: dict[str, str] = field(default_factory=dict)
    """A digest of each file that was read."""
    tallies: dict[str, Tally] = field(default_factory=dict)
    """For a file that is shown in part."""


async def survey(
    task: str,
    look: Look,
    room: int,
    search: bool,
    attached: Sequence[str],
    otherwise: Sequence[str] = (),
    most_lines: float = inf,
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
    await show(found, task, look, list(dict.fromkeys(chosen or otherwise)), room, most_lines)
    return found


async def show(found: Survey, task: str, look: Look, paths: Sequence[str], room: int, most_lines: float = inf) -> None:
    """Add these files to the survey. Small ones go first, and leave the rest of their share to the others.

    A log of more than `most_lines` is shown in part even if there is room for it.
    """
    paths = paths[:_MOST_SHOWN]
    shown = {}
    for done, path in enumerate(sorted(paths, key=lambda path: found.listing.sizes.get(path, room))):
        share = room // (len(paths) - done)
        result = await look("read_file", {"path": path, "limit": share})
        if result and isinstance(page := result.data, FilePage):
            shown[path] = dict(enumerate(page.lines, 1))
            if page.more or _repeats_too_much(page.lines, most_lines) or len("\n".join(page.lines)) > share:
                by_term, complete = await _lines_by_term(task, look, path)
                shown[path] = _excerpt(shown[path], by_term)
                if complete and (tally := _tally(by_term)):
                    found.tallies[path] = tally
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


async def _lines_by_term(task: str, look: Look, path: str) -> tuple[LinesByTerm, bool]:
    """Also whether the search was complete. One that is slow, as of many scans, is given up."""
    patterns = {term: expression(term) for term in terms(task)}
    if not patterns:
        return {}, True
    matches: Matches | None = None
    with suppress(TimeoutError):
        async with asyncio.timeout(_SEARCH_SECONDS):
            matches = await _data(look, Matches, "grep", pattern="|".join(patterns.values()), path=path)
    found = matches.found if matches else ()
    by_term = {
        term: [match for match in found if re.search(pattern, match.text, re.IGNORECASE)]
        for term, pattern in patterns.items()
    }
    return by_term, bool(matches and matches.complete)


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
    by_term, _ = await _lines_by_term(task, look, ".") if by_content and files else ({}, False)
    for term, matches in by_term.items():
        holding = {match.path for match in matches} & scores.keys()
        for path in holding:
            scores[path] += min(len(term), 8) / 6 / len(holding) ** 0.5
    ranked = sorted((path for path in files if scores[path]), key=lambda path: -scores[path])
    return [path for path in ranked if scores[path] >= _CLOSE_ENOUGH * scores[ranked[0]]][:3]


def _shape(line: str) -> str:
    return re.sub(r"\d+", "0", line)


def _repeats_too_much(lines: Sequence[str], most: float) -> bool:
    """Whether there are more than so many, and most differ from an earlier one only in their figures, as in a log."""
    return len(lines) > most and 2 * len(set(map(_shape, lines))) < len(lines)


def _unusual(lines: Lines) -> Lines:
    """The first line of each shape, the rarest shapes first."""
    by_shape: dict[str, list[int]] = {}
    for number, line in lines.items():
        by_shape.setdefault(_shape(line), []).append(number)
    return {numbers[0]: lines[numbers[0]] for numbers in sorted(by_shape.values(), key=len)[:_MATCHING_LINES]}


def _scores(by_term: LinesByTerm) -> dict[int, float]:
    """By line. A word counts for more the fewer lines hold it."""
    scores: dict[int, float] = {}
    for matches in by_term.values():
        for match in matches:
            scores[match.line] = scores.get(match.line, 0) + 1 / len(matches) ** 0.5
    return scores


def _tally(by_term: LinesByTerm) -> Tally | None:
    """For the words of the line that fits the task best. Without it, a model counts only the lines that it sees."""
    if not (scores := _scores(by_term)):
        return None
    best = max(scores, key=scores.__getitem__)
    numbers = {term: {match.line for match in matches} for term, matches in by_term.items()}
    words = tuple(term for term in numbers if best in numbers[term])
    return Tally(words, len(set.intersection(*(numbers[term] for term in words))))


def _excerpt(lines: Lines, by_term: LinesByTerm) -> Lines:
    """A large file's first lines, and those that share the task's rarest words. If none does, its unusual ones."""
    candidates = {match.line: match.text for matches in by_term.values() for match in matches}
    scores = _scores(by_term)
    threshold = 0.6 * max(scores.values(), default=0)
    best = [number for number in sorted(scores) if scores[number] >= threshold]
    if len(best) > _MATCHING_LINES:
        best = best[: _MATCHING_LINES // 2] + best[-_MATCHING_LINES // 2 :]
    picked = dict(list(lines.items())[:_FIRST_LINES])
    picked |= {number: candidates[number] for number in best} or _unusual(lines)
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
