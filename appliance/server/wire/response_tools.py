"""The tools of a Responses request, as the one flat list of functions that a model takes."""

import json
import secrets
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from appliance.core.chat import ToolCall, ToolSpec
from appliance.core.formats.openai import wire_call
from appliance.core.value import JsonObject
from appliance.server.wire.parts import MOST_TOOLS, Function, Part, Unknown, by_type

TEXT_ARGUMENT = "input"
"""A custom tool takes free text, which the model gives as this one argument."""


class FunctionTool(Function):
    type: Literal["function"]


class _Grammar(Part):
    type: str = "text"
    syntax: str = ""
    definition: str = ""


class CustomTool(Part):
    type: Literal["custom"]
    name: str = Field(min_length=1, max_length=128)
    description: str = ""
    format: _Grammar = _Grammar()

    def ours(self) -> ToolSpec:
        argument = {"type": "string"}
        if self.format.definition:
            argument["description"] = f"{self.format.syntax}:\n{self.format.definition}"
        parameters = {"type": "object", "properties": {TEXT_ARGUMENT: argument}, "required": [TEXT_ARGUMENT]}
        return ToolSpec(name=self.name, description=self.description, parameters=parameters)


_CALLABLE: dict[str, type[Part]] = {"function": FunctionTool, "custom": CustomTool}


class Namespace(Part):
    type: Literal["namespace"]
    name: str = Field(min_length=1, max_length=128)
    description: str = ""
    tools: list[Annotated[FunctionTool | CustomTool | Unknown, by_type(_CALLABLE, "function")]] = Field(
        [], max_length=MOST_TOOLS
    )


Tool = Annotated[
    FunctionTool | CustomTool | Namespace | Unknown, by_type(_CALLABLE | {"namespace": Namespace}, "function")
]


@dataclass(frozen=True)
class _Member:
    namespace: str | None
    tool: FunctionTool | CustomTool


class FlatTools:
    """A tool keeps its own name, unless another has it too. Then its namespace goes in front."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        members = []
        for tool in tools:
            if isinstance(tool, Namespace):
                members += [_Member(tool.name, inner) for inner in tool.tools if not isinstance(inner, Unknown)]
            elif not isinstance(tool, Unknown):
                members.append(_Member(None, tool))
        uses = Counter(member.tool.name for member in members)
        self._members: dict[str, _Member] = {}
        self._flat_names: dict[tuple[str | None, str], str] = {}
        for member in members:
            name = member.tool.name
            flat = f"{member.namespace}__{name}" if member.namespace and uses[name] > 1 else name
            self._members[flat] = member
            self._flat_names[member.namespace, name] = flat

    def specs(self) -> tuple[ToolSpec, ...]:
        return tuple(member.tool.ours().model_copy(update={"name": flat}) for flat, member in self._members.items())

    def flat_name(self, namespace: str | None, name: str) -> str:
        return self._flat_names.get((namespace, name), name)

    def output_item(self, call: ToolCall) -> JsonObject:
        """The call under the names that the client gave its tool."""
        item: JsonObject = {"status": "completed", "call_id": call.id, "name": call.name}
        member = self._members.get(call.name)
        if member and member.namespace:
            item |= {"name": member.tool.name, "namespace": member.namespace}
        if member and isinstance(member.tool, CustomTool):
            text = call.arguments.get(TEXT_ARGUMENT, "")
            text = text if isinstance(text, str) else json.dumps(text)
            return item | {"id": f"ctc_{secrets.token_hex(12)}", "type": "custom_tool_call", "input": text}
        arguments = wire_call(call)["function"]["arguments"]
        return item | {"id": f"fc_{secrets.token_hex(12)}", "type": "function_call", "arguments": arguments}
