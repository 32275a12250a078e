"""Comparing a task's words with paths and lines. Nothing here knows any particular word or language."""

import re
import unicodedata
from collections.abc import Sequence
from math import log
from posixpath import basename

_STEM = 5
_MOST_TERMS = 24
_MOST_WEIGHED = 2000


def fold(text: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFKD", text.lower()) if not unicodedata.combining(c))


def stem(word: str) -> str:
    """Crude, and so the same for every language: inflections mostly change a word's end."""
    return (word.removesuffix("s") if len(word) > 3 else word)[:_STEM] if word.isalpha() else word


def stems(text: str) -> set[str]:
    return {stem(word) for word in re.findall(r"[^\W_]+", fold(text))}


def terms(task: str) -> list[str]:
    """The task's words that are long or odd enough to be worth searching for, as written."""
    words = re.findall(r"\w(?:[\w.:@-]*\w)?", task)
    worthwhile = [
        word for word in words if len(word) > 3 or (len(word) > 1 and not word.islower() and not word.istitle())
    ]
    return list(dict.fromkeys(word.lower() for word in worthwhile))[:_MOST_TERMS]


def expression(term: str) -> str:
    """Finds the term at the start of a word, with any ending and, as in Wi-Fi, with or without hyphens."""
    if not term.isalpha():
        return rf"(?<![^\W_]){re.escape(term)}(?![^\W_])"
    return r"(?<![^\W_])" + "-?".join(stem(term))


def names(task: str, path: str) -> bool:
    """Whether the task spells out this path, or its last part."""
    name = re.escape(fold(basename(path.rstrip("/"))))
    before = rf"(?:{re.escape(fold(path.rstrip('/')))}|(?<!\w/){name})"
    return re.search(rf"(?<![\w.-]){before}(?![\w-]|\.\w)", fold(task)) is not None


def weights(task: str, texts: Sequence[str]) -> list[float]:
    """For each text, the share of the task's words that it holds. Long words and rare ones count for more."""
    held = [stems(text) for text in texts]
    worth = {
        word: min(len(word), _STEM) ** 2 * log(1 + (len(texts) + 1) / (sum(word in each for each in held) + 1))
        for word in stems(task[:_MOST_WEIGHED])
    }
    return [sum(worth[word] for word in worth.keys() & each) / (sum(worth.values()) or 1) for each in held]
