"""config.toml. The descriptions here are the config reference."""

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from appliance.core.chat import Sampling
from appliance.core.config.mcp_servers import McpServer, ServerName
from appliance.core.config.network import check_url, split_listen
from appliance.core.config.permission_rule import Rule
from appliance.core.config.routes import RouteConfig
from appliance.core.judging import JudgeConfig
from appliance.core.run import Limits, Lines
from appliance.core.value import Value


def _usable_path(path: Path) -> Path:
    if not path.parts:
        raise ValueError("the path is empty")
    if path.parts[0].startswith("~") and path.parts[0] != "~" and os.path.expanduser(path) == str(path):
        raise ValueError(f"{path.parts[0]} is no user's home; for your own, begin with ~/")
    return path


GivenPath = Annotated[Path, AfterValidator(_usable_path)]


class ServerConfig(Value):
    listen: tuple[str, ...] = Field(
        ("127.0.0.1:8700",), min_length=1, description="Private addresses, or interfaces such as `wg0:8700`."
    )
    names: tuple[str, ...] = Field((), description="The box's names under a domain of your own, for `Host`.")
    tls_cert: GivenPath | None = Field(None, description="A PEM certificate chain. With it, `listen` speaks HTTPS.")
    tls_key: GivenPath | None = Field(None, description="Its key, unless that is in the same file.")
    upload_mb: int = Field(2048, ge=1, description="The files sent with one run.")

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


