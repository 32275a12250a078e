"""`appliance tasks`."""

import time
from typing import TYPE_CHECKING, Annotated

import typer

from appliance.cli import options
from appliance.cli.output import JsonFlag, emit, note, one_line, say, table, when
from appliance.cli.units import Folder, User, drop_units, outlast_logout
from appliance.core.config.home import Home
from appliance.core.errors import UsageError

if TYPE_CHECKING:
    from appliance.core.tasks import TaskDetail
    from appliance.core.value import JsonObject

app = typer.Typer(help="Work that starts by itself, on a schedule or when files arrive.", no_args_is_help=True)

_EXIT_CODES = {"failed": 1, "waiting": 3, "cancelled": 130}


@app.command()
def add(
    name: str,
    text: Annotated[str | None, typer.Argument(metavar="PROMPT", help="What to do.")] = None,
    on_calendar: Annotated[
        str | None, typer.Option("--on-calendar", "--at", help="When: `daily`, `03:30`, `Mon 06:00`.")
    ] = None,
    on_change: Annotated[
        list[str] | None, typer.Option(help="Or when files arrive that match this, as in `inbox/*.pdf`. Repeatable.")
    ] = None,
    reminder: Annotated[bool, typer.Option("--reminder", help="Only send the prompt, as a message.")] = False,
    push_answer: Annotated[bool, typer.Option("--push-answer", help="Put the answer into its push.")] = False,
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
    from appliance.tasks.calendar import coming, in_words, made_up_times
    from appliance.tasks.task_file import write_task

    if on_calendar is None and not on_change:
        raise UsageError("say when it runs, with --at or --on-change")
    home, calendar = box_home(), None if on_calendar is None else coming(on_calendar, 3)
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
        on_change=on_change,
        reminder=reminder or None,
        push_answer=push_answer or None,
        timer="daemon" if reminder else None,
        inputs=dict(given.split("=", 1) for given in inputs or ()) or None,
    )
    file = write_task(home, name, {"prompt": prompt} | ({"on_calendar": on_calendar} if calendar else {}) | fields)
    if as_json:
        emit({"name": name, "file": str(file), "next": calendar.times if calendar else []})
    elif calendar:
        say("\n".join(map(when, calendar.times)))
    for late in made_up_times(calendar.normal, time.time())[:1] if calendar else ():
        note(
            f"Its time does not exist on the night that the clocks go forward. The daemon runs it on {in_words(late)}."
        )
    unchecked = "" if check or reminder else " It has no check, so its runs will show as unchecked."
    then = ", then `appliance tasks install`." if calendar and not reminder else ". The daemon starts it from now on."
    note(f"Wrote {file}.{unchecked} Try it with `appliance tasks run {name}`{then}")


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


def _remarks(task: "TaskDetail") -> list[str]:
    remarks = []
    if task.problem:
        remarks.append(task.problem)
    if task.missed:
        remarks.append(f"MISSED: it should have run at {when(task.missed)}")
    if not task.installed and not task.problem:
        if task.on_calendar and task.timer == "systemd":
            remarks.append("its timer is missing or out of date: run `appliance tasks install`")
        else:
            remarks.append("it needs a daemon that stays up: run `appliance service install`")
    if task.undelivered:
        remarks.append(task.undelivered)
    if task.last and task.last.outcome in ("failed", "waiting") and task.last.reason:
        remarks.append(task.last.reason)
    return remarks


def _row(task: "TaskDetail") -> list[object]:
    last = task.last
    result = ": ".join(filter(None, (last.outcome, last.verdict))) if last else "never run"
    causes = [task.next and when(task.next), task.on_change and f"on {', '.join(task.on_change)}"]
    return [
        task.name,
        last and when(last.started),
        result,
        last and last.run,
        task.failures,
        "paused" if task.paused else "; ".join(map(str, filter(None, causes))),
    ]


