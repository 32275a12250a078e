"""A review in the terminal."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from appliance.cli.output import note
from appliance.core.account import describe, phrases, printable, summary_of
from appliance.core.formats.listing import first_of
from appliance.core.review import Review, Summary
from appliance.core.run import Run

_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan", "#": "yellow"}
_MOST_IN_A_GROUP = 8
_MOST_DIFFERING = 10
_CANDIDATE_ROOM = 600


def show_summary(summary: Summary, remarks: Iterable[str] = ()) -> None:
    for number, line in enumerate([*phrases(summary), *remarks]):
        note(f"  {line}", "red" if number < len(summary.losses) else None)


def show_diff(lines: Iterable[str]) -> None:
    for line in lines:
        marked = line[2:] if line.startswith(("# +", "# -", "# @@")) else line
        note(line.removesuffix("\r"), _DIFF_COLOURS.get(marked[:1]))


def remarks_on(review: Review) -> list[str]:
    """What has to be known in order to choose a part."""
    groups, conflicts = defaultdict(list), defaultdict(list)
    for item in review.items:
        if item.group is not None:
            groups[item.group].append(item.path)
        if item.conflict:
            conflicts[item.conflict].append(item.path)
    lines = [f"These go together: {_some(paths)}" for paths in groups.values()]
    lines += [f"Conflict: {_some(paths)} {why}" for why, paths in conflicts.items()]
    return lines + [f"Waits for you, because {why}" for why in review.holds]


def candidate_lines(run: Run) -> Iterator[str]:
    if not run.candidates:
        return
    for each in run.candidates:
        where = "staged" if each.chosen else f"see `runs diff {run.id} --of {each.snapshot}`"
        changes = describe(summary_of(each.changes), _CANDIDATE_ROOM)
        yield f"Attempt {each.attempt} ({where}): {changes or 'changes nothing'}"
    if paths := sorted({path for each in run.candidates for path in each.differs}):
        yield f"They differ on {first_of(paths, _MOST_DIFFERING, printable)}."
    yield f"`appliance runs choose {run.id} NUMBER` stages another."


def _some(paths: list[str]) -> str:
    return first_of(paths, _MOST_IN_A_GROUP, printable)
