"""A review in the terminal."""

from collections import defaultdict
from collections.abc import Iterable

from appliance.cli.output import note
from appliance.core.account import phrases, printable
from appliance.core.formats.listing import first_of
from appliance.core.review import Review, Summary

_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan", "#": "yellow"}
_MOST_IN_A_GROUP = 8


def show_summary(summary: Summary) -> None:
    for number, line in enumerate(phrases(summary)):
        note(f"  {line}", "red" if number < len(summary.losses) else None)


def show_diff(lines: Iterable[str]) -> None:
    for line in lines:
        marked = line[2:] if line.startswith(("# +", "# -", "# @@")) else line
        note(line.removesuffix("\r"), _DIFF_COLOURS.get(marked[:1]))


def review_lines(review: Review) -> list[str]:
    """The summary, then what has to be known in order to choose a part."""
    lines, groups, conflicts = phrases(review.summary), defaultdict(list), defaultdict(list)
    for item in review.items:
        if item.group is not None:
            groups[item.group].append(item.path)
        if item.conflict:
            conflicts[item.conflict].append(item.path)
    lines += [f"These go together: {_some(paths)}" for paths in groups.values()]
    lines += [f"Conflict: {_some(paths)} {why}" for why, paths in conflicts.items()]
    return lines + [f"Waits for you, because {why}" for why in review.holds]


def _some(paths: list[str]) -> str:
    return first_of(paths, _MOST_IN_A_GROUP, printable)
