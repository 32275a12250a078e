"""The lines, paths and destinations that a task could mean. A small model chooses well only among few. Pure."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from posixpath import basename, dirname, join, splitext

from appliance.agent.context.word_overlap import names, stems, terms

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
        meant += [line] * (heading or bool(wanted & stems(line)))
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


def outdone(task: str, path: str, listing: Sequence[str]) -> bool:
    """Whether the task describes a neighbour better, as "the logs of 2024" does 2024.log beside 2025.log."""
    folder = dirname(path)
    described = telling(task) - stems(folder)
    others = (other for other in listing if dirname(other) == folder and other[-1] != "/" and not names(task, other))
    own = stems(basename(path)) & described
    return not names(task, path) and any(own < stems(basename(other)) & described for other in others)


def sources(task: str, listing: Sequence[str]) -> list[str]:
    """Files, folders and wildcards that may be moved, copied or deleted."""
    every, mentioned = [path for path in listing if not path.endswith("/")], folders(task, listing)
    meant = [path for path in every if dirname(path) in mentioned or telling(task) & stems(basename(path))]
    # Of two folders that it mentions, the one with a file that it describes is where that file comes from.
    described = [path for path in meant if (telling(task) - stems(dirname(path))) & stems(splitext(basename(path))[0])]
    meant = described if any(dirname(path) in mentioned for path in described) and len(mentioned) > 1 else meant
    meant = [path for path in meant or every if not outdone(task, path, listing)]
    meant += [path for path in every if names(task, path)]
    endings = {join(dirname(path), f"*{ending}") for path in meant for ending in ("", splitext(path)[1])}
    parts = {
        join(dirname(path), f"{'*' * (not basename(path).startswith(term))}{term}*{ending}")
        for path in meant
        for term in terms(task)
        for ending in ("", splitext(path)[1])
        if term in splitext(basename(path))[0]
    }
    beyond = [path for path in every if path not in meant]
    wildcards = [
        wildcard
        for wildcard in sorted(endings | parts)
        if not any(dirname(path) == dirname(wildcard) and fnmatchcase(path, wildcard) for path in beyond)
    ]
    return [*meant, *wildcards, *mentioned]


def destinations(task: str, listing: Sequence[str]) -> tuple[list[str], list[str]]:
    """Folders, old or new, and names. A destination is one or the other, or a name in a folder."""
    words = [*re.findall(r"[\w-]{3,}(?:/[\w-]+)*(?![\w/-]|\.\w)", task)[:_MOST_WORDS], *_QUOTED.findall(task)]
    existing = folders(task, listing) or [path[:-1] for path in listing if path.endswith("/")]
    given = [basename(name) for name in re.findall(r"[\w./-]*\w\.[\w.-]*\w", task)]
    return [*existing, *words, *filter(None, map(dirname, new_files(task, listing)))], [*given, *words]
