"""Looking at the box itself, which the sandbox hides. The model chooses a report, and gives no text to a shell."""

import asyncio
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

from appliance.core.chat import ToolSpec
from appliance.core.io.host_inputs import NothingToDo, gather
from appliance.core.tasks import NamedInput
from appliance.core.tool import Asking, Result, Tool, ToolContext
from appliance.core.value import JsonObject
from appliance.tools import box_reports
from appliance.tools.builtin import object_schema, telling

NAME = "inspect_box"
_WITHOUT_ASKING = {
    "disk": box_reports.disk,
    "memory": box_reports.memory,
    "units": box_reports.units,
    "containers": box_reports.containers,
}
_ABOUT = "See the real server, which the shell cannot: what fills its disks, its memory, its services."
_JOURNAL = "journal"
_INPUTS_LOOK_BACK_SECONDS = 86_400
_MOST_INPUT_BYTES = 8 * 2**20


def inspect_box_tool(inputs: Mapping[str, NamedInput], folder: Path) -> Tool:
    """`inputs` run in `folder`. One that has the name of a report takes its place."""

    def asking(arguments: JsonObject) -> Asking | None:
        report = arguments.get("report", "")
        if report in inputs:
            return Asking(f"it runs your input on the box: {inputs[report].command}", f"{NAME}({report})")
        return Asking("the journal may hold private things", f"{NAME}({report})") if report == _JOURNAL else None

    async def run(arguments: JsonObject, _: ToolContext) -> Result:
        report, unit = arguments["report"], arguments.get("unit", "").strip()
        if report in inputs:
            return Result.of_output(await _input(report, inputs[report], folder))
        return Result(await (box_reports.journal(unit) if report == _JOURNAL else _WITHOUT_ASKING[report]()))

    about = "".join(f" {name}: {each.about}." for name, each in inputs.items() if each.about)
    reports = list(dict.fromkeys([*_WITHOUT_ASKING, _JOURNAL, *inputs]))
    schema = object_schema({"report": {"type": "string", "enum": reports}, "unit": {"type": "string"}}, ["report"])
    spec = ToolSpec(name=NAME, description=_ABOUT + about, parameters=schema)
    return Tool(spec, run, reads_only=True, asking=asking)


async def _input(name: str, named: NamedInput, folder: Path) -> str:
    with tempfile.TemporaryDirectory() as scratch, telling():
        try:
            await gather({name: named}, time.time() - _INPUTS_LOOK_BACK_SECONDS, folder, Path(scratch))
        except NothingToDo:
            return ""
        with next(Path(scratch).iterdir()).open("rb") as printed:
            content = await asyncio.to_thread(printed.read, _MOST_INPUT_BYTES + 1)
    cut = f"\n[Only the first {_MOST_INPUT_BYTES >> 20} MB were read.]" if len(content) > _MOST_INPUT_BYTES else ""
    return content.decode(errors="replace").strip() + cut
