"""How a failure is answered: in OpenAI's shape, or in Anthropic's or Ollama's for their clients."""

import math
import sqlite3

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from appliance.core.errors import ApplianceError, AuthError, BusyError, CapError, RunError, StorageError, UsageError
from appliance.core.model_errors import ServerBusyError, ServerUnavailableError
from appliance.core.value import JsonObject

_ANTHROPIC = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
}
_LONGEST_RETRY_AFTER = 86_400
# The official clients repeat a request that got a 409, a 429 or a 5xx, unless told not to.
_HEADERS = {
    BusyError: {"Retry-After": "2"},
    AuthError: {"WWW-Authenticate": "Bearer"},
    CapError: {"x-should-retry": "false"},
    RunError: {"x-should-retry": "false"},
}


def _message(error: ApplianceError) -> str:
    return str(error).encode(errors="replace").decode()


def error_body(error: ApplianceError) -> JsonObject:
    kind = "invalid_request_error" if error.http_status < 500 else "server_error"
    return {"error": {"message": _message(error), "type": kind, "code": error.code, "param": None}}


def anthropic_error(error: ApplianceError, status: int) -> JsonObject:
    kind = _ANTHROPIC.get(status, "invalid_request_error" if status < 500 else "api_error")
    return {"type": "error", "error": {"type": kind, "message": _message(error)}}


def ollama_error(error: ApplianceError) -> JsonObject:
    return {"error": _message(error)}


def error_response(request: Request, error: ApplianceError, status: int | None = None) -> JSONResponse:
    status = status or error.http_status
    if request.scope["path"].startswith("/api/"):
        body = ollama_error(error)
    elif request.scope["path"].startswith("/v1/messages") or "anthropic-version" in request.headers:
        body = anthropic_error(error, status)
    else:
        body = error_body(error)
    return JSONResponse(body, status, _headers(error))


def _headers(error: ApplianceError) -> dict[str, str] | None:
    if isinstance(error, ServerBusyError | ServerUnavailableError) and error.retry_after is not None:
        return {"Retry-After": str(math.ceil(min(error.retry_after, _LONGEST_RETRY_AFTER)))}
    return next((headers for kind, headers in _HEADERS.items() if isinstance(error, kind)), None)


def answer_errors(app: FastAPI) -> None:
    async def respond(request: Request, error: Exception) -> JSONResponse:
        match error:
            case ApplianceError():
                return error_response(request, error)
            case HTTPException():
                response = error_response(request, UsageError(error.detail), error.status_code)
                response.headers.update(error.headers or {})
                return response
            case RequestValidationError():
                problem = error.errors()[0]
                return error_response(request, UsageError(f"`{problem['loc'][-1]}`: {problem['msg']}"))
            case OSError() | sqlite3.OperationalError():
                return error_response(request, StorageError(str(error)))
        return error_response(request, UsageError("the client went away"))

    expected = (ApplianceError, HTTPException, RequestValidationError, OSError, sqlite3.OperationalError)
    for kind in (*expected, ClientDisconnect):
        app.add_exception_handler(kind, respond)
