"""Telling the client and the owner what was ignored in a request."""

import logging
from collections.abc import Sequence
from urllib.parse import quote

from fastapi import Request

from appliance.server.wire.parts import Part, ignored_in

log = logging.getLogger(__name__)

HEADER = "X-Appliance-Ignored"
_MOST_NAMED = 32
_LONGEST_NAME = 80
_MOST_LOGGED = 1000


class IgnoredFields:
    def __init__(self) -> None:
        self._logged: set[tuple[str, str]] = set()

    def headers(self, request: Request, body: Part, further: Sequence[str] = ()) -> dict[str, str]:
        """The header that names them, if there are any. Each is also logged, the first time that it is seen."""
        found = list(dict.fromkeys([*ignored_in(body), *further]))[:_MOST_NAMED]
        names = [quote(name, safe="")[:_LONGEST_NAME] for name in found]
        for name in names:
            if (request.url.path, name) not in self._logged and len(self._logged) < _MOST_LOGGED:
                self._logged.add((request.url.path, name))
                log.warning("ignoring `%s` in requests to %s", name, request.url.path)
        return {HEADER: ", ".join(names)} if names else {}
