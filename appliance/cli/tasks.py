"""`appliance tasks`."""

import os
from typing import TYPE_CHECKING, Annotated

import typer

from appliance.cli import task_files
from appliance.cli.connect import connected, on_box
from appliance.cli.output import JsonFlag, emit, note, one_line, say, table, when
from appliance.cli.units import User
from appliance.core.config.home import Home
from appliance.core.errors import ConflictError

if TYPE_CHECKING:
    from appliance.core.tasks import TaskStatus
    from appliance.core.value import JsonObject

app = typer.Typer(help="Work that starts by itself, on a schedule or when files arrive.", no_args_is_help=True)

for command in (task_files.add, task_files.edit, task_files.install):
    app.command()(command)

_MOST_OWED_SHOWN = 20
_OWED = {
    "new": "it has just arrived",
    "running": "run {run} is working on it",
    "waiting": "run {run} waits for a yes",
    "failed": "run {run} failed, and it will be tried again",
    "declined": "it goes with the next run",
    "set_aside": "SET ASIDE: `tasks run` tries it again, and `tasks dismiss` drops it",
}
_EXIT_CODES = {"failed": 1, "waiting": 3, "cancelled": 130}


@app.command("list")
def list_tasks(as_json: JsonFlag = False) -> None:
    """Show each task's last result, its next time, its failures in a row, a missed run, and the files that it owes."""
    with connected() as client:
        tasks = client.tasks()
    if as_json:
        return emit([task.model_dump(mode="json") for task in tasks])
    table(["TASK", "LAST", "RESULT", "RUN", "FAILURES", "NEXT"], map(_row, tasks))
    for task in tasks:
        for remark in _remarks(task):
            say(f"{task.name}: {one_line(remark, 300)}")
    return None


def _remarks(task: "TaskStatus") -> list[str]:
    from appliance.core.account import printable

    remarks = []
    if task.problem:
        remarks.append(task.problem)
    if task.missed:
        remarks.append(f"MISSED: it should have run at {when(task.missed)}")
    if not task.installed and not task.problem:
        if task.on_calendar and task.timer == "systemd":
            remarks.append("it has no timer with this schedule: run `appliance tasks install`")
        else:
            remarks.append("it needs a daemon that stays up: run `appliance service install`")
    if task.undelivered:
        remarks.append(task.undelivered)
    if task.last and task.last.outcome in ("failed", "waiting") and task.last.reason:
        remarks.append(task.last.reason)
    shown = task.owed[:_MOST_OWED_SHOWN]
    remarks += [f"owes {printable(each.path)}; {_OWED[each.state].format(run=each.run)}" for each in shown]
    if task.owed_count > len(shown):
        remarks.append(f"owes {task.owed_count - len(shown)} more files")
    return remarks


def _row(task: "TaskStatus") -> list[object]:
    last = task.last
    result = ": ".join(filter(None, (last.outcome, last.verdict))) if last else "never run"
    causes = [task.next and when(task.next), task.on_change and f"on {', '.join(task.on_change)}"]
    coming = "paused" if task.paused else "; ".join(map(str, filter(None, causes)))
    return [task.name, last and when(last.started), result, last and last.run, task.failures, coming]


@app.command()
def run(
    name: str,
    force: Annotated[bool, typer.Option("--force", help="Even if it is paused.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Run a task now, as its timer does. The exit code comes from its check."""
    from appliance.cli.attend import list_sources
    from appliance.core.knowledge import Source

    if _is_elsewhere(name):
        result = _run_elsewhere(name)
    else:
        from appliance.cli.task_running import run_task

        if reason := _why_not_now(home := Home.find(), name, force):
            if as_json:
                emit({"task": name, "outcome": "skipped", "status": "done", "reason": reason})
            return note(f"Task {name} is not started, since {reason}.")
        result = run_task(home, name)
    if result is None:
        if as_json:
            emit({"task": name, "outcome": "running", "status": "running"})
        return note(f"Task {name} is running already, and is not started again.")
    if as_json:
        emit(result)
    else:
        if result.get("answer"):
            say(result["answer"])
            list_sources([Source(**each) for each in result.get("sources", ())])
        if result.get("changes") or result.get("acts"):
            say(result["account"])
    if result.get("problem"):
        note(result["problem"], "red")
    facts = [result["outcome"], result["verdict"], result["reason"], result["run"] and f"run {result['run']}"]
    note(one_line(f"Task {name}: {'; '.join(filter(None, facts))}", 1000))
    raise typer.Exit(_EXIT_CODES.get(result["outcome"], 0))


def _why_not_now(home: Home, name: str, force: bool) -> str | None:
    from appliance.client.discovery import local_url
    from appliance.tasks import state, timers
    from appliance.tasks.task_file import find_task, task_files, task_if_sound
    from appliance.tasks.units import TASK_PREFIX

    # A task can be changed or removed by asking, and the daemon may have no right to change its timer.
    if os.environ.get("TRIGGER_UNIT") == f"{TASK_PREFIX}{name}.timer":
        task = task_if_sound(home, name)
        if name not in task_files(home) or (task and timers.keeper_of(name, task) != "systemd" and local_url(home)):
            return "its timer is out of date; `appliance tasks install` mends that"
    find_task(home, name)
    if state.Pause.read(home, name).paused and not force:
        return f"it is paused; use --force, or `appliance tasks resume {name}`"
    return None


def _is_elsewhere(name: str) -> bool:
    """On the box that this machine is logged in to. A timer's own task is always meant, whatever the login."""
    return not on_box() and all(file.stem != name for file in Home.find().tasks.glob("*"))


def _run_elsewhere(name: str) -> "JsonObject | None":
    from appliance.core.tasks import as_told

    with connected() as client:
        try:
            result = client.run_task(name)
        except ConflictError:
            return None
        return as_told(client.wait(result.run)) if result.run else result.model_dump()


@app.command()
def pause(name: str) -> None:
    """Keep a task from starting by itself. A run that is working goes on."""
    with connected() as client:
        client.pause_task(name)
    note(f"Task {name} is paused.")


@app.command()
def resume(name: str) -> None:
    """End a pause. Files that arrived during it are caught up, and times that passed are not."""
    with connected() as client:
        client.resume_task(name)
    note(f"Task {name} is no longer paused.")


@app.command()
def dismiss(
    name: str,
    paths: Annotated[list[str] | None, typer.Argument(help="As `tasks list` names them. By default all.")] = None,
) -> None:
    """Stop owing these files a run. They stay where they are."""
    with connected() as client:
        note(f"Files that task {name} still owes: {client.dismiss_files(name, paths or None).owed_count}.")


@app.command()
def remove(name: str, user: User = None) -> None:
    """Delete a task's file and its timer. Its runs stay."""
    if user is None and _is_elsewhere(name):
        with connected() as client:
            left = client.remove_task(name)
        note(f"Removed the task {name}. {left or ''}".strip())
        return
    from appliance.tasks import state, systemd, timers
    from appliance.tasks.task_file import find_task

    target = systemd.find_target(user)
    file = find_task(target.home, name)
    timers.remove(target, name)
    file.unlink()
    state.forget(target.home, name)
    note(f"Removed {file}.")
    if timer := timers.installed_timer(name):
        note(f"{timer} is left, and starts nothing; `tasks install` with its `--system` option removes it.", "yellow")
