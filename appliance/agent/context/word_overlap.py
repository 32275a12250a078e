"""Comparing a task's words with paths and lines. Nothing here knows any particular word or language."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from math import log
from posixpath import basename

_UNSPACED = "[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\u1100-\u11ff]"
"""Thai, Lao, Japanese and Chinese, and Korean, whose particles are joined to the word before."""
_NAME_START = re.compile(rf"(?<![\w.-])|(?<={_UNSPACED})")
_NAME_END = re.compile(rf"(?![\w-]|\.\w)|(?={_UNSPACED})")
_AFTER_FOLDER = re.compile(r"(?<=\w/)")
_STEM = 5
_MOST_TERMS = 24
_MOST_WEIGHED = 2000


def fold(text: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFKD", text.lower()) if not unicodedata.combining(c))


def spaced(text: str) -> str:
    """A script without spaces is cut into overlapping pairs of characters, which stand in for its words."""

    def pairs(found: re.Match[str]) -> str:
        run = found[0]
        return f" {' '.join(run[at : at + 2] for at in range(max(1, len(run) - 1)))} "

    return re.sub(f"{_UNSPACED}+", pairs, text)


def stem(word: str) -> str:
    """Crude, and so the same for every language: inflections mostly change a word's end."""
    return (word.removesuffix("s") if len(word) > 3 else word)[:_STEM] if word.isalpha() else word


def stems(text: str) -> set[str]:
    return {stem(word) for word in re.findall(r"[^\W_]+", fold(spaced(text)))}


def terms(task: str, shortest: int = 4) -> list[str]:
    """The task's words that are long or odd enough to be worth searching for, as written."""
    words = re.findall(r"\w(?:[\w.:@-]*\w)?", spaced(task[:_MOST_WEIGHED]))
    worthwhile = [
        word for word in words if len(word) >= shortest or (len(word) > 1 and not word.islower() and not word.istitle())
    ]
    return list(dict.fromkeys(word.lower() for word in worthwhile))[:_MOST_TERMS]


def expression(term: str) -> str:
    """Finds the term at the start of a word, with any ending and, as in Wi-Fi, with or without hyphens."""
    if re.match(_UNSPACED, term):
        return re.escape(term)
    if not term.isalpha():
        return rf"(?<![^\W_]){re.escape(term)}(?![^\W_])"
    # A short word begins too many longer ones, so it may gain only a short ending.
    ending = "" if len(stem(term)) == _STEM else r"[^\W_]{0,3}(?![^\W_])"
    return r"(?<![^\W_])" + "-?".join(stem(term)) + ending


def names(task: str, path: str) -> bool:
    """Whether the task spells out this path, or its last part."""
    text, whole = _folded_task(task), fold(path.rstrip("/"))
    name = basename(whole)
    start = text.find(name) if name else -1
    while start >= 0:
        end = start + len(name)
        if _NAME_END.match(text, end):
            alone = _NAME_START.match(text, start) and not _AFTER_FOLDER.match(text, start)
            if alone or (text.endswith(whole, 0, end) and _NAME_START.match(text, end - len(whole))):
                return True
        start = text.find(name, start + 1)
    return False


@lru_cache(maxsize=8)
def _folded_task(task: str) -> str:
    """One task is compared with thousands of paths."""
    return fold(task)


def weights(task: str, texts: Sequence[str]) -> list[float]:
    """For each text, the share of the task's words that it holds. Long words and rare ones count for more."""
    held = [stems(text) for text in texts]
    worth = {
        word: min(len(word), _STEM) ** 2 * log(1 + (len(texts) + 1) / (sum(word in each for each in held) + 1))
        for word in stems(task[:_MOST_WEIGHED])
    }
    return [sum(worth[word] for word in worth.keys() & each) / (sum(worth.values()) or 1) for each in held]
