"""Expected failures, split by who must act. A message is one line that names the cause and, if any, the remedy."""


class ApplianceError(Exception):
    code = "failed"
    http_status = 500
    exit_code = 1


class UsageError(ApplianceError):
    """The request, the config or an input file is wrong."""

    code = "invalid_request"
    http_status = 400
    exit_code = 2


class NotFoundError(UsageError):
    code = "not_found"
    http_status = 404


class TooLargeError(UsageError):
    code = "too_large"
    http_status = 413


class ContextError(UsageError):
    """The prompt leaves no room for a reply. The message gives both counts."""

    code = "context_length_exceeded"


class AuthError(UsageError):
    code = "invalid_api_key"
    http_status = 401


class ScopeError(UsageError):
    code = "insufficient_scope"
    http_status = 403


class ConflictError(ApplianceError):
    """The request is well formed, but the files or the run are no longer in a state that allows it."""

    code = "conflict"
    http_status = 409


class RunError(ApplianceError):
    """A run that a request waited for has failed."""

    code = "run_failed"
    http_status = 422


class BusyError(ApplianceError):
    """A queue is full; the same request may succeed shortly."""

    code = "busy"
    http_status = 429


class CapError(ApplianceError):
    """A route has used what it may for today."""

    code = "daily_cap"
    http_status = 429


class ModelError(ApplianceError):
    """A model could not be loaded or reached, or died while answering."""

    code = "model_unavailable"
    http_status = 503


class SandboxError(ApplianceError):
    """The sandbox or the stage cannot be used, so nothing ran."""

    code = "sandbox_unavailable"
    http_status = 503


class StorageError(ApplianceError):
    """The disk refused a read or a write."""

    code = "storage"
    http_status = 507


class UnreachableError(ApplianceError):
    code = "unreachable"
    exit_code = 69


def error_from(code: str, message: str) -> ApplianceError:
    """Rebuild an error that crossed a pipe or the network as its code and message."""
    kinds: list[type[ApplianceError]] = [ApplianceError]
    for kind in kinds:
        if kind.code == code:
            return kind(message)
        kinds.extend(kind.__subclasses__())
    return ApplianceError(message)
