"""What every request passes first: a key, and a limit on its size. And how a failure is answered."""

from collections.abc import Callable
from typing import TypeVar

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from pydantic_core import from_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from appliance.core.documents import validate
from appliance.core.errors import ApplianceError, AuthError, BusyError, StorageError, TooLargeError, UsageError
from appliance.core.keys import Key
from appliance.core.value import JsonObject

MOST_BODY_BYTES = 16 * 1024 * 1024

V = TypeVar("V", bound=BaseModel)


class RequireKey:
    """Middleware rather than a dependency, so that a route cannot be added without it."""

    def __init__(self, app: ASGIApp, verify: Callable[[str], Key]) -> None:
        self._app = app
        self._verify = verify

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"] != "/healthz":
            request = Request(scope)
            scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
            secret = (bearer if scheme.lower() == "bearer" else request.headers.get("x-api-key", "")).strip()
            request.state.caller = lambda: self._verify(secret)
            try:
                request.state.caller()
            except AuthError as error:
                return await error_response(error)(scope, receive, send)
        return await self._app(scope, receive, send)


def caller(request: Request) -> Key:
    """Looked up afresh, so that a long stream can notice that its key was revoked."""
    key: Key = request.state.caller()
    return key


async def read_body(request: Request, kind: type[V]) -> V:
    body = bytearray()
    declared = int(request.headers.get("content-length", 0))
    if declared <= MOST_BODY_BYTES:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MOST_BODY_BYTES:
                break
    if max(declared, len(body)) > MOST_BODY_BYTES:
        raise TooLargeError(f"the request's body is over the limit of {MOST_BODY_BYTES >> 20} MB")
    try:
        return validate(kind, from_json(bytes(body) or b"{}", allow_inf_nan=False), "the request")
    except ValueError as error:
        raise UsageError(f"the request's body is not valid JSON: {error}") from None


def error_body(error: ApplianceError) -> JsonObject:
    kind = "invalid_request_error" if error.http_status < 500 else "server_error"
    return {
        "error": {
            "message": str(error).encode(errors="replace").decode(),
            "type": kind,
            "code": error.code,
            "param": None,
        }
    }


def error_response(error: ApplianceError, status: int | None = None) -> JSONResponse:
    headers = {BusyError: {"Retry-After": "2"}, AuthError: {"WWW-Authenticate": "Bearer"}}.get(type(error))
    return JSONResponse(error_body(error), status or error.http_status, headers)


def answer_errors(app: FastAPI) -> None:
    async def respond(_: Request, error: Exception) -> JSONResponse:
        match error:
            case ApplianceError():
                return error_response(error)
            case HTTPException():
                return error_response(UsageError(error.detail), error.status_code)
            case RequestValidationError():
                problem = error.errors()[0]
                return error_response(UsageError(f"`{problem['loc'][-1]}`: {problem['msg']}"))
            case OSError():
                return error_response(StorageError(str(error)))
        return error_response(UsageError("the client went away"))

    for kind in (ApplianceError, HTTPException, RequestValidationError, OSError, ClientDisconnect):
        app.add_exception_handler(kind, respond)
