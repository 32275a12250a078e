"""`/v1/envs`: building Python environments from a laptop."""

import asyncio

from fastapi import APIRouter, Request

from appliance.core.config.home import Home
from appliance.core.laptop import MirrorName
from appliance.core.text_limits import Line, Lines
from appliance.core.value import Value
from appliance.runs import mirrors
from appliance.sandbox.mounts import environments
from appliance.server.bodies import read_body, takes
from appliance.server.guard import caller


class NewEnvironment(Value):
    name: Line
    packages: Lines = ()
    mirror: MirrorName | None = None
    """Runs in this key's mirror of that name then use it, unless they name another."""


class Environments(Value):
    envs: dict[str, list[str]]
    """Each with the packages that were asked for."""


def environment_routes(home: Home) -> APIRouter:
    router = APIRouter(prefix="/v1/envs")

    @router.get("")
    async def listed() -> Environments:
        return Environments(envs=await asyncio.to_thread(environments.available, home))

    @router.post("", openapi_extra=takes(NewEnvironment))
    async def add(request: Request) -> Environments:
        """Answers once pip has finished."""
        body = await read_body(request, NewEnvironment)
        folder = mirrors.folder_of(home, caller(request), body.mirror) if body.mirror else None
        await asyncio.to_thread(environments.add, home, body.name, body.packages, folder)
        return await listed()

    @router.delete("/{name}")
    async def remove(name: str) -> Environments:
        await asyncio.to_thread(environments.remove, home, name)
        return await listed()

    return router
