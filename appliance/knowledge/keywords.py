"""Text as FTS5 should see it. Nothing that a person types is ever read as FTS5's syntax."""

import re

from appliance.core.formats.folding import plain

TOKENIZER = "porter unicode61 remove_diacritics 2"

_HANGUL = re.compile("[\uac00-\ud7a3]+")
_HYPHENATED = re.compile(r"(?<![^\W\d_])([^\W\d_]{1,30})-\n?([^\W\d_]{1,30})")


def indexed(text: str) -> str:
    """With each hyphenated word also joined up, so that `wifi` finds Wi-Fi, and a line break hides no word."""
    text = plain(text)
    return " ".join([_HANGUL.sub(_syllables, text), *map("".join, _HYPHENATED.findall(text))])


def _syllables(word: re.Match[str]) -> str:
    """Korean joins a particle to its noun, so a word stands as its pairs of syllables, and its first if it is short."""
    pairs = [word[0][at : at + 2] for at in range(len(word[0]) - 1)]
    first = [word[0][0]] if len(word[0]) <= 3 else []
    return f" {' '.join([*first, *pairs])} "


def words(query: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"[^\W_]+", indexed(query.encode(errors="replace").decode()))))


def any_of(terms: list[str]) -> str:
    return " OR ".join(f'"{term}"' for term in terms)