class ModelConfig(Value):
    path: GivenPath | None = Field(None, description="A GGUF file: absolute, or relative to the data folder.")
    url: str | None = Field(None, description="Or an OpenAI-compatible server on the private network.")
    context: int = Field(8192, ge=256, le=2**22, description="The window, in tokens.")
    profile: str | None = Field(None, description="The harness profile. By default the family's; `plain` for a url.")
    sampling: Sampling = Field(Sampling(), description="Overrides the family's sampling defaults.")
    fallback: str | None = Field(None, description="The model to use when this one cannot be reached or loaded.")
    model: str | None = Field(None, description="With `url`: the model's name on that server.")
    api_key_file: GivenPath | None = Field(None, description="With `url`: a file that holds that server's key.")
    stall_seconds: float = Field(300, gt=0, description="With `url`: how long the server may stay silent.")
    threads: int | None = Field(None, ge=1, le=512, description="CPU threads. By default one per physical core.")
    gpu_layers: int | None = Field(None, ge=0, description="Layers on the GPU. By default as many as fit.")
    dialect: str | None = Field(None, description="The tool-call dialect. By default recognised from the template.")
    reasoning_tokens: int = Field(1024, ge=0, description="The most that a reply may spend on reasoning.")
    draft: bool = Field(True, description="Draft tokens from the context, where that is measured to pay.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.path is None) == (self.url is None):
            raise ValueError("give either `path` or `url`")
        if self.url is not None:
            check_url(self.url, "http://127.0.0.1:8080/v1")
        return self


class EngineConfig(Value):
    memory_mb: int | None = Field(None, ge=1, description="For all loaded models. By default 80% of the memory.")
    idle_seconds: float = Field(1800, ge=0, description="Unload a model after this long unused; 0 is never.")
    sequences: int = Field(4, ge=1, le=64, description="Requests that one model computes together.")
    queue: int = Field(32, ge=0, description="Requests that may wait for one model; more get a 429.")
    disk_cache_mb: int = Field(8192, ge=0, description="Computed prompts kept on disk; 0 keeps none.")


class SandboxConfig(Value):
    seconds: float = Field(120, gt=0, description="Time for one command.")
    output_mb: int = Field(16, ge=1, description="Output of one command.")
    memory_mb: int = Field(2048, ge=16, description="Memory of one command and all its processes.")
    processes: int = Field(256, ge=8, description="Processes and threads of one command.")
    staged_mb: int = Field(4096, ge=1, description="Changes that one run may stage.")
    staging: Literal["auto", "overlay", "copy"] = Field("auto", description="`auto` copies only where overlays fail.")
    copy_mb: int = Field(1024, ge=1, description="The largest workspace that may be staged by copy.")
    undo_days: float = Field(30, ge=0, description="How long an applied run can be undone.")
    undo_mb: int = Field(8192, ge=0, description="Undo data of all runs; the oldest goes first.")


_SECRETS = (
    *(".env", ".env.*", "!.env.example", "!.env.sample", "!.env.template"),
    *(".ssh/", "id_rsa", "id_dsa", "id_ecdsa", "id_ecdsa_sk", "id_ed25519", "id_ed25519_sk"),
    *(".gnupg/", ".aws/", ".netrc", ".pgpass", ".git-credentials", ".pypirc"),
)


class PermissionsConfig(Value):
    deny: tuple[str, ...] = Field((), description="Calls that never run.")
    ask: tuple[str, ...] = Field((), description="Calls that wait for a person.")
    allow: tuple[str, ...] = Field((), description="Calls that `manual` mode does not ask about.")
    secrets: tuple[str, ...] = Field(_SECRETS, description="Paths masked in every sandbox.")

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


class EmbeddingConfig(Value):
    model: str | None = Field(None, min_length=1, description="A pulled embedder's name, or a folder.")
    reranker: str | None = Field(None, min_length=1, description="A cross-encoder that reorders the best results.")
    query_prefix: str | None = Field(None, description="Put before a query. By default what the model needs.")
    passage_prefix: str | None = Field(None, description="Put before a passage. By default what the model needs.")
    device: str | None = Field(None, description="Such as `cpu` or `cuda:1`. By default a GPU that has 1 GB free.")
    idle_seconds: float = Field(600, ge=0, description="Stop the search worker after this long unused; 0 is never.")


class CollectionConfig(Value):
    path: GivenPath = Field(description="A folder of documents.")
    include: Lines = Field((), description="If given, only files that match one of these patterns.")
    exclude: Lines = Field((), description="Patterns of files and folders to leave out.")


class IndexConfig(Value):
    file_mb: int = Field(100, ge=1, description="The largest file that is read.")
    file_seconds: float = Field(120, gt=0, description="Time to read one file.")
    memory_mb: int = Field(4096, ge=256, description="Memory to read one file.")
    rescan_seconds: float = Field(300, ge=0.1, description="How often a network mount is scanned for changes.")
    hung_seconds: float = Field(20, gt=0, description="A folder that is silent for this long is reported as hung.")


class TasksConfig(Value):
    on_failure: str | None = Field(None, description="For tasks that have no `on_failure` of their own.")
    on_result: str | None = Field(None, description="For tasks that have no `on_result` of their own.")


class Config(Value):
    default_model: str | None = Field(None, description="The model used when none is named. By default the first.")
    server: ServerConfig = ServerConfig()
    models: dict[str, ModelConfig] = Field(default_factory=dict)
    routes: dict[str, RouteConfig] = Field(default_factory=dict)
    judge: JudgeConfig = JudgeConfig()
    mcp_servers: dict[ServerName, McpServer] = Field(default_factory=dict, alias="mcpServers")
    tasks: TasksConfig = TasksConfig()
    keep_days: float = Field(90, ge=0, description="An ended run is deleted after this long; 0 is never.")
    engine: EngineConfig = EngineConfig()
    sandbox: SandboxConfig = SandboxConfig()
    permissions: PermissionsConfig = PermissionsConfig()
    hooks: HooksConfig = HooksConfig()
    limits: Limits = Limits()
    embedding: EmbeddingConfig = EmbeddingConfig()
    index: IndexConfig = IndexConfig()
    collections: dict[str, CollectionConfig] = Field(default_factory=dict)
    memory_tokens: int = Field(600, ge=0, description="Of the memory's index, how much a prompt may hold.")
    workspaces: dict[str, GivenPath] = Field(default_factory=dict, description="Folders that any `run` key may name.")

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
