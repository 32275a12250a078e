"""Harness profiles: what is particular to a kind of model, as data."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path

from pydantic import Field

from appliance.core.chat import Sampling
from appliance.core.errors import UsageError
from appliance.core.formats.parsing import parse_toml
from appliance.core.io.package_data import MODELS
from appliance.core.tool import Tool
from appliance.core.value import JsonObject, Value


class ExampleCall(Value):
    tool: str
    arguments: JsonObject
    result: str


class Example(Value):
    """A whole exchange, which the model is shown before the first real one."""

    task: str
    files: dict[str, str] = Field(default_factory=dict)
    """By name, with their text. One that the task names is shown, and the others are listed."""
    facts: dict[str, str] = Field(default_factory=dict)
    """What the memory holds, by name."""
    now: datetime | None = None
    calls: tuple[ExampleCall, ...] = ()
    answer: str


class Profile(Value):
    extends: str | None = None
    instructions: str = ""
    examples: tuple[Example, ...] = ()
    ask_examples: tuple[Example, ...] = ()
    """For `ask`, where an example's files are the passages that the search has found."""
    tools: tuple[str, ...] | None = None
    """For a run that names none. None is every tool that has something to work on."""
    leaves_out: tuple[str, ...] = ()
    """Tools that such a run is not given and, as `TOOL.ARGUMENT`, optional arguments that no run is shown."""
    chooses_steps: bool = False
    """A grammar begins each step of an embedded model as a call, and it names `reply` to answer in words."""
    sampling: Sampling = Sampling()
    reasoning_tokens: int | None = Field(None, ge=0)
    """For each step. None leaves it to the engine, which goes by the model's measured speed."""
    reply_tokens: int | None = Field(None, ge=16)

    def shown(self, tool: Tool) -> Tool:
        schema = tool.spec.parameters
        hidden = {name for name in schema.get("properties", ()) if f"{tool.spec.name}.{name}" in self.leaves_out}
        if not (hidden := hidden.difference(schema.get("required", ()))):
            return tool
        kept = {name: each for name, each in schema["properties"].items() if name not in hidden}
        return replace(tool, spec=tool.spec.model_copy(update={"parameters": schema | {"properties": kept}}))


def load_profile(name: str, own_folder: Path, extending: tuple[str, ...] = ()) -> Profile:
    files = {file.name.removesuffix(".toml"): file for file in (MODELS / "profiles").iterdir()}
    files |= {file.stem: file for file in own_folder.glob("*.toml") if file.stem not in extending}
    if name not in files:
        raise UsageError(f"there is no profile {name!r}; choose from {', '.join(sorted(files))}")
    profile = parse_toml(Profile, files[name].read_bytes(), f"profile {name}")
    if profile.extends is None:
        return profile
    own = {field: getattr(profile, field) for field in profile.model_fields_set}
    return load_profile(profile.extends, own_folder, (*extending, name)).model_copy(update=own)
