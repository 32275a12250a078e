"""The owner's own tools: a TOML file each, run as an argument list with no shell."""

import json
import re
from pathlib import Path

from pydantic import Field

from appliance.core.chat import ToolSpec
from appliance.core.errors import UsageError
from appliance.core.formats.json_schema import check_schema
from appliance.core.formats.parsing import parse_toml
from appliance.core.io.files import read_small
from appliance.core.stage import Command
from appliance.core.tool import Result, Tool, ToolContext, ToolError
from appliance.core.value import JsonObject, Value
from appliance.tools.shell import run_command

# `{name}` is a hole, and `{{name}}` stands for `{name}` itself. Other braces, as in `${HOME}` or `\d{3}`, are text.
_BRACES = re.compile(r"\{(?P<text>\{[^\W\d][\w-]*\})\}|(?<!\$)\{(?P<hole>[^\W\d][\w-]*)\}")


class Declaration(Value):
    description: str = Field(description="What the model is told.")
    command: tuple[str, ...] = Field(min_length=1, description="The program and its arguments, with `{name}` holes.")
    parameters: JsonObject = Field(default_factory=dict, description="A JSON Schema for the arguments.")
    read_only: bool = Field(False, description="Run on a read-only view, side by side with other readers.")
    seconds: float | None = Field(None, gt=0, description="Overrides `sandbox.seconds`.")


def declared_tool(file: Path) -> Tool:
    declaration = parse_toml(Declaration, read_small(file), str(file))
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", file.stem):
        raise UsageError(f"{file}: a tool's name is up to 64 letters, digits, dashes and underscores")
    schema: JsonObject = {"type": "object", "properties": {}, "additionalProperties": False} | declaration.parameters
    check_schema(schema, f"{file}: `parameters`")
    holes = {name for word in declaration.command for name in _holes(word)}
    if unknown := holes - schema["properties"].keys():
        hole = f"{{{min(unknown)}}}"
        raise UsageError(
            f"{file}: `command` uses {hole}, which is not in `parameters.properties`; if it is text, write {{{hole}}}"
        )
    if _holes(declaration.command[0]):
        raise UsageError(f"{file}: the program must be fixed, not an argument")
    defaults = {
        name: s["default"] for name, s in schema["properties"].items() if isinstance(s, dict) and "default" in s
    }

    async def run(arguments: JsonObject, context: ToolContext) -> Result:
        command = Command(fill(declaration.command, defaults | arguments), seconds=declaration.seconds)
        return await run_command(command, context, writes=not declaration.read_only)

    spec = ToolSpec(name=file.stem, description=declaration.description, parameters=schema)
    return Tool(spec, run, reads_only=declaration.read_only)


def fill(template: tuple[str, ...], arguments: JsonObject) -> list[str]:
    """A word whose argument was not given is left out, and a list that is a whole word becomes several."""
    argv: list[str] = []
    for word in template:
        names = _holes(word)
        if any(arguments.get(name) is None for name in names):
            continue
        value = arguments[names[0]] if names and word == f"{{{names[0]}}}" else None
        if isinstance(value, list):
            words = [_spell(item) for item in value]
        else:
            words = [_BRACES.sub(lambda found: found["text"] or _spell(arguments[found["hole"]]), word)]
        could_be_options = names and word.startswith(f"{{{names[0]}}}") and "--" not in argv
        if could_be_options and any(re.match(r"-(?![\d.]+$)", filled) for filled in words):
            raise ToolError(f"`{names[0]}` may not begin with a dash, which the program would take for an option.")
        argv += words
    return argv


def _holes(word: str) -> list[str]:
    return [found["hole"] for found in _BRACES.finditer(word) if found["hole"]]


def _spell(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)
