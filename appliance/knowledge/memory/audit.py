"""What in the memory deserves a look. It proposes, and changes nothing. Pure."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import combinations

from appliance.core.formats.folding import plain
from appliance.core.knowledge import Fact, Finding

_MOST_SHARERS = 50
"""Pairs are only looked for through words that few facts share, so that the work does not grow with the square."""
_SAME_SUBJECT = 0.6
_SAME_WORDS = 0.75
_NEGATIONS = {"not", "no", "never", "pas", "jamai", "plu", "nicht", "kein", "keine"}


def audit(facts: Sequence[Fact], problems: Sequence[str], today: date, old_days: int) -> list[Finding]:
    found = [
        Finding(kind="malformed", facts=(line.partition(".md")[0],), detail=line, proposal="Repair the file.")
        for line in problems
    ]
    for fact in facts:
        found += _alone(fact, today, old_days)
    current = [fact for fact in facts if not fact.expired(today)]
    return found + list(_pairs(current))


def _alone(fact: Fact, today: date, old_days: int) -> Iterator[Finding]:
    names = (fact.name,)
    if fact.expired(today):
        yield Finding(kind="expired", facts=names, detail=f"since {fact.expires}", proposal="Forget it, or renew it.")
    elif (today - fact.date).days > old_days and not fact.expires:
        yield Finding(kind="old", facts=names, detail=f"from {fact.date}", proposal="Confirm it by adding it again.")
    if not fact.source:
        yield Finding(kind="sourceless", facts=names, detail="it has no source", proposal="Say where it comes from.")


def _pairs(facts: Sequence[Fact]) -> Iterator[Finding]:
    words = [re.findall(r"\d+(?:[.,:]\d+)+|[^\W_]+", plain(fact.text).replace("n't", " not")) for fact in facts]
    words = [[word.removesuffix("s") if word.isalpha() and len(word) > 3 else word for word in each] for each in words]
    holders = defaultdict(list)
    for at, each in enumerate(words):
        for word in set(each):
            holders[word].append(at)
    shared = Counter(pair for all_ in holders.values() if len(all_) <= _MOST_SHARERS for pair in combinations(all_, 2))
    for first, second in sorted(shared):
        newer, older = facts[first], facts[second]
        names, kind = (newer.name, older.name), _relation(words[first], words[second])
        detail = " / ".join(" ".join(fact.text.split())[:120] for fact in (newer, older))
        if kind == "duplicate":
            yield Finding(kind="duplicate", facts=names, detail=detail, proposal=f"Keep one: forget {older.name}.")
        elif kind:
            proposal = f"Check which holds. {newer.name} is not the older."
            yield Finding(kind="conflict", facts=names, detail=detail, proposal=proposal)


def _relation(first: Sequence[str], second: Sequence[str]) -> str | None:
    """Two facts conflict if they say much the same with other figures, or begin alike and end differently."""
    one, other = set(first), set(second)
    figures = [{word for word in each if not word.isalpha()} for each in (one, other)]
    subjects = [{word for word in each if word.isalpha() and len(word) > 2} for each in (one, other)]
    overlap = len(subjects[0] & subjects[1]) / max(1, min(map(len, subjects)))
    if figures[0] - figures[1] and figures[1] - figures[0]:
        # With another word on each side as well, they are about two different things.
        different = subjects[0] - subjects[1] and subjects[1] - subjects[0]
        return "conflict" if overlap >= (_SAME_WORDS if different else _SAME_SUBJECT) else None
    if overlap < _SAME_SUBJECT:
        return None
    if (one ^ other) & _NEGATIONS:
        return "conflict"
    if not (subjects[0] - subjects[1] and subjects[1] - subjects[0]):
        return "duplicate" if len(subjects[0] & subjects[1]) >= max(map(len, subjects)) / 2 else None
    alike = next((at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), 0)
    if alike >= max(3, min(len(first), len(second)) / 2) and first[-1] != second[-1]:
        return "conflict"
    return "duplicate" if overlap >= _SAME_WORDS and (figures[0] or overlap > 0.8) else None
