"""The lines and destinations that a task could mean. A small model chooses well only among few. Pure."""

import re
from collections.abc import Mapping, Sequence
from posixpath import basename, dirname, splitext

from appliance.agent.context.word_overlap import names, stems

_FILE_NAME = re.compile(r"(?<![\w@./-])(?:[\w-]+/)*[\w-]+(?:\.[\w-]+)*\.[a-z]\w{1,3}\b")
_QUOTED = re.compile(r"[\"“«`']\s*([^\"“”«»`'\n]{1,80}?)\s*[\"”»`'](?!\w)")
_MOST_WORDS = 60


def telling(text: str) -> set[str]:
    return {word for word in stems(text) if len(word) > 2}


def lines(task: str, path: str, shown: Mapping[int, str]) -> list[str]:
    """Those that share a word with the task, or are under a heading that does. If none does, all."""
    wanted, heading = telling(task.replace(basename(path), " ")), False
    every, meant = [line.strip() for line in shown.values() if line.strip()], []
    # A word that most lines have singles out none.
    wanted -= {word for word in wanted if 2 * sum(word in stems(line) for line in every) > len(every) + 1}
    for line in every:
        if _is_heading(line):
            heading = bool(wanted & stems(line))
        if heading or wanted & stems(line):
            meant.append(line)
    if any(wanted & stems(line) for line in meant if not _is_heading(line)):
        meant = [line for line in meant if not _is_heading(line)]
    return meant or every


def _is_heading(line: str) -> bool:
    return (line.startswith("[") and line.endswith("]")) or line.endswith((":", "{"))


def new_files(task: str, listing: Sequence[str]) -> list[str]:
    """The file names in the task that no file has yet."""
    known = {basename(path.rstrip("/")) for path in listing}
    return [name for name in _FILE_NAME.findall(task) if name not in listing and ("/" in name or name not in known)]


def folders(task: str, listing: Sequence[str]) -> list[str]:
    """Those that the task mentions, without their slash."""
    every = [path[:-1] for path in listing if path.endswith("/")]
    return [path for path in every if names(task, path) or set() < telling(basename(path)) <= stems(task)]


def bears_on(task: str, path: str, text: str, listing: Sequence[str]) -> bool:
    """Whether a file's text is worth showing. Where a task is about files as wholes, it only tempts to edit them."""
    mentioned = folders(task, listing)
    by_kind = any(ending in re.findall(r"(?<!\w)\.\w+", task.lower()) for ending in {splitext(p)[1] for p in listing})
    if names(task, path) or not (mentioned or by_kind):
        return True
    within = any(path.startswith(f"{folder}/") for folder in mentioned) or bool(telling(task) & stems(basename(path)))
    return within and bool(telling(task) & stems(text) - stems(path))


def destinations(task: str, listing: Sequence[str]) -> tuple[list[str], list[str]]:
    """Folders, old or new, and names. A destination is one or the other, or a name in a folder."""
    words = [*re.findall(r"[\w-]{3,}(?:/[\w-]+)*(?![\w/-]|\.\w)", task)[:_MOST_WORDS], *_QUOTED.findall(task)]
    existing = folders(task, listing) or [path[:-1] for path in listing if path.endswith("/")]
    given = [basename(name) for name in re.findall(r"[\w./-]*\w\.[\w.-]*\w", task)]
    return [*existing, *words, *filter(None, map(dirname, new_files(task, listing)))], [*given, *words]
