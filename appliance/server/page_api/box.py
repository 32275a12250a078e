"""`/v1/doctor` and `/v1/devices`."""

import asyncio
import time

from appliance.core.errors import NotFoundError
from appliance.core.keys import Key
from appliance.core.value import JsonObject, Value
from appliance.server.daemon import Daemon
from appliance.server.routing import ApiRequest, new_router
from appliance.server.status import HealthCheck
from appliance.store.keys import OWNER, Keys

router = new_router("/v1")

_FRESH_SECONDS = 3


class Health(Value):
    examined: float
    checks: list[HealthCheck]


class Devices(Value):
    devices: list[Key]
    people: list[str]


class _Examination:
    """The latest, which serves every page that asks soon after it."""

    def __init__(self, daemon: Daemon) -> None:
        self._diagnose, self._examining = daemon.diagnose, asyncio.Lock()
        self._latest = Health(examined=0, checks=[])

    async def latest(self, again: bool) -> Health:
        async with self._examining:
            if again or time.time() - self._latest.examined > _FRESH_SECONDS:
                checks = await asyncio.to_thread(self._diagnose, again)
                self._latest = Health(examined=time.time(), checks=checks)
            return self._latest


def _oversees(key: Key) -> bool:
    return key.person is None and bool({"admin", "approve"} & set(key.scopes))


def _devices(keys: Keys, key: Key) -> list[Key]:
    """A person sees their own, and a key of the owner's that may not oversee sees only itself."""
    in_force = [each for each in keys.all() if each.revoked is None]
    if key.person is not None:
        return [each for each in in_force if each.person == key.person]
    return in_force if _oversees(key) else [key]


@router.get("/doctor")
async def doctor(request: ApiRequest, again: bool = False) -> Health:
    """What `appliance doctor` finds. A key that does not oversee the box learns only what keeps it from working."""
    oversees = _oversees(request.key)
    latest = await request.daemon.keeps(_Examination).latest(again and oversees)
    if oversees:
        return latest
    grave = [each.model_copy(update={"detail": "", "remedy": None}) for each in latest.checks if each.effect]
    return Health(examined=latest.examined, checks=grave)


@router.get("/devices")
async def devices(request: ApiRequest) -> Devices:
    """The keys in force, without their secrets."""
    key = request.key
    people = list(request.runs.services.config.people) if _oversees(key) else []
    return Devices(devices=_devices(request.daemon.keys, key), people=people)


@router.delete("/devices")
async def revoke(request: ApiRequest, name: str) -> JsonObject:
    """Revoke a key, so that its name is free again. Any key may revoke itself, which is to sign out."""
    key = request.key
    if name not in [each.name for each in _devices(request.daemon.keys, key)]:
        raise NotFoundError(f"there is no key named {name[:80]!r} that this key may see")
    if name != key.name:
        key.require("admin" if key.person is None else "approve", "revoking another key")
    await request.daemon.writer.run(lambda db: Keys(db).revoke(name))
    if name == OWNER:
        await request.daemon.writer.run(lambda db: Keys(db).ensure_owner(request.home.owner_key))
    return {"revoked": name}
