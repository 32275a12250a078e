"""`/v1/memory` and `/v1/skills`."""

import asyncio
from datetime import date
from typing import Annotated

from fastapi import Query

from appliance.core.knowledge import Fact, Facts, Finding
from appliance.core.memory import Statement
from appliance.core.text_limits import Line, Prose
from appliance.core.value import JsonObject, Value
from appliance.knowledge.memory.folder import Memory
from appliance.knowledge.skills import list_skills
from appliance.server.bodies import read_body, takes
from appliance.server.routing import ApiRequest, new_router

router = new_router("/v1")


class FactAsRead(Value):
    text: Prose
    expires: date | None = None


class NewFact(Value):
    name: Line
    text: Prose
    source: Line | None = None
    expires: Line | None = None
    """Left out, a fact keeps the expiry that it has. `never` takes it away."""
    replace: bool = True
    """If false, a name that is taken is refused with a 409."""
    preference: bool | None = None
    """Left out, it stays as it is."""
    was: FactAsRead | None = None
    """If the fact no longer says this, the request is refused with a 409."""


def _memory(request: ApiRequest) -> Memory:
    return request.daemon.memory.of(request.key.person)


@router.get("/memory")
async def facts(request: ApiRequest) -> Facts:
    return await asyncio.to_thread(_memory(request).facts)


@router.get("/memory/audit")
async def audited(request: ApiRequest, days: Annotated[int, Query(ge=1, le=100_000)] = 180) -> dict[str, list[Finding]]:
    return {"findings": await asyncio.to_thread(_memory(request).audit, days)}


@router.post("/memory", openapi_extra=takes(NewFact))
async def add(request: ApiRequest) -> Fact:
    key = request.key
    body = await read_body(request, NewFact)
    statement = Statement(body.name, body.text, body.source or key.name, body.expires, body.preference)
    was = (body.was.text, body.was.expires) if body.was else None
    return await asyncio.to_thread(_memory(request).add, statement, body.replace, was)


@router.delete("/memory")
async def forget(request: ApiRequest, name: str) -> JsonObject:
    await asyncio.to_thread(_memory(request).forget, name)
    return {"forgotten": name}


@router.get("/skills")
async def skills(request: ApiRequest) -> JsonObject:
    return await asyncio.to_thread(list_skills, request.home.skills, request.rights)
