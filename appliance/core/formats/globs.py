"""A shell's wildcards, matched against paths: `*` stays within a name, and `**` stands for any folders."""

import re
import unicodedata
from fnmatch import fnmatchcase

_MOST_ALTERNATIVES = 256


def alternatives(glob: str) -> list[str]:
    """`*.{jpg,png}` stands for both."""
    waiting, done = [glob], list[str]()
    while waiting and len(done) < _MOST_ALTERNATIVES:
        if braces := re.search(r"\{([^{}]+)\}", first := waiting.pop()):
            waiting += [first[: braces.start()] + each + first[braces.end() :] for each in braces[1].split(",")]
        else:
            done.append(first)
    return done


def matches(glob: str, path: str) -> bool:
    """Letter case is ignored, as cameras and people differ on it. No wildcard matches the dot of a hidden name."""
    names, reached = _names(path), {0}
    for part in _names(glob):
        if part == "**":
            for at, name in enumerate(names):
                if at in reached and not name.startswith("."):
                    reached.add(at + 1)
        else:
            reached = {at + 1 for at in reached if at < len(names) and _name_matches(part, names[at])}
    return len(names) in reached


def deeper(glob: str) -> str:
    """The same names, in the folders below as well."""
    folder, slash, name = glob.rpartition("/")
    return f"{folder}{slash}**/{name}"


def _names(path: str) -> list[str]:
    return [name for name in unicodedata.normalize("NFC", path).lower().split("/") if name not in ("", ".")]


def _name_matches(glob: str, name: str) -> bool:
    return glob == name or (fnmatchcase(name, glob) and name.startswith(".") <= glob.startswith("."))
