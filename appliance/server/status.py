"""What the box says of itself, to `appliance status`, to `doctor` and to the page."""

from pydantic import Field

from appliance.core.chat import ModelStatus
from appliance.core.config.network import Listening
from appliance.core.keys import Scope
from appliance.core.value import Value


class OwnKey(Value):
    name: str
    scopes: tuple[Scope, ...]
    person: str | None = Field(None, exclude_if=lambda person: person is None)


class ConfigStatus(Value):
    problem: str | None
    needs_restart: list[str]


class Room(Value):
    """In bytes."""

    free: int
    total: int


class BoxStatus(Value):
    version: str
    started: float
    key: OwnKey
    config: ConfigStatus
    default_model: str | None
    models: list[ModelStatus]
    runs: dict[str, int]
    undelivered: list[str | None]
    listening: list[Listening]
    disk: Room
    memory: Room
    workspaces: tuple[str, ...]
    agents: tuple[str, ...]
    workflows: tuple[str, ...]


class HealthCheck(Value):
    name: str
    ok: bool
    detail: str
    remedy: str | None = None
    effect: str | None = None
    """If it keeps everyone from working, a sentence that says so. It names nothing that is private."""
