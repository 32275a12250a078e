"""`[actions.NAME]`: host commands that a run may ask to have run. The descriptions are the config reference."""

from typing import Annotated

from pydantic import Field, StringConstraints

from appliance.core.text_limits import Line
from appliance.core.value import Value

ActionName = Annotated[str, StringConstraints(pattern=r"^\w[\w-]*$", max_length=64)]


class ActionConfig(Value):
    command: tuple[Line, ...] = Field(
        min_length=1,
        max_length=100,
        description="A program and its arguments. It runs in the config folder, unsandboxed.",
    )
    arguments: tuple[Line, ...] = Field((), max_length=100, description="The model chooses one, which is appended.")
    about: str = Field("", max_length=500, description="What the model is told about it.")
    seconds: float = Field(120, gt=0, le=3600, description="How long it may take.")
