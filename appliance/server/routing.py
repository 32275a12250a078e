"""What a route is given: the request, with who sent it and the daemon that it came to."""

from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, cast

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute

from appliance.core.keys import Key
from appliance.core.rights import Rights
from appliance.core.run import RunSummary
from appliance.core.stage import Stage
from appliance.server.access import admit
from appliance.server.daemon import Daemon


class ApiRequest(Request):
    def __init__(self, request: Request) -> None:
        super().__init__(request.scope, request.receive)
        self.daemon = cast(Daemon, request.state.daemon)
        self.runs, self.library, self.home = self.daemon.runs, self.daemon.library, self.daemon.runs.services.home
        self._caller: Callable[[], tuple[Key, Rights]] = request.state.caller

    @property
    def key(self) -> Key:
        """Looked up afresh, like `rights`, so that a revocation or a withdrawn grant holds at once."""
        return self._caller()[0]

    @property
    def rights(self) -> Rights:
        return self._caller()[1]

    def check_key(self) -> None:
        """Raises if the key was revoked after the request began, as it may be during a long stream."""
        self._caller()

    @property
    def may_see(self) -> Callable[[RunSummary], bool]:
        key, rights = self._caller()
        return partial(rights.may_see, key)

    def find(self, prefix: str) -> RunSummary:
        """Among the runs that the caller may see."""
        return self.runs.log.find(prefix, self.may_see)

    async def stage(self, prefix: str) -> Stage:
        return await self.runs.stage(self.find(prefix).id)


class _Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def admitted(plain: Request) -> Response:
            request = ApiRequest(plain)
            if not request.state.open:
                admit(request.key, f"{request.method} {self.path_format}")
            return await handle(request)

        return admitted


def new_router(prefix: str = "") -> APIRouter:
    """Its routes are held to the rules of access.py, and are given an `ApiRequest`."""
    return APIRouter(prefix=prefix, route_class=_Route)
