"""config.toml. The descriptions here are the config reference."""

import re
from collections.abc import Collection
from typing import Self

from pydantic import Field, field_validator, model_validator

from appliance.core.config.actions import ActionConfig, ActionName
from appliance.core.config.knowledge import CollectionConfig, EmbeddingConfig, IndexConfig, SpeechConfig
from appliance.core.config.mcp_servers import McpServer, ServerName
from appliance.core.config.models import EngineConfig, ModelConfig
from appliance.core.config.network import split_listen
from appliance.core.config.notify import NotifyConfig
from appliance.core.config.paths import GivenPath
from appliance.core.config.people import PersonConfig, PersonName
from appliance.core.config.permission_rule import Rule
from appliance.core.config.routes import RouteConfig
from appliance.core.config.sandbox import SandboxConfig
from appliance.core.config.secrets import SECRETS
from appliance.core.config.services import ServiceConfig, ServiceName
from appliance.core.judging import JudgeConfig
from appliance.core.run import Limits
from appliance.core.tasks import InputName, NamedInput
from appliance.core.value import Value


class ServerConfig(Value):
    listen: tuple[str, ...] = Field(
        ("127.0.0.1:8700",), min_length=1, description="Private addresses, or interfaces such as `wg0:8700`."
    )
    names: tuple[str, ...] = Field((), description="The box's names under a domain of your own, for `Host`.")
    tls_cert: GivenPath | None = Field(None, description="A PEM certificate chain. With it, `listen` speaks HTTPS.")
    tls_key: GivenPath | None = Field(None, description="Its key, unless that is in the same file.")
    upload_mb: int = Field(
        2048, ge=1, description="The files sent with one run, or one mirror. A key may keep 4 times that."
    )
    mirror_days: float = Field(
        30, ge=0, description="The mirror of a laptop's folder is deleted when unused this long."
    )

    @field_validator("listen")
    @classmethod
    def _private(cls, entries: tuple[str, ...]) -> tuple[str, ...]:
        for entry in entries:
            split_listen(entry)
        return entries

    @field_validator("names")
    @classmethod
    def _bare(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if wrong := [name for name in names if re.search(r"[/*\s]|^[^:]*:\d+$", name)]:
            raise ValueError(f"{wrong[0]!r} should be one name alone, as in box.example.org")
        return names


class PermissionsConfig(Value):
    deny: tuple[str, ...] = Field((), description="Calls that never run.")
    ask: tuple[str, ...] = Field((), description="Calls that wait for a person.")
    allow: tuple[str, ...] = Field((), description="Calls that `manual` mode does not ask about.")
    secrets: tuple[str, ...] = Field(
        SECRETS, description="Paths that no run or index reads. Yours add to these, and `!pattern` takes one out."
    )

    @field_validator("secrets")
    @classmethod
    def _after_the_usual(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        return patterns if patterns[: len(SECRETS)] == SECRETS else (*SECRETS, *patterns)

    @field_validator("deny", "ask", "allow")
    @classmethod
    def _are_rules(cls, rules: tuple[str, ...]) -> tuple[str, ...]:
        for rule in rules:
            Rule.parse(rule)
        return rules


class Hook(Value):
    command: str = Field(min_length=1, description="Run on the host by `sh`, in the config folder.")
    matcher: str = Field("", description="A regular expression for the whole tool name. Empty or `*` is every tool.")
    seconds: float = Field(30, gt=0, description="How long it may take.")

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if "CLAUDE_PROJECT_DIR" in self.command:
            raise ValueError("hooks are never loaded from a workspace; copy the script to the config folder")
        try:
            self.matches("")
        except re.error as error:
            raise ValueError(f"the matcher is not a regular expression: {error}") from None
        return self

    def matches(self, tool: str) -> bool:
        return self.matcher in ("", "*") or re.fullmatch(self.matcher, tool, re.IGNORECASE) is not None


class HooksConfig(Value):
    pre_tool: tuple[Hook, ...] = Field((), description="Before a call. Any failure blocks it.")
    post_tool: tuple[Hook, ...] = Field((), description="After a call.")
    stop: tuple[Hook, ...] = Field((), description="When a run wants to stop.")


class TasksConfig(Value):
    on_failure: str | None = Field(None, description="For tasks that have no `on_failure` of their own.")
    on_result: str | None = Field(None, description="For tasks that have no `on_result` of their own.")
    inputs: dict[InputName, NamedInput] = Field(default_factory=dict, max_length=100)


class Config(Value):
    default_model: str | None = Field(None, description="The model used when none is named. By default the first.")
    server: ServerConfig = ServerConfig()
    models: dict[str, ModelConfig] = Field(default_factory=dict)
    routes: dict[str, RouteConfig] = Field(default_factory=dict)
    judge: JudgeConfig = JudgeConfig()
    mcp_servers: dict[ServerName, McpServer] = Field(default_factory=dict, alias="mcpServers")
    services: dict[ServiceName, ServiceConfig] = Field(default_factory=dict)
    actions: dict[ActionName, ActionConfig] = Field(default_factory=dict)
    people: dict[PersonName, PersonConfig] = Field(default_factory=dict)
    tasks: TasksConfig = TasksConfig()
    notify: NotifyConfig = NotifyConfig()
    keep_days: float = Field(
        90, ge=0, description="An ended run is deleted after this long, unless it holds saved files; 0 is never."
    )
    engine: EngineConfig = EngineConfig()
    sandbox: SandboxConfig = SandboxConfig()
    permissions: PermissionsConfig = PermissionsConfig()
    hooks: HooksConfig = HooksConfig()
    limits: Limits = Limits()
    embedding: EmbeddingConfig = EmbeddingConfig()
    index: IndexConfig = IndexConfig()
    speech: SpeechConfig = SpeechConfig()
    collections: dict[str, CollectionConfig] = Field(default_factory=dict)
    memory_tokens: int = Field(600, ge=0, description="Of the memory's index, how much a prompt may hold.")
    workspaces: dict[str, GivenPath] = Field(default_factory=dict, description="Folders that any `run` key may name.")

    @property
    def usual_model(self) -> str | None:
        """`default_model`, or else the first. None only if there is no model."""
        return self.default_model or next(iter(self.models), None)

    def model_or_default(self, name: str | None) -> str:
        """A conversation whose model has been renamed or removed goes on with the default one."""
        if name is not None and (name in self.models or name in self.routes or not self.models):
            return name
        return self.default_model or next(iter(self.models))

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        if "default_model" in self.workspaces:
            raise ValueError("`default_model` is under [workspaces]; move it to the top of the file")
        pools = {name for name, route in self.routes.items() if route.pool}
        named: list[tuple[str, str | None, Collection[str]]] = [
            ("default_model", self.default_model, self.routes),
            ("judge.model", self.judge.model, pools),
            ("judge.larger", self.judge.larger, pools),
            *((f"models.{name}.fallback", model.fallback, ()) for name, model in self.models.items()),
            *((f"collections.{name}.model", each.model, self.routes) for name, each in self.collections.items()),
        ]
        for name, route in self.routes.items():
            if name in self.models:
                raise ValueError(f"there is both a [models.{name}] and a [routes.{name}]")
            targets = [*route.targets, route.judge.model if route.judge else None]
            named += [(f"a target of routes.{name}", target, () if route.pool else pools) for target in targets]
        for key, target, routes in named:
            if target is not None and target not in self.models and target not in routes:
                raise ValueError(f"{key} is {target!r}, but there is no [models.{target}]")
        return self
