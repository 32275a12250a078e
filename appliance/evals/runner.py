"""Running tasks through the daemon, as an owner would, and judging what comes of them."""

from collections.abc import Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from appliance.client import Client, Run
from appliance.core.errors import ApplianceError, StorageError
from appliance.core.value import JsonObject
from appliance.evals.command import command_fault
from appliance.evals.judge import judge
from appliance.evals.results import Attempt, Conditions
from appliance.evals.suite import Case
from appliance.evals.task import Task
from appliance.evals.workspace import lay_out, read_tree

_KEPT_CHARACTERS = 2000
_KEPT_PATHS = 100


def attempts(
    client: Client, cases: Iterable[Case], conditions: Conditions, jobs: int = 1
) -> Generator[Attempt, None, None]:
    """Each task's attempt as it ends, with `jobs` of them going at once. To close this cancels those still going."""
    waiting = iter(cases)
    going: set[Future[Attempt]] = set()
    try:
        with TemporaryDirectory(prefix="appliance-eval-") as folder, ThreadPoolExecutor(jobs) as pool:
            scratch = Path(folder).resolve()
            try:
                while True:
                    for case in islice(waiting, jobs - len(going)):
                        going.add(pool.submit(_attempt, client, case, conditions, scratch))
                    if not going:
                        return
                    ended = wait(going, return_when=FIRST_COMPLETED).done.pop()
                    going.remove(ended)
                    yield ended.result()
            finally:
                # More than once, because a task may have been about to start its run.
                while wait(going, timeout=0.1).not_done:
                    _cancel_runs(client, scratch)
    except OSError as error:
        raise StorageError(f"cannot use a temporary workspace: {error.strerror}") from None


def _cancel_runs(client: Client, scratch: Path) -> None:
    with suppress(ApplianceError):
        for run in client.runs(status="running"):
            if Path(run.workspace).is_relative_to(scratch):
                client.cancel(run.id)


def _attempt(client: Client, case: Case, conditions: Conditions, scratch: Path) -> Attempt:
    check = case.task.check
    with TemporaryDirectory(dir=scratch) as folder:
        workspace = Path(folder) / "files"
        lay_out(workspace, case.starting_files())
        before = read_tree(workspace)
        run = _converse(client, case.task, workspace, conditions)
        answer = run.answer or ""
        verdict = judge(check, answer, before, read_tree(workspace), "\n".join(turn.task for turn in case.task.turns))
        faults = verdict.faults
        if run.status != "done":
            faults = (f"the run ended {run.status}" + (f": {run.reason}" if run.reason else ""),)
        elif check.command and (fault := command_fault(check.command, workspace, answer)):
            faults += (fault,)
    return Attempt(
        name=case.name,
        fingerprint=case.fingerprint,
        kind=case.task.kind,
        run=run.id,
        model=run.model,
        passed=not faults and not verdict.damage,
        status=run.status,
        faults=faults,
        damage=verdict.damage[:_KEPT_PATHS],
        answer=answer[:_KEPT_CHARACTERS],
        steps=run.steps,
        usage=run.usage,
        seconds=run.seconds,
    )


def _converse(client: Client, task: Task, workspace: Path, conditions: Conditions) -> Run:
    # The owner's documents and memory must neither help a task nor be changed by one.
    options: JsonObject = {"workspace": str(workspace), "mode": "auto", "memory": False, "collections": (), "mcp": ()}
    run = client.wait(client.start(task.task, **options, **conditions.model_dump()).id)
    for turn in task.then:
        if run.status == "done":
            run = client.wait(client.start(turn.task, continues=run.id).id)
    if run.status == "waiting":
        # An `ask` rule holds in every mode, and nobody is here to answer it.
        client.cancel(run.id)
    return run
