"""The HTTP application."""

from fastapi import Depends, FastAPI, Request
from prometheus_client import CollectorRegistry

from appliance.core.judging import Judgement, JudgeRequest
from appliance.core.value import JsonObject
from appliance.inference.models import ModelSet
from appliance.knowledge.library import Library
from appliance.knowledge.memory.household import HouseholdMemory
from appliance.runs.service import Runs
from appliance.server import web
from appliance.server.access import check_route
from appliance.server.bodies import body_schemas, read_body, takes
from appliance.server.deletion import deletion_routes
from appliance.server.environments import environment_routes
from appliance.server.failures import answer_errors
from appliance.server.guard import Guard
from appliance.server.health import VERSION, Timed, health_routes
from appliance.server.knowledge import knowledge_routes
from appliance.server.listeners import Listeners
from appliance.server.mcp_mount import McpMount
from appliance.server.memory import memory_routes
from appliance.server.mirrors import mirror_routes
from appliance.server.page_api.box import Diagnose
from appliance.server.page_api.routes import page_routes
from appliance.server.people import people_routes
from appliance.server.runs import run_routes
from appliance.server.streams import while_connected
from appliance.server.tasks import task_routes
from appliance.server.transcriptions import transcription_routes
from appliance.server.uploads import upload_routes
from appliance.server.wire.routes import compatible_routes
from appliance.store.keys import Keys
from appliance.store.writer import Writer
from appliance.tasks.scheduler import Scheduler


class _Api(FastAPI):
    def openapi(self) -> JsonObject:
        schema = super().openapi()
        schema["components"]["schemas"] |= body_schemas()
        return schema


def build_api(
    keys: Keys,
    writer: Writer,
    models: ModelSet,
    runs: Runs,
    library: Library,
    memory: HouseholdMemory,
    listeners: Listeners,
    mcp: McpMount,
    scheduler: Scheduler,
    diagnose: Diagnose,
) -> FastAPI:
    home, config = runs.services.home, runs.services.config.server
    # FastAPI's documentation pages load their scripts from the internet.
    api = _Api(title="appliance", version=VERSION, docs_url=None, redoc_url=None, dependencies=[Depends(check_route)])
    registry = CollectorRegistry()
    api.add_middleware(Guard, keys=keys, writer=writer, live=runs.services.live, open_paths={"/healthz", *web.FILES})
    api.add_middleware(Timed, registry=registry)
    answer_errors(api)
    for router in (
        *compatible_routes(models, runs, library.embedder),
        run_routes(runs),
        mirror_routes(runs),
        deletion_routes(runs, library),
        task_routes(runs, scheduler),
        transcription_routes(library.reader),
        upload_routes(home, config.upload_mb),
        knowledge_routes(home, library, runs.log),
        memory_routes(home, memory),
        environment_routes(home),
        people_routes(runs, library, scheduler, models),
        health_routes(models, runs, listeners, registry),
        *page_routes(keys, writer, runs, library, diagnose),
        web.web_routes(),
    ):
        api.include_router(router)
    api.router.add_route("/mcp", mcp, include_in_schema=False)  # type: ignore[arg-type]

    @api.post("/v1/judge", openapi_extra=takes(JudgeRequest))
    async def judge(request: Request) -> Judgement:
        return await while_connected(request, models.judge(await read_body(request, JudgeRequest)))

    return api
