"""Every tool that a run could be given."""

from collections.abc import Mapping
from pathlib import Path

from appliance.core.errors import UsageError
from appliance.core.knowledge import DOCUMENT_TOOLS
from appliance.core.rights import OWNERS, Rights
from appliance.core.tasks import TASK_TOOLS
from appliance.core.tool import Tool
from appliance.tools.declared import declared_tool
from appliance.tools.each.move_each import move_each
from appliance.tools.files import edit_file, read_file, write_file
from appliance.tools.list_files import list_files
from appliance.tools.move import move
from appliance.tools.notes import note, todo
from appliance.tools.search_files import grep
from appliance.tools.shell import shell
from appliance.tools.tables import query_table

BUILT_IN = (shell, read_file, write_file, edit_file, move, move_each, list_files, grep, query_table, note, todo)
_LATER = ("forget", "agenda", "inspect_box", "run_action", "ask_each", "http_request", *TASK_TOOLS)
_MADE_FOR_EACH_RUN = (*DOCUMENT_TOOLS, "remember", "recall", "load_skill", "delegate", *_LATER)
_REPLACEABLE = ("move", "move_each", "todo", "read_doc", "query_docs", *_LATER)
"""Owners could give these names to their own tools before they were built in, so theirs take the place of ours."""


def tool_names(tools: Mapping[str, Tool]) -> list[str]:
    return [*tools, *_MADE_FOR_EACH_RUN]


def toolbox(declarations: Path, rights: Rights = OWNERS) -> dict[str, Tool]:
    tools = {tool.spec.name: tool for tool in BUILT_IN}
    for file in sorted(declarations.glob("[!.]*.[Tt][Oo][Mm][Ll]")):
        if not rights.has("tools", file.stem):
            continue
        if file.stem in tool_names(tools) and file.stem not in _REPLACEABLE:
            raise UsageError(f"{file}: there is already a tool named {file.stem}; rename the file")
        tools[file.stem] = declared_tool(file)
    return tools
