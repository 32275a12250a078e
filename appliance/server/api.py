"""The HTTP application. Its routes are built once, and each request carries the daemon that they work on."""

from fastapi import FastAPI
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from appliance.core.value import JsonObject
from appliance.server import (
    environments,
    health,
    knowledge,
    memory,
    mirrors,
    models,
    people,
    runs,
    tasks,
    transcriptions,
    uploads,
    web,
)
from appliance.server.bodies import body_schemas
from appliance.server.daemon import Daemon
from appliance.server.failures import answer_errors
from appliance.server.guard import Guard
from appliance.server.page_api import box, collections, history, labels, live, originals, photos, review
from appliance.server.wire import completions, embeddings, messages, ollama, responses

_WITH_ROUTES = (
    *(completions, responses, messages, embeddings, ollama),
    *(runs, mirrors, tasks, transcriptions, uploads, knowledge, memory, environments, people, health, models),
    *(live, labels, history, review, photos, collections, originals, box, web),
)


class _Api(FastAPI):
    def openapi(self) -> JsonObject:
        schema = super().openapi()
        schema["components"]["schemas"] |= body_schemas()
        return schema


class _Mcp:
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await scope["state"]["daemon"].mcp(scope, receive, send)


# FastAPI's documentation pages load their scripts from the internet.
_api = _Api(title="appliance", version=health.VERSION, docs_url=None, redoc_url=None)
# `include_router` would build every route a second time, which takes as long as the rest of the daemon's start.
_api.routes.extend([*(route for module in _WITH_ROUTES for route in module.router.routes), Route("/mcp", _Mcp())])
answer_errors(_api)


def build_api(daemon: Daemon) -> ASGIApp:
    return daemon.keeps(health.Metrics).timing(Guard(_api, daemon, {"/healthz", *web.FILES}))
