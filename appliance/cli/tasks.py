"""`appliance tasks`."""

from typing import TYPE_CHECKING, Annotated

import typer

from appliance.cli import options
from appliance.cli.output import JsonFlag, emit, note, one_line, say, table, when
from appliance.cli.units import Folder, User, drop_units, outlast_logout
from appliance.core.config.home import Home
from appliance.core.errors import UsageError

if TYPE_CHECKING:
    from appliance.core.tasks import TaskStatus

app = typer.Typer(help="Work that systemd starts on a schedule.", no_args_is_help=True)

_EXIT_CODES = {"failed": 1, "waiting": 3, "cancelled": 130}


@app.command()
def add(
    name: str,
    on_calendar: Annotated[str, typer.Option("--on-calendar", "--at", help="When: `daily`, `03:30`, `Mon 06:00`.")],
    text: Annotated[str | None, typer.Argument(metavar="PROMPT", help="What to do.")] = None,
    prompt: Annotated[str | None, typer.Option(help="The same, as an option.")] = None,
    workspace: options.Workspace = None,
    agent: options.Agent = None,
    workflow: options.Workflow = None,
    mode: options.Mode = None,
    model: options.Model = None,
    check: options.Check = None,
    verify: options.Verify = False,
    inputs: Annotated[list[str] | None, typer.Option("--input", metavar="NAME=COMMAND", help="Repeatable.")] = None,
    outputs: Annotated[list[str] | None, typer.Option("--output", help="A path that is applied. Repeatable.")] = None,
    report: Annotated[str | None, typer.Option(help="Save the answer as this file.")] = None,
    on_failure: Annotated[str | None, typer.Option(help="A command that gets the result as JSON.")] = None,
    max_steps: options.MaxSteps = None,
    max_seconds: options.MaxSeconds = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a task's file, and show its next three times."""
    from appliance.cli.connect import box_home
    from appliance.runs.workflows import load_workflow
    from appliance.schedule.calendar import coming
    from appliance.schedule.task_file import write_task

    home, calendar = box_home(), coming(on_calendar, 3)
    if not (prompt := prompt or text):
        raise UsageError("say what the task is to do")
    if workflow:
        load_workflow(home.workflows, workflow)
    if bare := [given for given in inputs or () if "=" not in given]:
        raise UsageError(f"write an input as NAME=COMMAND, as in disks='df -h', and not {bare[0]!r}")
    fields = options.request_options(
        workspace,
        None,
        agent=agent,
        workflow=workflow,
        mode=mode,
        model=model,
        check=check,
        verify=verify or None,
        outputs=outputs,
        report=report,
        on_failure=on_failure,
        max_steps=max_steps,
        max_seconds=max_seconds,
        inputs=dict(given.split("=", 1) for given in inputs or ()) or None,
    )
    file = write_task(home, name, {"prompt": prompt, "on_calendar": on_calendar} | fields)
    if as_json:
        emit({"name": name, "file": str(file), "next": calendar.times})
    else:
        say("\n".join(map(when, calendar.times)))
    unchecked = "" if check else " It has no check, so its runs will show as unchecked."
    note(f"Wrote {file}.{unchecked} Try it with `appliance tasks run {name}`, then `appliance tasks install`.")


@app.command("list")
def list_tasks(as_json: JsonFlag = False) -> None:
    """Show each task's last result, its next time, its failures in a row, and whether it missed a run."""
    from appliance.cli.connect import connected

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
    remarks = []
    if task.problem:
        remarks.append(task.problem)
    if task.missed:
        remarks.append(f"MISSED: it should have run at {when(task.missed)}")
    if not task.installed and not task.problem:
        remarks.append("its timer is missing or out of date: run `appliance tasks install`")
    if task.last and task.last.outcome in ("failed", "waiting") and task.last.reason:
        remarks.append(task.last.reason)
    return remarks


def _row(task: "TaskStatus") -> list[object]:
    last = task.last
    result = ": ".join(filter(None, (last.outcome, last.verdict))) if last else "never run"
    return [
        task.name,
        last and when(last.started),
        result,
        last and last.run,
        task.failures,
        task.next and when(task.next),
    ]


@app.command()
def run(name: str, as_json: JsonFlag = False) -> None:
    """Run a task now, as its timer does. The exit code comes from its check."""
    from appliance.cli.task_running import run_task

    if (result := run_task(Home.find(), name)) is None:
        if as_json:
            emit({"task": name, "outcome": "running", "status": "running"})
        return note(f"Task {name} is running already, and is not started again.")
    if as_json:
        emit(result)
    elif result.get("answer"):
        say(result["answer"])
    facts = [result["outcome"], result["verdict"], result["reason"], result["run"] and f"run {result['run']}"]
    note(one_line(f"Task {name}: {'; '.join(filter(None, facts))}", 1000))
    raise typer.Exit(_EXIT_CODES.get(result["outcome"], 0))


@app.command()
def install(user: User = None, folder: Folder = None, as_json: JsonFlag = False) -> None:
    """Make the timers match the task files, and remove those that have none."""
    from appliance.schedule import systemd, units
    from appliance.schedule.calendar import coming
    from appliance.schedule.task_file import load_task, task_files

    target = systemd.find_target(user)
    # As when sudo has dropped APPLIANCE_HOME: with no task files, every timer would count as stale.
    if not (target.home.config_file.exists() or target.home.tasks.exists()):
        raise UsageError(f"there is no {target.home.config_file}; set APPLIANCE_HOME, or run `appliance init`")
    place, names = folder or systemd.unit_folder(target), task_files(target.home)
    wanted, problems = dict[str, str](), []
    for name in names:
        try:
            wanted |= units.task_units(target, name, coming(load_task(target.home, name)[0].on_calendar).normal)
        except UsageError as error:
            problems.append(f"task {name} is left as it was: {error}")
    changed, stale = systemd.write_units(place, wanted), systemd.stale_units(place, names)
    drop_units(target, stale, tell=not folder)
    if not folder and (timers := [name for name in wanted if name.endswith(".timer")]):
        systemd.systemctl(target, "daemon-reload")
        systemd.systemctl(target, "enable", "--now", *timers)
        if not user:
            outlast_logout()
    if as_json:
        emit(
            {"units": list(wanted), "changed": changed, "removed": [file.name for file in stale], "problems": problems}
        )
    note(f"{len(wanted) // 2} timers are in {place}.")
    if problems:
        raise UsageError("; ".join(problems))


@app.command()
def remove(name: str, user: User = None) -> None:
    """Delete a task's file and its timer. Its runs stay."""
    from appliance.schedule import systemd
    from appliance.schedule.task_file import find_task
    from appliance.schedule.units import TASK_PREFIX

    target = systemd.find_target(user)
    file = find_task(target.home, name)
    every = systemd.stale_units(systemd.unit_folder(target), ())
    drop_units(target, [unit for unit in every if unit.stem == TASK_PREFIX + name], tell=True)
    file.unlink()
    note(f"Removed {file}.")
    if timer := systemd.installed_timer(name):
        note(f"{timer} is left, and will fail; `tasks install` with its `--system` option removes it.", "yellow")
