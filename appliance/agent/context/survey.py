"""The files in an opening: those that the message names are shown, and others are at most pointed to.

Every read passes the gate like any other call. Words only rank what is shown.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from math import log
from posixpath import basename
from typing import Literal

from appliance.agent.context.word_overlap import expression, names, terms
from appliance.agent.conversation import Conversation
from appliance.agent.prompts.phrases import phrase
from appliance.core.chat import Image
from appliance.core.folder_map import Listing, quoted
from appliance.core.tool import FilePage, Match, Matches, Result
from appliance.core.value import JsonObject

Look = Callable[[str, JsonObject], Awaitable[Result | None]]
"""A read through the gate, by a tool's name and arguments."""

_MOST_SHOWN = 8
_MOST_POINTED = 4
_LINES_POINTED = 2
_LINES_IN_EXCERPT = 10
_FIRST_LINES = 3
_LONGEST_SEARCHED = 4000
_LINE_WIDTH = 240
_CLOSE_ENOUGH = 0.75
_TABLES = (".csv", ".tsv", ".xlsx", ".xls", ".ods")
_LINES_FOR_HEADER = 30


@dataclass
class Survey:
    parts: list[str] = field(default_factory=list)
    seen: dict[str, str] = field(default_factory=dict)
    """A digest of each file that is shown."""
    lines_known: dict[str, int] = field(default_factory=dict)
    """The length of each that is shown whole."""
    images: list[Image] = field(default_factory=list)
    shows: Literal["nothing", "names", "text"] = "nothing"


def named_files(task: str, listing: Listing, attached: Sequence[str]) -> list[str]:
    """A name that several files have stands for the one whose whole path is given, and otherwise for none."""
    named = [path for path in (*listing.sizes, *attached) if "." in basename(path) or path in task]
    named = [path for path in named if names(task, path)]
    alike = Counter(basename(path).lower() for path in named)
    named = [path for path in named if alike[basename(path).lower()] == 1 or path in task]
    # What looks like a path may lie in a part that was not listed.
    words = re.findall(r"(?<![\w.:/-])[\w./-]+\.[A-Za-z]\w*", task[:_LONGEST_SEARCHED])
    return [*named, *(word for word in words if not listing.would_hold(word))]


async def show(
    paths: Sequence[str], task: str, look: Look, listing: Listing, room: int, conversation: Conversation
) -> Survey:
    """Small files go first, and leave the rest of their share of the room to the others."""
    paths = sorted([*dict.fromkeys(paths)][:_MOST_SHOWN], key=lambda path: listing.sizes.get(path, room))
    survey = Survey()
    for done, path in enumerate(paths):
        share = room // (len(paths) - done)
        result = await look("read_file", {"path": path, "limit": share})
        if not (result and isinstance(page := result.data, FilePage)):
            continue
        if page.more or len(text := "\n".join(page.lines)) > share:
            part = await _excerpt(task, look, path, page)
        else:
            part, survey.lines_known[path] = file_text(path, text), len(page.lines)
        part = "\n".join([part, *page.notes])
        survey.seen |= result.seen
        if not (result.seen.items() <= conversation.seen.items() and conversation.has_told(part)):
            survey.parts.append(part)
            survey.images += result.images
            room -= min(share, len(part))
    return survey


async def pointers(task: str, look: Look, listing: Listing) -> list[str]:
    """The few files whose names and lines share the message's rarest words."""
    if not listing.sizes:
        return []
    patterns = [re.compile(expression(term), re.IGNORECASE) for term in terms(task, shortest=3)]
    lines = defaultdict[str, list[Match]](list)
    for match in await _search(task, look, "."):
        lines[match.path].append(match)
    texts = {path: "\n".join([path, *(match.text for match in lines.get(path, ()))]) for path in listing.sizes}
    worth = {pattern: _rarity(pattern, list(texts.values())) for pattern in patterns}

    def score(text: str) -> float:
        return sum(each for pattern, each in worth.items() if each and pattern.search(text))

    for found in lines.values():
        found.sort(key=lambda match: -score(match.text))
    # Words count for most where they stand together: in a file's name, and in its best line.
    scores = {
        path: score(text) + 2 * score(path) + sum(score(match.text) for match in lines.get(path, ())[:1])
        for path, text in texts.items()
    }
    least = _CLOSE_ENOUGH * max(scores.values())
    shown = []
    for path in sorted((path for path in scores if scores[path] > least), key=lambda p: -scores[p])[:_MOST_POINTED]:
        picked = {match.line: match.text for match in lines[path][:_LINES_POINTED]}
        if picked and path.lower().endswith(_TABLES):
            result = await look("read_file", {"path": path, "limit": _LINES_FOR_HEADER})
            if result and isinstance(page := result.data, FilePage):
                picked[_header(page.lines) + 1] = page.lines[_header(page.lines)]
        shown += [quoted(path), *_numbered(picked)]
    return [phrase("pointers", text=_fenced("\n".join(shown)))] if shown else []


def file_text(path: str, text: str) -> str:
    return phrase("shown_file", path=quoted(path), text=_fenced(text))


async def _excerpt(task: str, look: Look, path: str, page: FilePage) -> str:
    """A long file's first lines, with a table's header, and the lines that share the message's rarest words."""
    first = _FIRST_LINES + (_header(page.lines) if path.lower().endswith(_TABLES) else 0)
    matches = await _search(task.replace(path, " ").replace(basename(path), " "), look, path)
    scores = dict.fromkeys(matches, 0.0)
    for pattern in (re.compile(expression(term), re.IGNORECASE) for term in terms(task)):
        holders = [match for match in matches if pattern.search(match.text)]
        for match in holders:
            scores[match] += len(holders) ** -0.5
    least = _CLOSE_ENOUGH * max(scores.values(), default=0)
    best = sorted((match for match in matches if scores[match] >= least), key=lambda match: -scores[match])
    picked = dict(enumerate(page.lines[:first], 1)) | {match.line: match.text for match in best[:_LINES_IN_EXCERPT]}
    return phrase(
        "shown_part", path=quoted(path), count=page.total or "many", text=_fenced("\n".join(_numbered(picked)))
    )


async def _search(task: str, look: Look, path: str) -> tuple[Match, ...]:
    """The lines with any of the message's words, as far as a hurried search finds them."""
    pattern = "|".join(map(expression, terms(task)))
    result = await look("grep", {"pattern": pattern, "path": path}) if pattern else None
    return result.data.found if result and isinstance(result.data, Matches) else ()


def _rarity(pattern: re.Pattern[str], texts: Sequence[str]) -> float:
    holders = sum(1 for text in texts if pattern.search(text))
    return log((len(texts) + 1) / holders) if holders else 0


def _header(lines: Sequence[str]) -> int:
    """The first line with as many cells as most have. A title above it has fewer."""
    lines = lines[:_LINES_FOR_HEADER]
    separator = max("\t;|,", key=lambda mark: sum(mark in line for line in lines))
    counts = [line.count(separator) for line in lines]
    usual = Counter(counts).most_common(1)[0][0]
    return next(at for at, count in enumerate(counts) if count >= usual)


def _numbered(lines: dict[int, str]) -> list[str]:
    return [f"{n}| {line[:_LINE_WIDTH]}{'...' * (len(line) > _LINE_WIDTH)}" for n, line in sorted(lines.items())]


def _fenced(text: str) -> str:
    """The fence is longer than any in the text, so that the text cannot pose as the message."""
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"{fence}\n{text}\n{fence}"
