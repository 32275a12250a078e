"""A workspace's listing and files, as the standard harness writes them in an opening. Pure."""

import re
import shlex
from collections import Counter
from collections.abc import Sequence
from posixpath import splitext

from appliance.agent import language
from appliance.agent.context.survey import Lines, Tally, spell
from appliance.agent.context.word_overlap import names, stems
from appliance.agent.prompts.phrases import phrase
from appliance.core.formats.sizes import spell_size
from appliance.core.tool import Listing

_LARGE_BYTES = 10_000
_FEWEST_COUNTED = 6
_MOST_COUNTED_FOLDERS = 3
_MOST_ENDINGS = 5


def listing_text(listing: Listing, task: str, most: int) -> str:
    """Of many files, those that share words with the task and then those nearest the top."""
    if not listing.paths:
        return phrase("no_files")
    filled = {path.rstrip("/").rpartition("/")[0] + "/" for path in listing.paths}
    paths = list(listing.paths)
    if len(paths) <= most:
        paths = [path for path in paths if path not in filled]
    wanted = stems(task)
    kept = set(sorted(paths, key=lambda path: (-len(stems(path) & wanted), path.rstrip("/").count("/")))[:most])
    lines = []
    for path in filter(kept.__contains__, paths):
        size = listing.sizes.get(path)
        name = _quoted(path)
        lines.append(f"{name} ({spell_size(size)})" if size is not None and not 0 < size < _LARGE_BYTES else name)
    if len(kept) < len(paths) or not listing.complete:
        lines.append(phrase("more_files"))
    if listing.complete:
        lines += file_counts(listing.paths, task)
    return phrase("listing", lines="\n".join(lines))


def file_counts(paths: Sequence[str], task: str) -> list[str]:
    """For a question, since models miscount a list. It covers the folders that the task names, or else all files."""
    folders = [path for path in paths if path.endswith("/") and names(task, path)][:_MOST_COUNTED_FOLDERS]
    counts = []
    for folder in folders or [""] if language.is_question(task) else ():
        files = [path for path in paths if path.startswith(folder) and not path.endswith("/")]
        endings = Counter(splitext(path)[1].lower() or "with no ending" for path in files).most_common(_MOST_ENDINGS)
        if len(files) >= _FEWEST_COUNTED:
            kinds = ", ".join(f"{count} {ending if ending.isprintable() else '?'}" for ending, count in endings)
            place = _quoted(folder) if folder else "The workspace"
            counts.append(phrase("file_count", place=place, count=len(files), kinds=kinds))
    return counts


def _quoted(path: str) -> str:
    """As `ls` does it. A model copies a name into a command as it saw it."""
    return path if re.fullmatch(r"[\w./+,=@%-]+", path) else shlex.quote(path.replace("\n", "\\n"))


def file_text(path: str, lines: Lines, tally: Tally | None = None) -> str:
    """The fence is longer than any in the file, so that its text cannot pose as the task."""
    text = spell(lines)
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    shown = phrase("shown_part" if 0 in lines else "shown_file", path=_quoted(path), fence=fence, text=text)
    if tally is None:
        return shown
    return f"{shown}\n{phrase('line_count', count=tally.lines, words=' and '.join(map(repr, tally.words)))}"
