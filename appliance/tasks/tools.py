"""The model's tools for tasks. Each change is a staged file, which a person's yes then installs."""

import asyncio
import os
import re
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from pydantic import Field

from appliance.core.config.home import Home
from appliance.core.config.schema import Config
from appliance.core.errors import ApplianceError, UsageError
from appliance.core.formats.gitignore import is_valid
from appliance.core.run import Settings
from appliance.core.tasks import Task
from appliance.core.tool import Result, Tool, ToolContext, ToolError
from appliance.core.value import JsonObject, Value
from appliance.tasks import proposals, state
from appliance.tasks.calendar import Calendar, in_words
from appliance.tasks.spoken_times import as_calendar
from appliance.tasks.task_file import load_task, named_inputs, names_of, parse_task
from appliance.tasks.timers import keeper_of
from appliance.tools.builtin import tool

_MOST_PER_RUN = 20
_MOST_QUOTED = 300
_FORMS = '"07:00" (daily), "Mon 18:30", "2030-05-17 09:00" (once), "in 20 min"'
_MONTHLY = '"*-*-20 09:00" (monthly)'
_ALIASES = {
    **dict.fromkeys(("schedule", "when", "time", "cron", "at"), "on_calendar"),
    **dict.fromkeys(("task", "message", "text"), "prompt"),
    "title": "name",
}


class _Propose(Value):
    """Schedule work or a reminder, for later or to repeat."""

    name: str = Field(max_length=200)
    prompt: str = Field("", max_length=20_000, description="What to do then")
    on_calendar: str = Field("", max_length=200, description=_FORMS)
    on_change: str = Field("", max_length=200, description="Or a glob of files to wait for")
    reminder: bool = Field(False, description="Only send the prompt's text")
    inputs: tuple[str, ...] = ()


class _List(Value):
    """List scheduled tasks."""


class _Remove(Value):
    """Remove a scheduled task."""

    name: str = Field(max_length=200)


def task_tools(home: Home, config: Config, run_id: str, settings: Settings) -> dict[str, Tool]:
    """Listing and removing are for a person who has tasks, or for a run that names its tools."""
    has_tasks = bool(names_of(home, settings.person))
    tools = [_propose_tool(home, config, run_id, settings, has_tasks)]
    if has_tasks or {"list_tasks", "remove_task"} & {*(settings.tools or ())}:
        tools += _managing_tools(home, settings.person)
    return {each.spec.name: each for each in tools}


def _managing_tools(home: Home, person: str | None) -> list[Tool]:
    @tool(_List, reads_only=True)
    async def list_tasks(_: _List, context: ToolContext) -> Result:
        lines = await asyncio.to_thread(lambda: [_described(home, name) for name in names_of(home, person)])
        remark = "To change one, call propose_task with its name and only what changes."
        return Result("\n".join([*lines, remark])) if lines else Result("There are no tasks.", empty=True)

    @tool(_Remove, only_writes=True, aliases=("delete_task", "cancel_task"), argument_aliases={"task": "name"})
    async def remove_task(call: _Remove, context: ToolContext) -> Result:
        file = await asyncio.to_thread(proposals.file_for, home, call.name, person)
        if not file.exists() and str(file.resolve()) not in await context.stage.revisions():
            raise ToolError(
                f"There is no task {call.name!r}. There are: {', '.join(names_of(home, person)) or 'none'}."
            )
        await context.stage.revise(file, lambda _: None)
        return Result(f"Proposed to remove the task {file.stem}. It goes only after the person's yes.")

    return [list_tasks, remove_task]


def _described(home: Home, name: str) -> str:
    try:
        task = load_task(home, name)[0]
        causes = [Calendar(task.on_calendar).in_words()] if task.on_calendar else []
        causes += [f"When {', '.join(task.on_change)} arrives"] * bool(task.on_change)
        causes += ["A reminder"] * task.reminder + ["Paused"] * state.Pause.read(home, name).paused
    except ApplianceError:
        return f"{name}: its file has a mistake."
    prompt = task.prompt[:_MOST_QUOTED] + "…" * (len(task.prompt) > _MOST_QUOTED)
    return f"{name}: {'. '.join(causes)}. Prompt: {prompt!r}"


