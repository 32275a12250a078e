"""Running one task through the daemon, as an owner would, and judging what comes of it."""

from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from appliance.client import Client, Run
from appliance.core.errors import ApplianceError, StorageError
from appliance.core.value import JsonObject
from appliance.evals.command import command_fault
from appliance.evals.judge import judge
from appliance.evals.results import Attempt, Conditions
from appliance.evals.suite import Case
from appliance.evals.workspace import lay_out, read_tree

_KEPT_CHARACTERS = 2000
_KEPT_PATHS = 100


def attempt(client: Client, case: Case, conditions: Conditions) -> Attempt:
    check = case.task.check
    try:
        with TemporaryDirectory(prefix="appliance-eval-") as scratch:
            workspace = Path(scratch).resolve() / "files"
            lay_out(workspace, case.starting_files())
            before = read_tree(workspace)
            run = _run(client, case.task.task, workspace, conditions)
            answer = run.answer or ""
            verdict = judge(check, answer, before, read_tree(workspace), case.task.task)
            faults = verdict.faults
            if run.status != "done":
                faults = (f"the run ended {run.status}" + (f": {run.reason}" if run.reason else ""),)
            elif check.command and (fault := command_fault(check.command, workspace, answer)):
                faults += (fault,)
    except OSError as error:
        raise StorageError(f"cannot use a temporary workspace for {case.name}: {error.strerror}") from None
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


def _run(client: Client, task: str, workspace: Path, conditions: Conditions) -> Run:
    try:
        # The owner's documents and memory must neither help a task nor be changed by one.
        options: JsonObject = {
            "workspace": str(workspace),
            "mode": "auto",
            "memory": False,
            "collections": (),
            "mcp": (),
        }
        run = client.wait(client.start(task, **options, **conditions.model_dump()).id)
    except KeyboardInterrupt:
        # Found by its workspace, because the interruption may have come before its id did.
        with suppress(ApplianceError):
            for listed in client.runs(status="running"):
                if listed.workspace == str(workspace):
                    client.cancel(listed.id)
        raise
    if run.status == "waiting":
        # An `ask` rule holds in every mode, and nobody is here to answer it.
        client.cancel(run.id)
    return run