@app.command()
def run(
    name: str,
    force: Annotated[bool, typer.Option("--force", help="Even if it is paused.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Run a task now, as its timer does. The exit code comes from its check."""
    if _is_elsewhere(name):
        result = _run_elsewhere(name)
    else:
        from appliance.cli.task_running import run_task
        from appliance.tasks.state import Pause
        from appliance.tasks.task_file import find_task

        find_task(home := Home.find(), name)
        if Pause.read(home, name).paused and not force:
            if as_json:
                emit({"task": name, "outcome": "skipped", "status": "done", "reason": "it is paused"})
            return note(f"Task {name} is paused. Use --force, or `appliance tasks resume {name}`.")
        result = run_task(home, name)
    if result is None:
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


def _is_elsewhere(name: str) -> bool:
    """On the box that this machine is logged in to. A timer's own task is always meant, whatever the login."""
    from appliance.cli.connect import on_box

    return not on_box() and all(file.stem != name for file in Home.find().tasks.glob("*"))


def _run_elsewhere(name: str) -> "JsonObject | None":
    from appliance.cli.connect import connected
    from appliance.core.errors import ConflictError
    from appliance.core.tasks import TaskResult

    with connected() as client:
        try:
            result = client.run_task(name)
        except ConflictError:
            return None
        if result.run is None:
            return result.model_dump()
        ended = client.wait(result.run)
    return TaskResult.of(ended).model_dump() | {"status": ended.status, "answer": ended.answer}


@app.command()
def pause(name: str) -> None:
    """Keep a task from starting by itself. A run that is working goes on."""
    from appliance.cli.connect import connected

    with connected() as client:
        client.pause_task(name)
    note(f"Task {name} is paused.")


@app.command()
def resume(name: str) -> None:
    """End a pause. Files that arrived during it are caught up, and times that passed are not."""
    from appliance.cli.connect import connected

    with connected() as client:
        client.resume_task(name)
    note(f"Task {name} is no longer paused.")


@app.command()
def install(user: User = None, folder: Folder = None, as_json: JsonFlag = False) -> None:
    """Make the timers match the task files, and remove those that have none."""
    from appliance.tasks import systemd, units
    from appliance.tasks.calendar import coming
    from appliance.tasks.task_file import load_task, task_files

    target = systemd.find_target(user)
    # As when sudo has dropped APPLIANCE_HOME: with no task files, every timer would count as stale.
    if not (target.home.config_file.exists() or target.home.tasks.exists()):
        raise UsageError(f"there is no {target.home.config_file}; set APPLIANCE_HOME, or run `appliance init`")
    place, names = folder or systemd.unit_folder(target), task_files(target.home)
    wanted, problems = dict[str, str](), []
    for name in list(names):
        try:
            task = load_task(target.home, name)[0]
            if task.on_calendar and task.timer == "systemd":
                wanted |= units.task_units(target, name, coming(task.on_calendar).normal)
            else:
                del names[name]
        except UsageError as error:
            problems.append(f"task {name} is left as it was: {error}")
    if wanted and not folder:
        systemd.check_reachable(target)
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
    note(f"Timers in {place}: {len(wanted) // 2}.")
    if problems:
        raise UsageError("; ".join(problems))


@app.command()
def remove(name: str, user: User = None) -> None:
    """Delete a task's file and its timer. Its runs stay."""
    if user is None and _is_elsewhere(name):
        from appliance.cli.connect import connected

        with connected() as client:
            left = client.remove_task(name)
        note(f"Removed the task {name}. {left or ''}".strip())
        return
    from appliance.tasks import state, systemd
    from appliance.tasks.task_file import find_task
    from appliance.tasks.units import TASK_PREFIX

    target = systemd.find_target(user)
    file = find_task(target.home, name)
    every = systemd.stale_units(systemd.unit_folder(target), ())
    drop_units(target, [unit for unit in every if unit.stem == TASK_PREFIX + name], tell=True)
    file.unlink()
    state.forget(target.home, name)
    note(f"Removed {file}.")
    if timer := systemd.installed_timer(name):
        note(f"{timer} is left, and will fail; `tasks install` with its `--system` option removes it.", "yellow")
