"""The references of tools, routes and limits. scripts/reference.py writes them."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

from appliance.agent.subagents.definitions import Agent
from appliance.agent.subagents.delegation import delegate_tool
from appliance.changes import patch
from appliance.core import knowledge, laptop, run
from appliance.core.config.actions import ActionConfig
from appliance.core.config.home import Home
from appliance.core.config.knowledge import FieldConfig
from appliance.core.config.schema import Config
from appliance.core.config.services import ServiceConfig
from appliance.core.formats import parsing
from appliance.core.io import host_inputs
from appliance.core.keys import SCOPES
from appliance.core.tool import Tool
from appliance.documents import composer, reading
from appliance.documents.formats import pictures, recordings, zipped
from appliance.knowledge import collection, skills
from appliance.knowledge.memory import fact_file, folder
from appliance.runs import mirrors, service, workflows
from appliance.sandbox import jobs
from appliance.sandbox.mounts import masks, plan
from appliance.sandbox.staging import layer, moving
from appliance.server import access, bodies, transcriptions, uploads
from appliance.server.wire import images, parts
from appliance.tables import grid, query
from appliance.tasks import patterns, proposals
from appliance.tasks.tools import task_tools
from appliance.tools import agenda, file_access, tables
from appliance.tools.each.ask_each import ask_each_tool
from appliance.tools.http_request import http_tools
from appliance.tools.inspect_box import inspect_box_tool
from appliance.tools.knowledge import skill_tool
from appliance.tools.library import library_tools
from appliance.tools.memory import memory_tools
from appliance.tools.run_action import action_tools
from appliance.tools.toolbox import BUILT_IN

NOTICE = "<!-- Written by scripts/reference.py. Change the code, and run it again. -->"
_UNUSED: Any = None
"""In place of what a tool works on, since these tools are only described."""

_REMARKS = {
    "shell": "It starts at the top of the workspace. A command may be 120,000 bytes long.",
    "write_file": "It makes folders as needed. Like `edit_file`, it is refused if the file has changed since the model "
    "read it, and it keeps the file's encoding, line ends and byte-order mark.",
    "move": "The data is not copied. See [moves](sandbox.md#moves).",
    "list_files": "Like `grep`, it does not enter `.git`, `.venv`, `node_modules` or `__pycache__`.",
    "grep": "The pattern has Perl's syntax. Documents and scans are searched too.",
    "query_table": "[Tables](tables.md) says how numbers, dates and totals are read.",
    "search_docs": "It is offered if a folder is [indexed](../guides/documents.md).",
    "query_docs": "It is offered if a collection has [fields](../guides/documents.md).",
    "remember": "The fact is staged with the run's other changes. See [memory](memory.md).",
    "load_skill": "It is offered if there is a [skill](memory.md).",
    "http_request": "It is offered if there is a [service](services.md).",
    "propose_task": "The [task](../guides/unattended.md) is staged, and waits for a yes in every mode. "
    "The name of one of the person's own tasks changes that task, and `prompt` may then be left out.",
    "list_tasks": "The person's own. It is offered only to one who has some.",
    "remove_task": "Likewise. The removal is staged, and waits for a yes in every mode.",
    "delegate": "It is offered if there is an [agent file](agents.md#sub-agents).",
}


def row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def described_tools() -> list[Tool]:
    services = {"NAME": ServiceConfig(url="http://127.0.0.1", about="ABOUT")}
    fields = {"COLLECTION": {"FIELD": FieldConfig(type="number", about="ABOUT")}}
    documents: Any = SimpleNamespace(names=list(fields), tables=lambda _: fields)
    return [
        *BUILT_IN,
        ask_each_tool(_UNUSED, _UNUSED, _UNUSED, _UNUSED),
        *library_tools(documents, None),
        *memory_tools(_UNUSED, _UNUSED, ""),
        agenda.agenda_tool(_UNUSED, _UNUSED),
        inspect_box_tool({}, Path()),
        *action_tools({"NAME": ActionConfig(command=("PROGRAM",), about="ABOUT")}, Path()).values(),
        skill_tool(dict),
        *http_tools(services, Path()).values(),
        *task_tools(
            Home(Path(), Path()), Config(), "", run.Settings(workspace=Path(), model="", tools=("list_tasks",))
        ).values(),
        delegate_tool(_UNUSED, {"NAME": Agent(description="DESCRIPTION")}),
    ]


def tools() -> str:
    lines = [
        *("# Tools", "", NOTICE, ""),
        "These are the tools that a model can call. Each quotation is what the model is told. A profile or an",
        "[agent file](agents.md) may offer fewer. You can add [your own](permissions.md#your-own-tools), and those of",
        "[MCP servers](mcp.md). An argument in brackets may be left out.",
        "",
    ]
    for tool in described_tools():
        spec = tool.spec
        arguments, required = spec.parameters["properties"], spec.parameters.get("required", ())
        names = ", ".join(name if name in required else f"[{name}]" for name in arguments)
        lines += [f"## `{spec.name}({names})`", "", *(f"> {line}" for line in spec.description.splitlines()), ""]
        if remark := _REMARKS.get(spec.name):
            lines += [remark, ""]
        if notes := [f"- `{name}`: {each['description']}" for name, each in arguments.items() if "description" in each]:
            lines += [*notes, ""]
    return "\n".join(lines)


def routes() -> str:
    lines = [
        *("# Routes", "", NOTICE, ""),
        "A key needs one of the [scopes](api.md#keys) that are listed. On the routes for chat, a model needs `chat`,",
        "and an agent needs `run`. A [person](../guides/household.md) gets only what is theirs or is given to them.",
        "[HTTP and Python](api.md) describes the requests, and `GET /openapi.json` gives their schemas.",
        "",
        row("Route", "Purpose", "Scope", "Who"),
        row("---", "---", "---", "---"),
    ]
    for route, rule in access.RULES.items():
        scopes = "Any" if rule.scopes == SCOPES else " or ".join(f"`{each}`" for each in rule.scopes) or "No key"
        purpose = rule.purpose[0].upper() + rule.purpose[1:]
        lines.append(row(f"`{route}`", purpose, scopes, "Everyone" if rule.people else "The owner"))
    return "\n".join([*lines, ""])


def limits() -> str:
    def mb(size: int) -> str:
        return f"{size // 2**20:,} MB"

    sections: dict[str, dict[str, int | str]] = {
        "Requests": {
            "A request's body": mb(bodies.MOST_BODY_BYTES),
            "Names and values in a request's JSON": bodies.MOST_VALUES,
            "A chat request's body, with its images": mb(images.MOST_BODY_BYTES_WITH_IMAGES),
            "Images in a chat request": images.MOST_IMAGES,
            "One of those images": mb(images.MOST_IMAGE_BYTES),
            "Messages in a chat request": parts.MOST_MESSAGES,
            "Tools in a chat request": parts.MOST_TOOLS,
            "Characters in a search": knowledge.MOST_QUERY_CHARACTERS,
            "Files sent with one run": run.MOST_FILES,
            "Uploads of one key that no run has claimed": uploads.MOST_UNCLAIMED,
        },
        "Runs": {
            "Runs that work at once": service.MOST_RUNNING,
            "Files in a workspace": masks.MAX_ENTRIES,
            "Masked paths in a sandbox": plan.MAX_MASKS,
            "Bytes in a staged path": layer.MAX_PATH,
            "Files in one move": moving.MOST_FILES,
            "A file that `edit_file` can change": mb(file_access.MAX_BYTES),
            "The files in one diff, or one file that is fetched from a run": mb(patch.MAX_BYTES),
            "Items of one step in a workflow": workflows.MOST_ITEMS,
            "Background jobs of one run": jobs.MOST_JOBS,
            "Files and folders in a laptop's folder": laptop.MOST_MIRRORED,
            "Laptop folders of one key": mirrors.MOST_MIRRORS,
        },
        "Tasks": {
            "Tasks, beyond which none can be proposed": proposals.MOST_TASKS,
            "Files and folders that one trigger looks through": patterns.MOST_ENTRIES,
            "The output of a task's input": f"{host_inputs.MOST_INPUT_MB} MB",
        },
        "Documents and tables": {
            "Files in a collection": collection.MOST_FILES,
            "Pages of a document": reading.MOST_PAGES,
            "Characters of a document": composer.MOST_CHARACTERS,
            "A zipped document, once it is unpacked": f"{zipped.MOST_UNPACKED_MB:,} MB",
            "Pixels of a photo": pictures.MOST_PIXELS,
            "Minutes of a recording": recordings.MOST_MINUTES,
            "A dictated message": f"{transcriptions.MOST_MB} MB",
            "A file for `query_table`": f"{tables.MAX_MB} MB",
            "The calendars of a workspace, or of the collections": mb(agenda.MOST_BYTES),
            "Days of one `agenda`": agenda.MOST_DAYS,
            "Events of one `agenda`": agenda.MOST_EVENTS,
            "Columns of a table": grid.MAX_COLUMNS,
            "Rows of a query's result": query.MAX_RESULT_ROWS,
        },
        "The config folder": {
            "A file that you write there, such as config.toml": mb(parsing.MAX_BYTES),
            "Facts in one memory": folder.MOST_FACTS,
            "Characters of a fact": fact_file.MOST_CHARACTERS,
            "Skills": skills.MOST_SKILLS,
        },
    }
    lines = [
        *("# Limits", "", NOTICE, ""),
        "These limits are fixed. Those that you can change are in the configuration, under",
        "[`[limits]`](config.md#limits), [`[sandbox]`](config.md#sandbox), [`[index]`](config.md#index) and",
        "[`[server]`](config.md#server).",
        "",
    ]
    for title, limited in sections.items():
        rows = (row(what, most if isinstance(most, str) else f"{most:,}") for what, most in limited.items())
        lines += [f"## {title}", "", row("What", "At most"), row("---", "---"), *rows, ""]
    return "\n".join(lines)
