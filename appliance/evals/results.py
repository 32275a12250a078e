"""What an evaluation found, and the files that keep it."""

import hashlib
import json
import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, Self

from pydantic import AwareDatetime, ConfigDict, Field

from appliance.core.chat import Usage
from appliance.core.errors import StorageError, UsageError
from appliance.core.formats.parsing import validate
from appliance.core.io.files import replacing
from appliance.core.run import Status
from appliance.core.value import Value
from appliance.evals.records import read_within

KEPT = 50
MAX_MB = 64

Identity = tuple[str, str]


class Attempt(Value):
    """One task, run once."""

    name: str
    fingerprint: str
    kind: str
    run: str
    model: str
    passed: bool
    status: Status | None = None
    """How the run ended. None in a result that was stored without it."""
    faults: tuple[str, ...]
    damage: tuple[str, ...]
    answer: str
    steps: int
    usage: Usage
    seconds: float

    @property
    def false_done(self) -> bool | None:
        """Whether it failed, yet ended `done`. None if the result does not say."""
        if self.passed:
            return False
        return None if self.status is None else self.status == "done"

    @property
    def identity(self) -> Identity:
        return self.name, self.fingerprint


class Conditions(Value):
    """What each run is started with. None is the daemon's default."""

    model: str | None = None
    profile: str | None = None
    max_seconds: float | None = Field(None, gt=0, le=1e7)
    verify: bool = False
    attempts: int | None = None


class Result(Value):
    # What `--json` prints is a result with its summary added, and can be read back as one.
    model_config = ConfigDict(extra="ignore")

    version: Literal[1] = 1
    suite: str
    started: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))
    conditions: Conditions
    tasks: tuple[Attempt, ...] = ()

    @property
    def identities(self) -> set[Identity]:
        return {attempt.identity for attempt in self.tasks}

    def adding(self, attempt: Attempt) -> Self:
        others = [other for other in self.tasks if other.name != attempt.name]
        return self.model_copy(update={"tasks": (*others, attempt)})


def read_result(path: Path) -> Result:
    try:
        found = json.loads(read_within(path, MAX_MB))
        return validate(Result, found, f"{path} is not a result that this version can read")
    except (ValueError, RecursionError):
        raise UsageError(f"{path} is not the result of an evaluation") from None


def write_result(path: Path, result: Result) -> None:
    """Whole or not at all, so that an interruption never costs the tasks already done."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path, sync="nothing", per_process=True) as draft:
            draft.write_text(json.dumps(result.model_dump(mode="json"), indent=2) + "\n")
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}") from None


def begin(suite: str, conditions: Conditions, out: Path | None, resume: bool) -> Result:
    """A new result, or the one in `out` to go on with."""
    if resume and out is None:
        raise UsageError("--resume needs --out, the file to go on from")
    # Read even when it will be replaced, so that a slip never overwrites some other file.
    found = read_result(out) if out and os.path.exists(out) and os.path.getsize(out) else None
    if not (resume and found):
        return Result(suite=suite, conditions=conditions)
    if found.suite != suite:
        raise UsageError(f"{out} is a result of {found.suite}, not of {suite}; name another file")
    for (name, was), (_, now) in zip(found.conditions, conditions, strict=True):
        if was != now:
            option = "--" + name.replace("_", "-")
            begun = f"without {option}" if was is None else f"with {option} {was}"
            raise UsageError(f"{out} was begun {begun}; resume it the same way, or name another file")
    return found


class History:
    """A suite's latest results, kept in the data folder."""

    def __init__(self, folder: Path, suite: str) -> None:
        digest = hashlib.sha256(os.fsencode(suite)).hexdigest()[:8]
        self._folder = folder / f"{Path(suite).stem[:40]}-{digest}"

    def keep(self, result: Result) -> None:
        write_result(self._folder / f"{result.started:%Y%m%dT%H%M%S.%f}.json", result)
        for path in self._newest_first()[KEPT:]:
            path.unlink(missing_ok=True)

    def before(self, result: Result) -> Result | None:
        """The latest other result among those that share the most tasks with this one."""
        best, most = None, 0
        for path in self._newest_first():
            with suppress(UsageError):  # A damaged one is no reason to lose today's report.
                other = read_result(path)
                shared = len(other.identities & result.identities)
                if other.started != result.started and shared > most:
                    best, most = other, shared
        return best

    def _newest_first(self) -> list[Path]:
        return sorted(self._folder.glob("*.json"), reverse=True)
