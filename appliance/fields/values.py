"""From what was found in a document to the value in its row, and what a figure over such rows must admit. Pure."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from appliance.core.formats.listing import first_of
from appliance.core.knowledge import FieldValue, Lack
from appliance.fields.locating import Finding
from appliance.tables.dates import DAY_FIRST
from appliance.tables.numbers import POINT

_LACKS: dict[Lack | None, str] = {
    "not read yet": "not read yet",
    "unreadable": "unreadable",
    "not found": "in which the model found none",
    "not in the text": "where the model's value is not in the text",
    "two readings": "where the amount can be read in two ways",
    "none": "corrected to none",
    None: "left open",
}


class Settled(NamedTuple):
    text: str | None
    """A number as Python writes it, and a date as YYYY-MM-DD."""
    lack: Lack | None = None
    doubt: str | None = None


def usual_style(findings: Iterable[Finding | None]) -> str:
    """The one that most documents are seen to use."""
    styles = Counter(found.style for found in findings if found and found.style)
    return styles.most_common(1)[0][0] if styles else ""


def settle(found: Finding, usual: str, date_order: str | None = None) -> Settled:
    """For where the document itself has not told 03/04/2025 or 1.250 apart from its twin."""
    if not found.readings:
        return Settled(None, "not in the text" if found.written else "not found")
    meanings = sorted(set(found.readings.values()))
    doubts = [f"{found.written} could also be {found.rival}"] if found.rival else []
    if len(meanings) == 1:
        text = meanings[0]
    elif POINT in found.readings:
        return Settled(None, "two readings", f"{found.written} is {' or '.join(meanings)}")
    elif date_order in found.readings:
        text = found.readings[date_order or ""]
    else:
        text = found.readings.get(usual) or found.readings.get(DAY_FIRST, meanings[0])
        doubts.append(f"{found.written} is taken as {text}")
    return Settled(text, None, ", and ".join(doubts) or None)


def about_lacking(field: str, values: Sequence[FieldValue]) -> str:
    """`values` are that field's, one for each document."""
    lacking, causes = [value for value in values if value.value is None], []
    for lack, wording in _LACKS.items():
        if sources := [value.source for value in lacking if value.lack == lack]:
            causes.append(f"{len(sources)} {wording} ({named(sources)})")
    place = f" in {values[0].collection}" if values and values[0].collection else ""
    summary = f"{len(lacking)} of {documents(len(values))}{place} {'lacks' if len(lacking) == 1 else 'lack'} `{field}`"
    return f"{summary}: {'; '.join(causes)}" if causes else summary


def about_doubts(
    field: str, values: Sequence[FieldValue], counted: Sequence[FieldValue], apart: bool, by_doubt: bool = False
) -> Iterator[str]:
    """`counted` are those that a query's condition lets through. With `apart`, the query tells currencies apart.

    With `by_doubt` it looks at the doubts, and a figure over only the sure values, or only the others, is no total.
    """
    # A date or a kind that was read wrongly may be the very reason why its row was left out.
    concerned = counted if any(isinstance(value.value, float) for value in values) else values
    if doubts := [f"{each.source} ({each.doubt})" for each in concerned if each.doubt and each.value is not None]:
        yield f"`{field}` is in doubt in {documents(len(doubts))}: {named(doubts)}"
    if len(mixed := units(counted)) > 1 and not apart:
        yield f"`{field}` mixes {', '.join(mixed)}, so a figure over them means nothing. Group by `{field}_unit`"
    taken = {each.source for each in counted}
    if by_doubt and (left := [each.source for each in values if each.value is not None and each.source not in taken]):
        yield f"This leaves out {documents(len(left))} with a value for `{field}`: {named(left)}"


def units(values: Iterable[FieldValue]) -> list[str]:
    return sorted({value.unit for value in values if value.unit and value.value is not None})


def documents(count: int) -> str:
    return "1 document" if count == 1 else f"{count} documents"


def named(sources: Sequence[str], most: int = 5) -> str:
    return first_of(sources, most, lambda source: " ".join(source.split()))
