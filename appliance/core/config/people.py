"""`[people.NAME]`. The descriptions are the config reference."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from appliance.core.config.notify import PushUrls
from appliance.core.text_limits import Lines
from appliance.core.value import Value


def check_person_name(name: str) -> str:
    """The name is also that of a folder, and begins the names of keys."""
    if not re.fullmatch(r"\w[\w.-]{0,39}", name):
        raise ValueError(f"{name[:80]!r} cannot name a person; use one word of up to 40 letters, digits and dashes")
    if name.lower() == "owner":
        raise ValueError("the owner is not listed as a person; a key with no person is the owner's")
    return name


PersonName = Annotated[str, AfterValidator(check_person_name)]


class PersonConfig(Value):
    workspaces: Lines = Field((), description="The named folders in which this person's runs may work.")
    collections: Lines = Field((), description="The collections that they may search and read.")
    agents: Lines = Field((), description="The agent files that they may use, also as sub-agents.")
    workflows: Lines = Field((), description="The workflows that they may start.")
    skills: Lines = Field((), description="The skills that their runs may load.")
    tools: Lines = Field((), description="The files in `tools/` that their runs get, beside the built-in tools.")
    services: Lines = Field((), description="The services that their runs may call.")
    mcp: Lines = Field((), description="The MCP servers whose tools their runs get.")
    notify: PushUrls = Field((), description="Apprise URLs for this person's own notifications.")
