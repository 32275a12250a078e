"""Which URLs lie within a service's base, and which calls of `http_request` a rule speaks of. Pure."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from urllib.parse import unquote

import httpx2

from appliance.core.config.services import ServiceConfig
from appliance.core.tool import ToolError
from appliance.core.value import JsonObject

METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
_MOST_CHARACTERS = 8000


def address(base: str, path: str) -> httpx2.URL:
    """The URL for a path as the model wrote it."""
    path = _relative(base, path)
    if len(path) > _MOST_CHARACTERS:
        raise ToolError(f"`path` is limited to {_MOST_CHARACTERS} characters.")
    refusal = "`path` must lie within the service: no other address, no `..` and no backslash."
    if re.match(r"//|[A-Za-z][A-Za-z0-9+.-]*://", path) or not _is_plain(path):
        raise ToolError(refusal)
    try:
        url = httpx2.URL(f"{base}/{path.removeprefix('/')}")
    except (httpx2.InvalidURL, UnicodeError):
        raise ToolError("`path` holds a character that a URL cannot; write it with percent escapes.") from None
    if not is_within(base, url):
        raise ToolError(refusal)
    return url


def is_within(base: str, url: httpx2.URL) -> bool:
    root = httpx2.URL(base)
    if (url.scheme, url.host, url.port, url.userinfo) != (root.scheme, root.host, root.port, b""):
        return False
    path = _without_query(url.raw_path.decode())
    return _is_plain(path) and f"{path}/".startswith(root.raw_path.decode().rstrip("/") + "/")


def method_of(arguments: JsonObject) -> str:
    return str(arguments.get("method") or "GET").strip().upper()


def _relative(base: str, path: str) -> str:
    """A model may repeat a whole URL that it found in a reply."""
    path = path.strip()
    return path.removeprefix(base) if f"{path}/".startswith(f"{base}/") else path


def _without_query(path: str) -> str:
    return re.split(r"[?#]", path, maxsplit=1)[0]


def _decoded(path: str) -> str:
    """A proxy and the server behind it may each undo one level of escapes."""
    while (plainer := unquote(path)) != path:
        path = plainer
    return path


def _is_plain(path: str) -> bool:
    """Whether every server would take it for a path that only leads downwards. Some ignore what follows a `;`."""
    path = _decoded(_without_query(path))
    if re.search(r"[\\\x00-\x1f]", path):
        return False
    return not any(part.partition(";")[0].strip() in (".", "..") for part in path.split("/"))


class ServiceRules:
    """Implements `CallRules`. A pattern is a service, a method and a path: any of them, with spaces between."""

    def __init__(self, services: Mapping[str, ServiceConfig]) -> None:
        self._services = services

    def only_reads(self, arguments: JsonObject) -> bool:
        return method_of(arguments) in ("GET", "HEAD")

    def matches(self, pattern: str, arguments: JsonObject) -> bool:
        return all(self._word_matches(word, arguments) for word in pattern.split())

    def ground(self, arguments: JsonObject) -> str:
        return f"{arguments.get('service')} {method_of(arguments)} {self.path(arguments)}"

    def _word_matches(self, word: str, arguments: JsonObject) -> bool:
        if "/" in word:
            wanted = "/" + word.strip("/") if not word.startswith("*") else word
            return any(fnmatchcase(self.path(arguments).lower() + end, wanted.lower()) for end in ("", "/"))
        if word.upper() in METHODS:
            return word.upper() == method_of(arguments)
        return fnmatchcase(arguments.get("service", "").lower(), word.lower())

    def path(self, arguments: JsonObject) -> str:
        """One spelling of the path, so that no other gets past a rule."""
        service, path = self._services.get(arguments.get("service", "")), arguments.get("path", "")
        path = _relative(service.url, path) if service else path
        parts = (part.partition(";")[0] for part in _decoded(_without_query(path)[:_MOST_CHARACTERS]).split("/"))
        return "/" + "/".join(filter(None, parts))
