"""`/v1/doctor` and `/v1/devices`."""

import asyncio
import time
from collections.abc import Callable, Iterable

from fastapi import APIRouter, Request

from appliance.core.errors import NotFoundError
from appliance.core.keys import Key
from appliance.core.value import JsonObject, Value
from appliance.runs.assembly import Services
from appliance.server.guard import caller
from appliance.store.keys import OWNER, Keys
from appliance.store.writer import Writer

_FRESH_SECONDS = 3


class HealthCheck(Value):
    name: str
    ok: bool
    detail: str
    remedy: str | None = None
    effect: str | None = None
    """If it keeps everyone from working, a sentence that says so. It names nothing that is private."""


class Health(Value):
    examined: float
    checks: list[HealthCheck]


class Devices(Value):
    devices: list[Key]
    people: list[str]


Diagnose = Callable[[bool], Iterable[HealthCheck]]
"""The argument asks for the slow checks to be made again too."""


def _oversees(key: Key) -> bool:
    return key.person is None and bool({"admin", "approve"} & set(key.scopes))


def _devices(keys: Keys, key: Key) -> list[Key]:
    """A person sees their own, and a key of the owner's that may not oversee sees only itself."""
    in_force = [each for each in keys.all() if each.revoked is None]
    if key.person is not None:
        return [each for each in in_force if each.person == key.person]
    return in_force if _oversees(key) else [key]


def box_routes(services: Services, keys: Keys, writer: Writer, diagnose: Diagnose) -> APIRouter:
    router, examining = APIRouter(prefix="/v1"), asyncio.Lock()
    latest = Health(examined=0, checks=[])

    @router.get("/doctor")
    async def doctor(request: Request, again: bool = False) -> Health:
        """What `appliance doctor` finds. A key that does not oversee the box learns only what keeps it from working."""
        nonlocal latest
        oversees = _oversees(caller(request))
        again &= oversees
        async with examining:
            if again or time.time() - latest.examined > _FRESH_SECONDS:
                checks = await asyncio.to_thread(lambda: list(diagnose(again)))
                latest = Health(examined=time.time(), checks=checks)
        if oversees:
            return latest
        grave = [each.model_copy(update={"detail": "", "remedy": None}) for each in latest.checks if each.effect]
        return Health(examined=latest.examined, checks=grave)

    @router.get("/devices")
    async def devices(request: Request) -> Devices:
        """The keys in force, without their secrets."""
        key = caller(request)
        people = list(services.config.people) if _oversees(key) else []
        return Devices(devices=_devices(keys, key), people=people)

    @router.delete("/devices")
    async def revoke(request: Request, name: str) -> JsonObject:
        """Revoke a key, so that its name is free again. Any key may revoke itself, which is to sign out."""
        key = caller(request)
        if name not in [each.name for each in _devices(keys, key)]:
            raise NotFoundError(f"there is no key named {name[:80]!r} that this key may see")
        if name != key.name:
            key.require("admin" if key.person is None else "approve", "revoking another key")
        await writer.run(lambda db: Keys(db).revoke(name))
        if name == OWNER:
            await writer.run(lambda db: Keys(db).ensure_owner(services.home.owner_key))
        return {"revoked": name}

    return router
