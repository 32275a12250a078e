"""The web page's files, and pairing. The page holds its key itself: a cookie would also go to the box's other ports."""

import gzip
import hashlib
from collections.abc import Awaitable, Callable
from functools import cache
from importlib.resources import files

from fastapi import APIRouter, Request, Response

from appliance.core.value import JsonObject
from appliance.server.guard import PAIR, caller

_TYPES = {
    "html": "text/html",
    "js": "text/javascript",
    "css": "text/css",
    "svg": "image/svg+xml",
    "png": "image/png",
    "txt": "text/plain",
    "webmanifest": "application/manifest+json",
}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "manifest-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
    "Vary": "Accept-Encoding",
}
FILES = {
    "/" if file.name == "index.html" else f"/page/{file.name}": file
    for file in (files("appliance.server") / "page").iterdir()
    if file.name.rpartition(".")[2] in _TYPES
}


def web_routes() -> APIRouter:
    router = APIRouter()
    for path in FILES:
        router.add_api_route(path, _serving(path), methods=["GET", "HEAD"], include_in_schema=False)

    @router.post(PAIR)
    async def pair(request: Request) -> JsonObject:
        """With a code from `appliance pair` in place of the key."""
        return {"key": request.state.paired} | caller(request).model_dump(
            include={"name", "scopes", "person"}, exclude_none=True
        )

    return router


def _serving(path: str) -> Callable[[Request], Awaitable[Response]]:
    async def serve(request: Request) -> Response:
        content = FILES[path].read_bytes()
        headers = _HEADERS | {"ETag": f'W/"{hashlib.sha256(content).hexdigest()[:16]}"'}
        if request.headers.get("if-none-match") == headers["ETag"]:
            return Response(status_code=304, headers=headers)
        if "gzip" in request.headers.get("accept-encoding", ""):
            content, headers = _compressed(content), headers | {"Content-Encoding": "gzip"}
        return Response(content, media_type=_TYPES[FILES[path].name.rpartition(".")[2]], headers=headers)

    return serve


@cache
def _compressed(content: bytes) -> bytes:
    return gzip.compress(content, mtime=0)
