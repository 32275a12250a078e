"""Failures of a model that carry what the caller needs in order to go on."""

from appliance.core.config.routes import Choice
from appliance.core.errors import ApplianceError, BusyError, ContextError, ModelError


class ServerUnreachableError(ModelError):
    """No connection could be made to the model's server. It may be restarting, or its address may be wrong."""


class ServerUnavailableError(ModelError):
    """The model's server answered that it cannot work just now, as it does while it loads its weights."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class ServerBusyError(BusyError):
    """The model's server has too many requests."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class CountedContextError(ContextError):
    """A refusal that came with the prompt's length and the window, both in tokens."""

    def __init__(self, message: str, tokens: int, window: int) -> None:
        super().__init__(message)
        self.tokens, self.window = tokens, window


class NoVisionError(ModelError):
    """The model's server refused a request because of its images."""


class ModelSwitchedError(ApplianceError):
    """A fallback must take over, and it differs from `ChatRequest.prepared_for`. It has not been asked yet."""

    code = "model_switched"

    def __init__(self, choice: Choice) -> None:
        super().__init__(f"{choice.model} takes over as {choice.reason}")
        self.choice = choice
