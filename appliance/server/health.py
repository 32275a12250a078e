"""How the box is doing: `/healthz`, `/v1/status` and `/metrics`."""

import asyncio
import shutil
import time
from collections.abc import Iterable, Iterator
from importlib.metadata import version

import psutil
from fastapi import Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from appliance.agent.subagents.definitions import agent_files
from appliance.core.chat import ModelStatus
from appliance.core.rights import Grant
from appliance.core.value import JsonObject
from appliance.runs.workflows import workflow_files
from appliance.server.daemon import Daemon
from appliance.server.routing import ApiRequest, new_router
from appliance.server.status import BoxStatus, ConfigStatus, OwnKey, Room
from appliance.tasks.push.outbox import Outbox

router = new_router()

VERSION = version("agent-appliance")


class Metrics(Collector):
    def __init__(self, daemon: Daemon) -> None:
        self._models, self._runs, self.registry = daemon.models, daemon.runs, CollectorRegistry()
        name, labels = "appliance_request_seconds", ("route", "status")
        self._seconds = Histogram(
            name, "Until the response begins.", labels, registry=self.registry, buckets=(0.01, 0.1, 1, 10, 60)
        )
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def timing(self, app: ASGIApp) -> ASGIApp:
        """Counts requests by their route's pattern, so that no path and no id becomes a label."""

        async def timed(scope: Scope, receive: Receive, send: Send) -> None:
            began = time.perf_counter()

            async def noting(message: Message) -> None:
                if message["type"] == "http.response.start":
                    route = getattr(scope.get("route"), "path", "other")
                    self._seconds.labels(route, message["status"]).observe(time.perf_counter() - began)
                await send(message)

            await app(scope, receive, noting)

        return timed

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


def _run_counts(request: ApiRequest) -> dict[str, int]:
    runs, own = request.runs, request.may_see
    if request.key.person is None:
        return {"running": runs.working, "waiting": runs.log.counts()["waiting"]}
    return {"running": len(runs.log.runs("running", wanted=own)), "waiting": len(runs.log.runs("waiting", wanted=own))}


def _without_cause(model: ModelStatus) -> ModelStatus:
    """A server's refusal, or a worker's last words, can quote whoever's request it failed on."""
    notice = model.notice and "it needs attention; `appliance status` on the box says why"
    return model.model_copy(update={"notice": notice})


@router.head("/healthz", include_in_schema=False)
@router.get("/healthz")
async def health() -> JsonObject:
    return {"status": "ok"}


@router.get("/metrics")
async def metrics(request: ApiRequest) -> Response:
    return Response(generate_latest(request.daemon.keeps(Metrics).registry), media_type=CONTENT_TYPE_LATEST)


@router.get("/v1/status")
async def status(request: ApiRequest) -> BoxStatus:
    home, models, live = request.home, request.daemon.models, request.runs.services.live
    key, disk, memory = request.key, shutil.disk_usage(home.data), psutil.virtual_memory()
    await models.probe()
    problem = live.problem
    # The cause can quote the file.
    if problem and "admin" not in key.scopes:
        problem = "its last edit is not in force; `appliance status` on the box says why"
    rights = request.rights
    undelivered = await asyncio.to_thread(Outbox(home).undelivered, rights.person)
    choices: dict[Grant, Iterable[str]] = {
        "workspaces": live.current.workspaces,
        "agents": agent_files(home.agents),
        "workflows": workflow_files(home.workflows),
    }
    offered: JsonObject = {
        name: rights.names(name, named) if "run" in key.scopes else () for name, named in choices.items()
    }
    return BoxStatus(
        version=VERSION,
        started=request.daemon.started,
        key=OwnKey(name=key.name, scopes=key.scopes, person=key.person),
        config=ConfigStatus(problem=problem, needs_restart=live.needs_restart),
        default_model=models.default,
        models=[model if "admin" in key.scopes else _without_cause(model) for model in models.statuses()],
        runs=_run_counts(request),
        undelivered=list(dict.fromkeys(message.trouble for message in undelivered)),
        listening=[row for row in request.daemon.listeners.report() if key.person is None],
        disk=Room(free=disk.free, total=disk.total),
        memory=Room(free=memory.available, total=memory.total),
        **offered,
    )
