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

Diagnose = Callable[[], Iterable[Value]]

_FRESH_SECONDS = 300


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
    findings: list[JsonObject] = []
    examined = 0.0

    @router.get("/doctor")
    async def doctor(request: Request, again: bool = False) -> JsonObject:
        """What `appliance doctor` finds, at most five minutes ago. Other keys learn only whether the sandbox works."""
        nonlocal findings, examined
        oversees = _oversees(caller(request))
        async with examining:
            if (again and oversees) or time.time() - examined > _FRESH_SECONDS:
                findings = await asyncio.to_thread(lambda: [finding.model_dump() for finding in diagnose()])
                examined = time.time()
        sandbox = [
            {"name": "sandbox", "ok": each["ok"], "detail": ""} for each in findings if each["name"] == "sandbox"
        ]
        return {"examined": examined, "checks": findings if oversees else sandbox}

    @router.get("/devices")
    async def devices(request: Request) -> JsonObject:
        """The keys in force, without their secrets."""
        key = caller(request)
        people = list(services.config.people) if _oversees(key) else []
        return {"devices": [each.model_dump() for each in _devices(keys, key)], "people": people}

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
