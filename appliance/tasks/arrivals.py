"""The record of a task's files: which are known, by their content, and which are still owed a run. Pure.

An arrival stays owed until a run that was told of it is applied, a person dismisses it, or it leaves the folder.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal

from pydantic import Field

from appliance.core.run import Status
from appliance.core.tasks import OwedFile
from appliance.tasks.patterns import Stamp
from appliance.tasks.state import ARRIVALS_FOLDER, Record

MOST_FAILURES = 3
"""After so many, a file that has failed by itself is set aside."""


@dataclass
class Arrival:
    since: float
    state: Literal["new", "failed", "declined", "set_aside"] = "new"
    failures: int = 0
    runs: list[str] = field(default_factory=list)
    """Those that were told of this content."""


@dataclass
class Told:
    """A run, as it stood when it was last looked at."""

    files: dict[str, str] = field(default_factory=dict)
    """The digest of each file that it was told of."""
    status: Status = "running"
    updated: float = 0
    undone: bool = False
    wrote: dict[str, tuple[Stamp | None, Stamp | None]] = field(default_factory=dict)
    """For each watched path that it has changed, what was there and what it left."""
    outdated: bool = False
    """While it worked, another run for some of its files was applied."""
    in_the_way: bool = False
    """It waits with changes that a later run may make too, such as a line in a ledger."""


class Arrivals(Record):
    folder = ARRIVALS_FOLDER
    watched: tuple[str, ...] = ()
    """The workspace, and then the patterns."""
    devices: dict[str, int] = Field(default_factory=dict)
    files: dict[str, Stamp] = Field(default_factory=dict)
    """Those that are older than the task have not been read, and have no digest."""
    owed: dict[str, Arrival] = Field(default_factory=dict)
    runs: dict[str, Told] = Field(default_factory=dict)
    told: tuple[str, ...] = Field((), exclude=True)
    """In version 1, the files of the last attempt."""

    def is_known(self, path: str, stamp: Stamp) -> bool:
        """Without reading it."""
        known = self.files.get(path)
        return known is not None and (known[:3] == stamp[:3] if known.digest else known[:2] == stamp[:2])

    def notice(self, path: str, stamp: Stamp, now: float) -> bool:
        """Returns whether it is an arrival. A file whose dates alone have changed is none."""
        known, self.files[path] = self.files.get(path), stamp
        if arrived := known is None or known.digest != stamp.digest:
            self.owed[path] = Arrival(now)
        return arrived

    def keep_only(self, present: Collection[str]) -> None:
        """A file that has gone is forgotten, so that it is new if it returns."""
        for path in self.files.keys() - present:
            del self.files[path]
            self.owed.pop(path, None)

    def due(self) -> list[str]:
        """The files for which a run should start by itself.

        Those that have failed are tried by halves, and apart from new ones, so that one bad file holds up no other.
        """
        idle = self._idle("new", "failed", "declined")
        if any(each.state == "new" for each in idle.values()):
            return [path for path, each in idle.items() if each.failures <= 1]
        failures = {path: each.failures for path, each in idle.items() if each.state == "failed"}
        fewest = min(failures.values(), default=0)
        alike = [path for path, count in failures.items() if count == fewest]
        return alike[: (len(alike) + 1) // 2]

    def everything(self) -> list[str]:
        """For a run that a person or a schedule asks for. Those set aside come only when there is no other."""
        idle = self._idle("new", "failed", "declined")
        keep_failing_together = sum(each.failures > 1 for each in idle.values()) > 1
        return (self.due() if keep_failing_together else []) or list(idle or self._idle("set_aside"))

    def tell(self, run_id: str, paths: Collection[str]) -> list[str]:
        """Returns these files, and those of the waiting runs whose place this one is to take."""
        redone = (path for path, each in self.owed.items() if any(run.in_the_way for run in self._open(each)))
        told = sorted({*paths, *redone} & self.owed.keys())
        self.runs[run_id] = Told({path: self.files[path].digest for path in told})
        for path in told:
            self.owed[path].runs.append(run_id)
        return told

    def still_owed(self, run_id: str) -> set[str]:
        """Those of the run's files that are still as it was told of them."""
        told = self.runs.get(run_id, Told()).files
        return {path for path in told if path in self.owed and run_id in self.owed[path].runs}

    def written(self, run_id: str, path: str, stamp: Stamp | None) -> None:
        """The task's own change is no arrival. None is a deletion, after which whatever is found there is new."""
        told = self.runs[run_id]
        if path in told.wrote and told.wrote[path][1] == stamp:
            return
        told.wrote[path] = (told.wrote[path][0] if path in told.wrote else self.files.get(path), stamp)
        if path not in self.owed or run_id in self.owed[path].runs:
            self._expect(path, stamp)

    def undone(self, run_id: str, applied: Collection[str], wholly: bool, now: float) -> None:
        """Its files are owed again, but a person took that work back, so nothing repeats it unasked."""
        told = self.runs[run_id]
        restored = told.wrote.keys() - applied
        for path in restored:
            self._expect(path, told.wrote.pop(path)[0])
        for path in told.files.keys() if wholly and not told.undone else told.files.keys() & restored:
            if path in self.files and self.files[path].digest == told.files[path]:
                self.owed[path] = Arrival(now, "set_aside")
        told.undone = wholly

    def handled(self, run_id: str, but: Collection[str]) -> None:
        for path in self.still_owed(run_id).difference(but):
            for other in self._open(self.owed.pop(path)):
                other.outdated |= other.status == "running"

    def failed(self, run_id: str, by_the_box: bool = False) -> list[str]:
        """Returns the file that is now set aside, if any is. None is for a fault of the box, such as a full disk."""
        blamed = self._left_by(run_id)
        for each in blamed.values():
            each.failures += 1
            is_to_blame = len(blamed) == 1 and each.failures >= MOST_FAILURES and not by_the_box
            each.state = "set_aside" if is_to_blame else "failed"
        return [path for path, each in blamed.items() if each.state == "set_aside"]

    def declined(self, run_id: str) -> None:
        self.put_off(() if self.runs[run_id].outdated else self._left_by(run_id))

    def put_off(self, paths: Collection[str]) -> None:
        """They go with the next run, and start none."""
        for path in self._idle("new", "failed").keys() & paths:
            self.owed[path].state = "declined"

    def forget_run(self, run_id: str) -> None:
        """One that was deleted, or that never began."""
        for path in (paths := self.still_owed(run_id)):
            self.owed[path].runs.remove(run_id)
        if self.runs.pop(run_id).status == "waiting":
            self.put_off(paths)

    def listing(self) -> list[OwedFile]:
        found = []
        for path, each in self.owed.items():
            run = next(reversed([id_ for id_ in each.runs if self._is_open(id_)] or each.runs), None)
            state = self.runs[run].status if run and self._is_open(run) else each.state
            shown = {"path": path, "since": each.since, "state": state, "failures": each.failures, "run": run}
            found.append(OwedFile.model_validate(shown))
        return found

    def _expect(self, path: str, stamp: Stamp | None) -> None:
        if stamp is None:
            self.files.pop(path, None)
            self.owed.pop(path, None)
        else:
            self.files[path] = stamp

    def _is_open(self, run_id: str) -> bool:
        return self.runs[run_id].status in ("running", "waiting")

    def _open(self, arrival: Arrival) -> list[Told]:
        return [self.runs[run_id] for run_id in arrival.runs if self._is_open(run_id)]

    def _idle(self, *states: str) -> dict[str, Arrival]:
        return {path: each for path, each in sorted(self.owed.items()) if each.state in states and not self._open(each)}

    def _left_by(self, run_id: str) -> dict[str, Arrival]:
        """Those of an ended run that no other run has in hand."""
        return {path: self.owed[path] for path in self.still_owed(run_id) if not self._open(self.owed[path])}
