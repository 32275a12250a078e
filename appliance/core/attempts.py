"""What a person is shown where the attempts at a task do not agree."""

from appliance.core.stage import Change
from appliance.core.value import Value


class Candidate(Value):
    attempt: int
    run: str
    """The run that made it, which has its trace."""
    snapshot: int
    """Its files, as a snapshot of the stage of the run above."""
    answer: str
    changes: tuple[Change, ...]
    differs: tuple[str, ...]
    """The paths of files that existed, and that another candidate treats otherwise."""
    chosen: bool
    """It is the one that is staged."""


class ChooseRequest(Value):
    attempt: int
