"""Searching the text of many files."""

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress

from appliance.core.stage import Command
from appliance.core.tool import Match, Matches, Result, ToolContext, ToolError
from appliance.core.value import Value
from appliance.tools import globs
from appliance.tools.builtin import tool
from appliance.tools.document_search import DocumentSearch

_MOST_BYTES = 1024 * 1024
_LINE_WIDTH = 400
_FEWEST_COUNTED = 5
_HURRIED_SECONDS = 3
"""For each half of a search for a prompt's opening, which then does with what has been found."""


class _Grep(Value):
    """Find the lines that match a regex in all files, ignoring case."""

    pattern: str
    path: str = "."
    glob: str = ""
    context: int = 0
    names_only: bool = False


@tool(
    _Grep,
    reads_only=True,
    aliases=("rg", "grep_search", "search_files", "search_file_content"),
    argument_aliases={
        **dict.fromkeys(("query", "regex"), "pattern"),
        **dict.fromkeys(("include", "file_pattern"), "glob"),
        **dict.fromkeys(("-C", "context_lines"), "context"),
        **dict.fromkeys(("-i", "-n", "recursive"), None),
    },
)
async def grep(call: _Grep, context: ToolContext) -> Result:
    path, glob = globs.split_glob(call.path, call.glob)
    operand = globs.operand(path, context)
    flags = "-liIPZ" if call.names_only else "-niIHPZ"
    # So that `^` matches after a byte-order mark too, and `$` before a carriage return.
    pattern = "(*ANYCRLF)(?m)" + re.sub(r"\A\^", "^\ufeff?", call.pattern)
    around = min(max(call.context, 0), 20)
    command = ["grep", flags, f"--context={around}", "-r", "-D", "skip", *globs.EXCLUDED, "-e", pattern, operand]
    seconds = None if context.patient else _HURRIED_SECONDS
    outcome = await context.stage.run(Command(command, seconds=seconds, output_bytes=_MOST_BYTES, merge_output=False))
    plain = _matches(outcome.stdout.decode(errors="replace").replace("\ufeff", ""), call.names_only)
    wanted = set(globs.matching({match.path for match in plain}, glob, operand))
    documents = DocumentSearch(pattern, around, operand, glob, context)
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await documents.search()
    matches = documents.merged([match for match in plain if match.path in wanted], call.names_only)
    lines = [match.path if call.names_only else _spell(match, call.pattern) for match in matches]
    problems = [line for line in outcome.stderr.decode(errors="replace").splitlines() if "denied" not in line]
    if outcome.limit:
        lines.append(f"[The search stopped at its {outcome.limit} limit. Narrow the pattern or the path.]")
    if problems and not lines:
        raise ToolError(f"{problems[0]}. Correct the pattern or the path.")
    nothing = "No line matches. Try other words, or find the file by its name and read it."
    return Result(
        "\n".join([*(lines or [nothing]), *documents.notes]),
        empty=not lines and not documents.notes,
        remark=_tally(matches) if context.for_model and not (call.names_only or outcome.limit) else "",
        data=Matches(matches, complete=not outcome.limit and not documents.notes),
    )


def _tally(matches: Sequence[Match]) -> str:
    """Models miscount a long list."""
    paths = [match.path for match in matches if not match.is_context]
    return f"[Matching lines: {len(paths)}. Files: {len(set(paths))}.]" if len(paths) >= _FEWEST_COUNTED else ""


def _matches(printed: str, names_only: bool) -> list[Match]:
    """From the output of `grep -Z`, which ends each file's name with a NUL."""
    if names_only:
        return [Match(path.removeprefix("./")) for path in printed.split("\0")[:-1]]
    rows = re.findall(r"(?:--\n)?([^\0]+)\0(\d+)([:-])(.*)\n?", printed)
    return [
        Match(path.removeprefix("./"), int(line), text.rstrip("\r"), mark == "-") for path, line, mark, text in rows
    ]


def _spell(match: Match, pattern: str) -> str:
    """Of a very long line, the part around the match."""
    text, mark = match.text, "-" if match.is_context else ":"
    if len(text) > _LINE_WIDTH:
        # The model's pattern is never run by the daemon, so the place is found by its longest plain word.
        words = sorted(re.findall(r"[^\W_]+", re.sub(r"\\.|\[.*?\]|\{.*?\}", " ", pattern)), key=len, reverse=True)
        literal = pattern.replace("\\", "")
        place = next((at for word in (literal, *words) if (at := text.lower().find(word.lower())) >= 0), None)
        if place is not None:
            start = max(0, place - _LINE_WIDTH // 2)
            end = start + _LINE_WIDTH
            text = f"{'...' if start else ''}{text[start:end]}{'...' if end < len(text) else ''}"
    return f"{match.path}{mark}{match.line}{mark}{text}"
