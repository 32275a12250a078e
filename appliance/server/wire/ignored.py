"""Telling the client and the owner what was ignored in a request."""

import logging
from collections.abc import Sequence
from urllib.parse import quote

from appliance.server.daemon import Daemon
from appliance.server.routing import ApiRequest
from appliance.server.wire.parts import Part, ignored_in

log = logging.getLogger(__name__)

HEADER = "X-Appliance-Ignored"
_MOST_NAMED = 32
_LONGEST_NAME = 80
_MOST_LOGGED = 1000


def _logged(_: Daemon) -> set[tuple[str, str]]:
    return set()


def ignored_header(request: ApiRequest, body: Part, further: Sequence[str] = ()) -> dict[str, str]:
    """The header that names them, if there are any. Each is also logged, the first time that it is seen."""
    found, logged = list(dict.fromkeys([*ignored_in(body), *further]))[:_MOST_NAMED], request.daemon.keeps(_logged)
    names = [quote(name, safe="")[:_LONGEST_NAME] for name in found]
    for name in names:
        if (request.url.path, name) not in logged and len(logged) < _MOST_LOGGED:
            logged.add((request.url.path, name))
            log.warning("ignoring `%s` in requests to %s", name, request.url.path)
    return {HEADER: ", ".join(names)} if names else {}
