"""`propose_task`: staging a task's file, which a person's yes then installs."""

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
from appliance.core.tool import Result, Tool, ToolContext, ToolError
from appliance.core.value import JsonObject, Value
from appliance.tasks import proposals
from appliance.tasks.attempt import named_inputs
from appliance.tasks.calendar import in_words, read_calendar
from appliance.tasks.spoken_times import as_calendar
from appliance.tools.builtin import tool

_MOST_PER_RUN = 20
_FORMS = '"07:00" (daily), "Mon 18:30", "2030-05-17 09:00" (once), "in 20 min"'
_ALIASES = {
    **dict.fromkeys(("schedule", "when", "time", "cron", "at"), "on_calendar"),
    **dict.fromkeys(("task", "message", "text"), "prompt"),
    "title": "name",
}


class _Propose(Value):
    """Schedule work or a reminder, for later or to repeat."""

    name: str = Field(max_length=200)
    prompt: str = Field(min_length=1, max_length=20_000, description="What to do then")
    on_calendar: str = Field("", max_length=200, description=_FORMS)
    on_change: str = Field("", max_length=200, description="Instead of a time: a glob of files to wait for")
    reminder: bool = Field(False, description="Only send the prompt's text")
    inputs: tuple[str, ...] = ()


def propose_task_tool(home: Home, config: Config, run_id: str, settings: Settings) -> Tool:
    usable = named_inputs(config, settings.person)

    def fields_of(call: _Propose) -> JsonObject:
        if unknown := [name for name in call.inputs if name not in usable]:
            raise ToolError(
                f"There is no input {unknown[0][:80]!r}. The owner has defined: {', '.join(usable) or 'none'}."
            )
        fields: JsonObject = {"prompt": call.prompt} | _when(call, settings)
        rights = proposals.rights_of_run(settings, config)
        if call.reminder and not call.inputs:  # Only a model can make anything of an input.
            needed = ("person", "workspace") if "on_change" in fields else ("person",)
            fields |= {"reminder": True} | {name: rights[name] for name in needed if name in rights}
        else:
            fields |= rights | {"push_answer": True}
            fields |= {"use_inputs": list(dict.fromkeys(call.inputs))} if call.inputs else {}
        return fields | {"timer": "daemon", "proposed_by": run_id}

    def prepare(call: _Propose) -> tuple[Path, bytes, list[str]]:
        content, terms = proposals.task_text(fields_of(call))
        return home.tasks / f"{proposals.free_name(home, call.name, run_id)}.toml", content, terms

    @tool(_Propose, only_writes=True, argument_aliases=_ALIASES)
    async def propose_task(call: _Propose, context: ToolContext) -> Result:
        try:
            file, content, terms = await asyncio.to_thread(prepare, call)
            others = (await context.stage.revisions()).keys() - {str(file.resolve())}
            if sum(Path(path).parent == home.tasks.resolve() for path in others) >= _MOST_PER_RUN:
                raise ToolError(f"A run may propose {_MOST_PER_RUN} tasks at most.")
            await context.stage.revise(file, lambda _: content)
        except ApplianceError as error:
            raise ToolError(str(error)) from None
        closing = "It starts only after the person's yes. Do not do its work now: say what you proposed."
        return Result("\n".join([f"Proposed the task {file.stem}.", *terms, closing]))

    properties = propose_task.spec.parameters["properties"]
    for argument in properties.values():  # They would cost tokens in every prompt, and are checked all the same.
        argument.pop("maxLength", None)
        argument.pop("minLength", None)
    if usable:
        listed = "; ".join(f"{name}: {each.about}" if each.about else name for name, each in usable.items())
        properties["inputs"] |= {"items": {"enum": list(usable)}, "description": f"Data that it needs. {listed}"}
        # Left optional, a small model passes it over, and its digest then has nothing to read.
        propose_task.spec.parameters["required"].append("inputs")
    else:
        del properties["inputs"]
    return replace(propose_task, aliases=("schedule_task", "create_task", "set_reminder"))


def _when(call: _Propose, settings: Settings) -> JsonObject:
    fields: JsonObject = {}
    schedule, pattern = call.on_calendar.strip(), call.on_change.strip()
    # Small models put a time here too, or words. Neither would ever match a file.
    if pattern and not (re.search(r"[*/.]", pattern) or os.path.lexists(settings.workspace / pattern)):
        if schedule:
            raise ToolError("`on_change` is a pattern of paths, as in inbox/*.pdf. For a time alone, leave it out.")
        schedule, pattern = pattern, ""
    if schedule:
        now = datetime.now().replace(microsecond=0)
        try:
            calendar = read_calendar(as_calendar(schedule.replace("\0", ""), now), now.timestamp())
        except UsageError:
            raise ToolError(f"{schedule!r} is not a schedule. Write `on_calendar` as in {_FORMS}.") from None
        if not calendar.times:
            raise ToolError(f"That time has passed. It is now {in_words(now.timestamp())}.")
        fields["on_calendar"] = calendar.normal
    if pattern:
        if not proposals.has_lasting_folder(settings):
            raise ToolError(
                "This run has no lasting folder on the box in which files could arrive. Leave `on_change` out."
            )
        if not is_valid(pattern):
            raise ToolError("`on_change` is a pattern of paths, as in inbox/*.pdf.")
        fields["on_change"] = pattern
    if not fields:
        raise ToolError(f"Say when, in `on_calendar`: {_FORMS}.")
    return fields