def _propose_tool(home: Home, config: Config, run_id: str, settings: Settings, has_tasks: bool) -> Tool:
    usable = named_inputs(config, settings.person)

    def fields_of(call: _Propose, earlier: Task | None) -> JsonObject:
        """What the call leaves out of an earlier task stays as it was."""
        if unknown := [name for name in call.inputs if name not in usable]:
            raise ToolError(
                f"There is no input {unknown[0][:80]!r}. The owner has defined: {', '.join(usable) or 'none'}."
            )
        fields: JsonObject = ({"prompt": call.prompt} if call.prompt else {}) | _when(call, settings)
        if earlier is None and not call.prompt:
            names = ", ".join(names_of(home, settings.person)) or "none"
            raise ToolError(f"A new task needs a `prompt`. To change one, give its name. There are: {names}.")
        if earlier is None and not fields.keys() & {"on_calendar", "on_change"}:
            raise ToolError(f"Say when, in `on_calendar`: {_FORMS}.")
        fields |= {"use_inputs": list(dict.fromkeys(call.inputs))} if call.inputs else {}
        reminder = earlier.reminder if earlier and "reminder" not in call.model_fields_set else call.reminder
        rights = proposals.rights_of_run(settings, config)
        if reminder and not call.inputs:  # Only a model can make anything of an input.
            needed = ("person", "workspace") if "on_change" in fields else ("person",)
            fields |= {"reminder": True} | {name: rights[name] for name in needed if name in rights}
        elif earlier is None or earlier.reminder:
            fields |= rights | {"push_answer": True} | ({"reminder": False} if earlier else {})
        elif earlier.mode == "auto" and settings.mode != "auto" and call.prompt not in ("", earlier.prompt):
            fields["mode"] = "review"  # The person let other work apply by itself, and must choose again.
        return fields if earlier else fields | {"timer": "daemon", "proposed_by": run_id}

    @tool(_Propose, only_writes=True, argument_aliases=_ALIASES)
    async def propose_task(call: _Propose, context: ToolContext) -> Result:
        def revised(content: bytes | None) -> bytes:
            earlier = None if content is None else parse_task(home, content, f"the task {name}")
            fields = fields_of(call, earlier)
            if earlier and "on_calendar" in fields and keeper_of(name, earlier) is None:
                fields["timer"] = "either"  # It has no timer, and the daemon may have no right to install one.
            return proposals.with_terms(home, content, fields)

        try:
            file = await asyncio.to_thread(proposals.file_for, home, call.name, settings.person)
            name, others = file.stem, (await context.stage.revisions()).keys() - {str(file.resolve())}
            if sum(Path(path).parent == home.tasks.resolve() for path in others) >= _MOST_PER_RUN:
                raise ToolError(f"A run may propose {_MOST_PER_RUN} tasks at most.")
            await context.stage.revise(file, revised)
            content = (await context.stage.revisions()).get(str(file.resolve())) or file.read_bytes()
        except ApplianceError as error:
            raise ToolError(str(error)) from None
        opening = f"Proposed to change the task {name}." if file.exists() else f"Proposed the task {name}."
        closing = "It takes effect only after the person's yes. Do not do its work now: say what you proposed."
        if has_tasks and not file.exists():
            closing += f" It is beside {', '.join(names_of(home, settings.person)[:20])}."
        return Result("\n".join([opening, *proposals.terms(parse_task(home, content, name)), closing]))

    parameters = propose_task.spec.parameters
    if has_tasks:
        parameters["properties"]["name"]["description"] = "New, or one from list_tasks to change it"
    else:
        parameters["required"].append("prompt")
    if usable:
        listed = "; ".join(f"{name}: {each.about}" if each.about else name for name, each in usable.items())
        parameters["properties"]["inputs"] |= {
            "items": {"enum": list(usable)},
            "description": f"Data that it needs. {listed}",
        }
        # Left optional, a small model passes it over, and its digest then has nothing to read.
        parameters["required"] += ["inputs"] * (not has_tasks)
    else:
        del parameters["properties"]["inputs"]
    return replace(propose_task, aliases=("schedule_task", "create_task", "set_reminder"))


def _when(call: _Propose, settings: Settings) -> JsonObject:
    fields: JsonObject = {}
    if schedule := call.on_calendar.strip():
        now = datetime.now().replace(microsecond=0)
        try:
            calendar = Calendar(as_calendar(schedule, now))
        except UsageError:
            raise ToolError(f"{schedule!r} is not a schedule. Write it as in {_FORMS} or {_MONTHLY}.") from None
        if not calendar.times(after=now.timestamp()):
            raise ToolError(f"That time has passed, or no such day exists. It is now {in_words(now.timestamp())}.")
        fields["on_calendar"] = calendar.normal
    if pattern := call.on_change.strip():
        if not is_valid(pattern) or not (re.search(r"[*/.]", pattern) or os.path.lexists(settings.workspace / pattern)):
            raise ToolError("`on_change` is a pattern of paths, as in inbox/*.pdf. A time goes in `on_calendar`.")
        if not proposals.has_lasting_folder(settings):
            raise ToolError(
                "This run has no lasting folder on the box in which files could arrive. Leave `on_change` out."
            )
        fields["on_change"] = pattern
    return fields
