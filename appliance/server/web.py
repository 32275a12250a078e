"""The web page's files, and pairing. The page holds its key itself: a cookie would also go to the box's other ports."""

import gzip
import hashlib
from functools import cache
from importlib.resources import files

from fastapi import Response

from appliance.core.value import JsonObject
from appliance.server.guard import PAIR
from appliance.server.routing import ApiRequest, new_router

router = new_router()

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


@router.post(PAIR)
async def pair(request: ApiRequest) -> JsonObject:
    """With a code from `appliance pair` in place of the key."""
    shown = request.key.model_dump(include={"name", "scopes", "person"}, exclude_none=True)
    return {"key": request.state.paired} | shown


async def _serve(request: ApiRequest) -> Response:
    file = FILES[request.scope["route"].path]
    content = file.read_bytes()
    headers = _HEADERS | {"ETag": f'W/"{hashlib.sha256(content).hexdigest()[:16]}"'}
    if request.headers.get("if-none-match") == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    if "gzip" in request.headers.get("accept-encoding", ""):
        content, headers = _compressed(content), headers | {"Content-Encoding": "gzip"}
    return Response(content, media_type=_TYPES[file.name.rpartition(".")[2]], headers=headers)


for _path in FILES:
    router.add_api_route(_path, _serve, methods=["GET", "HEAD"], include_in_schema=False)


@cache
def _compressed(content: bytes) -> bytes:
    return gzip.compress(content, mtime=0)
