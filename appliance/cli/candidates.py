"""The candidates of a run whose attempts did not agree, in words."""

from collections.abc import Iterator

from appliance.core.account import describe, printable, summary_of
from appliance.core.formats.listing import first_of
from appliance.core.run import Run

_ROOM = 600
_MOST_NAMED = 10


def candidate_lines(run: Run) -> Iterator[str]:
    if not run.candidates:
        return
    for each in run.candidates:
        where = "staged" if each.chosen else f"see `runs diff {run.id} --of {each.snapshot}`"
        yield f"Attempt {each.attempt} ({where}): {describe(summary_of(each.changes), _ROOM) or 'changes nothing'}"
    if paths := sorted({path for each in run.candidates for path in each.differs}):
        yield f"They differ on {first_of(paths, _MOST_NAMED, printable)}."
    yield f"`appliance runs choose {run.id} NUMBER` stages another."
