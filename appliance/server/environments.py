"""`/v1/envs`: building Python environments from a laptop."""

import asyncio

from appliance.core.laptop import MirrorName
from appliance.core.text_limits import Line, Lines
from appliance.core.value import Value
from appliance.runs import mirrors
from appliance.sandbox.mounts import environments
from appliance.server.bodies import read_body, takes
from appliance.server.routing import ApiRequest, new_router

router = new_router("/v1/envs")


class NewEnvironment(Value):
    name: Line
    packages: Lines = ()
    mirror: MirrorName | None = None
    """Runs in this key's mirror of that name then use it, unless they name another."""


class Environments(Value):
    envs: dict[str, list[str]]
    """Each with the packages that were asked for."""


@router.get("")
async def listed(request: ApiRequest) -> Environments:
    return Environments(envs=await asyncio.to_thread(environments.available, request.home))


@router.post("", openapi_extra=takes(NewEnvironment))
async def add(request: ApiRequest) -> Environments:
    """Answers once pip has finished."""
    body = await read_body(request, NewEnvironment)
    folder = mirrors.folder_of(request.home, request.key, body.mirror) if body.mirror else None
    await asyncio.to_thread(environments.add, request.home, body.name, body.packages, folder)
    return await listed(request)


@router.delete("/{name}")
async def remove(request: ApiRequest, name: str) -> Environments:
    await asyncio.to_thread(environments.remove, request.home, name)
    return await listed(request)
