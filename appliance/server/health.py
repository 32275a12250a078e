"""How the box is doing: `/healthz`, `/v1/status` and `/metrics`."""

import asyncio
import shutil
import time
from collections.abc import Iterable, Iterator
from importlib.metadata import version

import psutil
from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from pydantic import Field
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from appliance.agent.subagents.definitions import agent_files
from appliance.core.chat import ModelStatus
from appliance.core.config.network import Listening
from appliance.core.keys import Scope as KeyScope
from appliance.core.rights import Grant
from appliance.core.value import JsonObject, Value
from appliance.inference.models import ModelSet
from appliance.runs.service import Runs
from appliance.runs.workflows import workflow_files
from appliance.server.guard import caller, rights_of
from appliance.server.listeners import Listeners
from appliance.server.runs import may_see
from appliance.tasks.push.outbox import Outbox

VERSION = version("agent-appliance")


class OwnKey(Value):
    name: str
    scopes: tuple[KeyScope, ...]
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


class Timed:
    """Counts requests by their route's pattern, so that no path and no id becomes a label."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app = app
        name, labels = "appliance_request_seconds", ("route", "status")
        self._seconds = Histogram(
            name, "Until the response begins.", labels, registry=registry, buckets=(0.01, 0.1, 1, 10, 60)
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.perf_counter()

        async def noting(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path", "other")
                self._seconds.labels(route, message["status"]).observe(time.perf_counter() - began)
            await send(message)

        await self._app(scope, receive, noting)


class _State(Collector):
    def __init__(self, models: ModelSet, runs: Runs) -> None:
        self._models, self._runs = models, runs

    def collect(self) -> Iterator[Metric]:
        runs = GaugeMetricFamily("appliance_runs", "Runs that are kept.", labels=["status"])
        for status, count in self._runs.log.counts().items():
            runs.add_metric([status], count)
        yield runs
        models = self._models.statuses()
        for field in ("loaded", "requests", "tokens_per_second", "prompt_tokens_per_second", "cache_hit_rate"):
            gauge = GaugeMetricFamily(f"appliance_model_{field}", "As `appliance status` shows it.", labels=["model"])
            for model in models:
                if (value := getattr(model, field)) is not None:
                    gauge.add_metric([model.name], value)
            yield gauge
        tokens = CounterMetricFamily("appliance_tokens", "Since the daemon started.", labels=["model", "kind"])
        for model in models:
            for kind, count in model.usage or ():
                tokens.add_metric([model.name, kind.removesuffix("_tokens")], count)
        yield tokens


def _run_counts(runs: Runs, request: Request) -> dict[str, int]:
    if caller(request).person is None:
        return {"running": runs.working, "waiting": runs.log.counts()["waiting"]}
    own = may_see(request)
    return {"running": len(runs.log.runs("running", wanted=own)), "waiting": len(runs.log.runs("waiting", wanted=own))}


def _without_cause(model: ModelStatus) -> ModelStatus:
    """A server's refusal, or a worker's last words, can quote whoever's request it failed on."""
    notice = model.notice and "it needs attention; `appliance status` on the box says why"
    return model.model_copy(update={"notice": notice})


def health_routes(models: ModelSet, runs: Runs, listeners: Listeners, registry: CollectorRegistry) -> APIRouter:
    router, home, started = APIRouter(), runs.services.home, time.time()
    ProcessCollector(registry=registry)
    registry.register(_State(models, runs))

    @router.head("/healthz", include_in_schema=False)
    @router.get("/healthz")
    async def health() -> JsonObject:
        return {"status": "ok"}

    @router.get("/metrics")
    async def metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    @router.get("/v1/status")
    async def status(request: Request) -> BoxStatus:
        key, disk, memory = caller(request), shutil.disk_usage(home.data), psutil.virtual_memory()
        await models.probe()
        live = runs.services.live
        problem = live.problem
        # The cause can quote the file.
        if problem and "admin" not in key.scopes:
            problem = "its last edit is not in force; `appliance status` on the box says why"
        rights = rights_of(request)
        undelivered = await asyncio.to_thread(Outbox(home).undelivered, rights.person)
        choices: dict[Grant, Iterable[str]] = {
            "workspaces": runs.services.config.workspaces,
            "agents": agent_files(home.agents),
            "workflows": workflow_files(home.workflows),
        }
        offered = {name: rights.names(name, named) if "run" in key.scopes else () for name, named in choices.items()}
        return BoxStatus(
            version=VERSION,
            started=started,
            key=OwnKey(name=key.name, scopes=key.scopes, person=key.person),
            config=ConfigStatus(problem=problem, needs_restart=live.needs_restart),
            default_model=models.default,
            models=[model if "admin" in key.scopes else _without_cause(model) for model in models.statuses()],
            runs=_run_counts(runs, request),
            undelivered=list(dict.fromkeys(message.trouble for message in undelivered)),
            listening=[row for row in listeners.report() if key.person is None],
            disk=Room(free=disk.free, total=disk.total),
            memory=Room(free=memory.available, total=memory.total),
            workspaces=offered["workspaces"],
            agents=offered["agents"],
            workflows=offered["workflows"],
        )

    @router.post("/v1/models/unload")
    async def unload() -> JsonObject:
        """Free the memory of every embedded model, once its running requests end. The next request loads it again."""
        await models.unload()
        return {"status": "ok"}

    return router
