"""Commands that go on in the background until the run rests.

Each works on a throwaway view, so it holds no lock on the stage, and nothing that it writes can reach a snapshot.
"""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path

from appliance.changes import fs
from appliance.core.errors import ApplianceError, UsageError
from appliance.core.stage import Command, Job, Outcome
from appliance.sandbox.mounts.arguments import OUTPUTS
from appliance.sandbox.process.launcher import Cancel
from appliance.sandbox.process.loopback import Loopback

MOST_JOBS = 4
FIRST_SECONDS = 1.0
"""How long a job is watched before the model is told of it, so that one which fails at once says why."""
_FIRST_BYTES = 2**16
_SET_UP_SECONDS = 60

Launch = Callable[[Cancel, Callable[[bytes], None]], Outcome]
"""Runs the job until it ends or is cancelled, and hands over its output as that comes."""


class _Job:
    def __init__(self, command: Command, launch: Launch, log: Path, switch: Path) -> None:
        """A command cannot see another's processes, so it stops a job by deleting the file `switch`."""
        self.argv, self._log, self._switch = list(command.argv), log, switch
        self._stopping, self.begun = threading.Event(), threading.Event()
        self.outcome: Outcome | None = None
        self.error: Exception | None = None
        self.thread = threading.Thread(target=self._work, args=(launch,), name="job", daemon=True)

    def is_set(self) -> bool:
        return self._stopping.is_set() or not os.path.lexists(self._switch)

    def stop(self) -> None:
        self._stopping.set()
        self.thread.join()

    def _work(self, launch: Launch) -> None:
        try:
            with self._log.open("ab", buffering=0) as log:

                def write(chunk: bytes) -> None:
                    self.begun.set()
                    log.write(chunk)

                self.outcome = outcome = launch(self, write)
                how = f"ended with exit code {outcome.exit_code}"
                if outcome.limit or self.is_set():
                    how = f"was stopped at its {outcome.limit} limit" if outcome.limit else "was stopped"
                log.write(f"\n[The job {how}.]\n".encode())
        except (ApplianceError, OSError) as error:
            self.error = error
        finally:
            self.begun.set()
            with suppress(OSError):
                self._switch.unlink()


class Jobs:
    def __init__(self, outputs: Path, tmp: Path) -> None:
        self._outputs, self._tmp = outputs, tmp
        self._jobs: list[_Job] = []
        self._loopback: Loopback | None = None

    @property
    def network(self) -> tuple[str, ...]:
        return self._loopback.entry if self._loopback else ()

    def start(self, command: Command, prepare: Callable[[], Launch]) -> Job:
        """The caller has the stage to itself. The same command again takes the place of the earlier one."""
        for job in self._jobs:
            if job.argv == list(command.argv) or job.is_set():
                job.stop()
        self._jobs = [job for job in self._jobs if job.thread.is_alive()]
        if len(self._jobs) >= MOST_JOBS:
            raise UsageError(f"{MOST_JOBS} jobs are running already; stop one with `rm /tmp/job-NUMBER.running`")
        self._loopback = self._loopback or Loopback()
        self._outputs.mkdir(exist_ok=True)
        number = next(number for number in count(1) if not (self._outputs / f"job-{number}.log").exists())
        log, switch = self._outputs / f"job-{number}.log", self._tmp / f"job-{number}.running"
        launch = prepare()
        fs.remove(switch)
        # Another job may be writing to /tmp, so no link may be followed.
        os.close(os.open(switch, os.O_CREAT | os.O_EXCL, 0o600))
        log.touch()
        self._jobs.append(job := _Job(command, launch, log, switch))
        job.thread.start()
        job.begun.wait(_SET_UP_SECONDS)
        job.thread.join(FIRST_SECONDS)
        if job.error:
            raise job.error
        with log.open("rb") as file:
            return Job(f"{OUTPUTS}/{log.name}", f"/tmp/{switch.name}", file.read(_FIRST_BYTES), job.outcome)

    def reap(self) -> None:
        """Wait for those that were just told to stop, so that the next command finds their ports free."""
        for job in self._jobs:
            if job.is_set():
                job.stop()

    def stop(self) -> None:
        for job in self._jobs:
            job.stop()
        if self._loopback:
            self._loopback.close()
        self._jobs, self._loopback = [], None
