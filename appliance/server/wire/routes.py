"""Every route that speaks another maker's format."""

from fastapi import APIRouter

from appliance.inference.models import ModelSet
from appliance.knowledge.embedding.embedder import Embedder
from appliance.runs.service import Runs
from appliance.server.wire.agents import AgentModels
from appliance.server.wire.completions import completion_routes
from appliance.server.wire.embeddings import embedding_routes
from appliance.server.wire.exchange import Exchange
from appliance.server.wire.messages import message_routes
from appliance.server.wire.ollama import ollama_routes
from appliance.server.wire.responses import response_routes


def compatible_routes(models: ModelSet, runs: Runs, embedder: Embedder) -> list[APIRouter]:
    exchange = Exchange(models, AgentModels(runs))
    return [
        completion_routes(exchange),
        response_routes(exchange),
        message_routes(exchange),
        embedding_routes(embedder, exchange.ignored),
        ollama_routes(exchange, embedder),
    ]
