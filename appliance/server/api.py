"""The HTTP application."""

from collections.abc import Callable
from importlib.metadata import version

from fastapi import FastAPI

from appliance.agent.runs import Runs
from appliance.core.keys import Key
from appliance.core.value import JsonObject
from appliance.inference.models import ModelSet
from appliance.knowledge.library import Library
from appliance.server.chat import chat_routes
from appliance.server.embeddings import embedding_routes
from appliance.server.guard import RequireKey, answer_errors
from appliance.server.knowledge import knowledge_routes
from appliance.server.runs import run_routes


def build_api(verify_key: Callable[[str], Key], models: ModelSet, runs: Runs, library: Library) -> FastAPI:
    # FastAPI's documentation pages load their scripts from the internet.
    api = FastAPI(title="appliance", version=version("agent-appliance"), docs_url=None, redoc_url=None)
    api.add_middleware(RequireKey, verify=verify_key)
    answer_errors(api)
    api.include_router(chat_routes(models))
    api.include_router(run_routes(runs))
    api.include_router(knowledge_routes(runs.workshop.home, library, runs.log))
    api.include_router(embedding_routes(library.embedder))

    @api.head("/healthz", include_in_schema=False)
    @api.get("/healthz")
    async def health() -> JsonObject:
        return {"status": "ok"}

    @api.get("/v1/status")
    async def status() -> JsonObject:
        return {
            "version": api.version,
            "default_model": models.default,
            "models": [model.model_dump() for model in models.statuses()],
            "runs": {"running": runs.working, "waiting": len(runs.log.runs("waiting"))},
        }

    return api
