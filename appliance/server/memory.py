"""`/v1/memory` and `/v1/skills`."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query, Request

from appliance.core.config.home import Home
from appliance.core.knowledge import Fact, Facts, Finding
from appliance.core.run import Line, Prose
from appliance.core.value import JsonObject, Value
from appliance.knowledge.memory.folder import Memory
from appliance.knowledge.skills import list_skills
from appliance.server.bodies import read_body, takes
from appliance.server.guard import caller


class NewFact(Value):
    name: Line
    text: Prose
    source: Line | None = None
    expires: Line | None = None


def memory_routes(home: Home, memory: Memory) -> APIRouter:
    router = APIRouter(prefix="/v1")

    @router.get("/memory")
    async def facts(request: Request) -> Facts:
        caller(request).require("run", "reading the memory")
        return await asyncio.to_thread(memory.facts)

    @router.get("/memory/audit")
    async def audited(
        request: Request, days: Annotated[int, Query(ge=1, le=100_000)] = 180
    ) -> dict[str, list[Finding]]:
        caller(request).require("run", "reading the memory")
        return {"findings": await asyncio.to_thread(memory.audit, days)}

    @router.post("/memory", openapi_extra=takes(NewFact))
    async def add(request: Request) -> Fact:
        key = caller(request)
        key.require("approve", "changing the memory")
        body = await read_body(request, NewFact)
        return await asyncio.to_thread(memory.add, body.name, body.text, body.source or key.name, body.expires)

    @router.delete("/memory")
    async def forget(request: Request, name: str) -> JsonObject:
        caller(request).require("approve", "changing the memory")
        await asyncio.to_thread(memory.forget, name)
        return {"forgotten": name}

    @router.get("/skills")
    async def skills(request: Request) -> JsonObject:
        caller(request).require("run", "listing skills")
        return await asyncio.to_thread(list_skills, home.skills)

    return router
