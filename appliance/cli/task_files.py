"""The commands of `appliance tasks` that write a task's file and its timer."""

import os
import shlex
import subprocess
import tempfile
import time
from itertools import islice, takewhile
from pathlib import Path
from typing import Annotated

import typer

from appliance.cli import options
from appliance.cli.connect import box_home
from appliance.cli.output import JsonFlag, emit, note, say, when
from appliance.cli.units import Folder, User, drop_units, outlast_logout
from appliance.core.config.home import Home
from appliance.core.errors import ApplianceError, UsageError

At = Annotated[str | None, typer.Option("--on-calendar", "--at", help="When: `daily`, `03:30`, `Mon 06:00`.")]
OnChange = Annotated[
    list[str] | None, typer.Option(help="Or when files arrive that match this, as in `inbox/*.pdf`. Repeatable.")
]

_YEAR = 366 * 86_400
_MOST_TIMES_SEARCHED = 2000


def add(
    context: typer.Context,
    name: str,
    text: Annotated[str | None, typer.Argument(metavar="PROMPT", help="What to do.")] = None,
    on_calendar: At = None,
    on_change: OnChange = None,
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
    """Write a task's file, install its timer, and show its next three times."""
    from appliance.runs.workflows import load_workflow
    from appliance.tasks.calendar import Calendar
    from appliance.tasks.task_file import write_task

    if on_calendar is None and not on_change:
        raise UsageError("say when it runs, with --at or --on-change")
    home = box_home()
    if on_calendar is not None:
        Calendar(on_calendar).coming()
    if not (prompt := prompt or text):
        raise UsageError("say what the task is to do")
    if workflow:
        load_workflow(home.workflows, workflow)
    if bare := [given for given in inputs or () if "=" not in given]:
        raise UsageError(f"write an input as NAME=COMMAND, as in disks='df -h', and not {bare[0]!r}")
    fields = options.given(context, "name", "text", "prompt", "inputs", "as_json")
    if reminder:
        fields["timer"] = "daemon"
    if inputs:
        fields["inputs"] = dict(given.split("=", 1) for given in inputs)
    write_task(home, name, {"prompt": prompt} | fields)
    _take_up(home, name, as_json)


def edit(
    name: str,
    on_calendar: At = None,
    on_change: OnChange = None,
    prompt: Annotated[str | None, typer.Option(help="What to do.")] = None,
    mode: options.Mode = None,
    as_json: JsonFlag = False,
) -> None:
    """Change a task, and its timer. With no option, its file opens in your editor."""
    from appliance.core.io.files import read_small, save
    from appliance.tasks.calendar import Calendar
    from appliance.tasks.task_file import edited, find_task, parse_task

    file = find_task(home := box_home(), name)
    given = {"on_calendar": on_calendar, "on_change": on_change or None, "prompt": prompt, "mode": mode}
    fields = {key: value for key, value in given.items() if value is not None}
    draft = None if fields else _from_editor(file)
    try:
        content = read_small(draft) if draft else edited(read_small(file), fields)
        task = parse_task(home, content, f"the task {name}")
        if task.on_calendar and (on_calendar or not task.proposed_by):
            Calendar(task.on_calendar).coming()
    except UsageError as error:
        kept = f", and your text is in {draft}" if draft else ""
        raise UsageError(f"{error}. Nothing was changed{kept}") from None
    save(file, content)
    if draft:
        draft.unlink()
    _take_up(home, name, as_json)


def _from_editor(file: Path) -> Path:
    """A copy, so that the daemon never follows a file that is half edited."""
    from appliance.tasks.task_file import without_terms

    with tempfile.NamedTemporaryFile(prefix=f"{file.stem}-", suffix=".toml", delete=False) as draft:
        draft.write(without_terms(file.read_bytes()))
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "editor"
    if subprocess.run(f"{editor} {shlex.quote(draft.name)}", shell=True).returncode:
        os.unlink(draft.name)
        raise UsageError(f"the editor `{editor}` failed, so nothing was changed; set EDITOR, or give an option")
    return Path(draft.name)


def _take_up(home: Home, name: str, as_json: bool) -> None:
    """Sees to it that something will start the task, and shows when."""
    from appliance.client.discovery import local_url
    from appliance.core.io.files import save
    from appliance.tasks import timers
    from appliance.tasks.calendar import Calendar, in_words
    from appliance.tasks.task_file import edited, find_task, load_task

    file, task = find_task(home, name), load_task(home, name)[0]
    try:
        if task.on_calendar and task.timer != "daemon":
            if timers.keeper_of(name, task) != "systemd":
                timers.install(target := timers.user_target(home, name), timers.units_of(target, name, task))
                outlast_logout()
                note("Its timer is installed.")
        elif timers.installed_timer(name):
            timers.remove(timers.user_target(home, name), name)
    except (ApplianceError, OSError) as error:
        note(f"The daemon keeps its times, as no timer could be set: {error}.", "yellow")
        if task.on_calendar and task.timer == "systemd":
            save(file, edited(file.read_bytes(), {"timer": "either"}))
    if (task.on_change or timers.keeper_of(name, task) != "systemd") and not local_url(home):
        note("It starts only while the daemon runs, and none does. `appliance service install` keeps one up.", "yellow")
    calendar = task.on_calendar and Calendar(task.on_calendar)
    times = calendar.times(3) if calendar else []
    if as_json:
        emit({"name": name, "file": str(file), "next": times})
    elif times:
        say("\n".join(map(when, times)))
    moments = islice(calendar.moments(now := time.time()), _MOST_TIMES_SEARCHED) if calendar else ()
    for late in (moment for moment, made_up in takewhile(lambda each: each[0] < now + _YEAR, moments) if made_up):
        note(
            f"Its time does not exist on the night that the clocks go forward. The daemon runs it on {in_words(late)}."
        )
    unchecked = "" if task.check or task.reminder else " It has no check, so its runs will show as unchecked."
    note(f"Wrote {file}.{unchecked} Try it with `appliance tasks run {name}`.")


def install(user: User = None, folder: Folder = None, as_json: JsonFlag = False) -> None:
    """Make the timers match the task files, and remove those that have none."""
    from appliance.tasks import systemd, timers
    from appliance.tasks.task_file import load_task, task_files

    target = systemd.find_target(user)
    # As when sudo has dropped APPLIANCE_HOME: with no task files, every timer would count as stale.
    if not (target.home.config_file.exists() or target.home.tasks.exists()):
        raise UsageError(f"there is no {target.home.config_file}; set APPLIANCE_HOME, or run `appliance init`")
    place, names = folder or systemd.unit_folder(target), task_files(target.home)
    wanted, problems = dict[str, str](), []
    for name in list(names):
        try:
            wanted |= (units := timers.units_of(target, name, load_task(target.home, name)[0]))
            if not units:
                del names[name]
        except UsageError as error:
            problems.append(f"task {name} is left as it was: {error}")
    changed = systemd.write_units(place, wanted) if folder or not wanted else timers.install(target, wanted)
    drop_units(target, stale := systemd.stale_units(place, names), tell=not folder)
    if wanted and not (folder or user):
        outlast_logout()
    if as_json:
        emit(
            {"units": list(wanted), "changed": changed, "removed": [file.name for file in stale], "problems": problems}
        )
    note(f"Timers in {place}: {len(wanted) // 2}.")
    if problems:
        raise UsageError("; ".join(problems))
