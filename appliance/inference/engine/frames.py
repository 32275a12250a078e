"""The JSON that the daemon and a model's worker send each other. `core.io.worker_protocol` carries it."""

from pathlib import Path
from typing import Annotated, Literal, Self, TypeVar

from pydantic import Field, TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError

from appliance.core.chat import ChatRequest, ModelInfo, Piece
from appliance.core.config.models import EngineConfig, ModelConfig
from appliance.core.errors import ModelError, UsageError, error_from
from appliance.core.value import Value
from appliance.inference.engine.placement import Plan

Settings = dict[str, bool | int]
"""Some of a model's keys, and perhaps the engine's `sequences`."""
PLAIN: Settings = {"expert_cache_mb": 0, "pin_experts": False, "batch": 512, "repack": True, "mtp": False}
"""The keys that are tuned, with the values that work everywhere."""
LEAST_SEQUENCES = 4


class Load(Value):
    """A worker's settings."""

    cache: Path
    model: ModelConfig
    """With absolute paths."""
    engine: EngineConfig = EngineConfig()
    reserved_gpu_bytes: int = 0
    """To be left free on the first GPU, beyond the usual margin."""

    @property
    def path(self) -> Path:
        assert self.model.path
        return self.model.path

    @property
    def measured(self) -> Path:
        """The folder for what has been measured of models on this box."""
        return self.cache.with_name("tuning")

    def with_model(self, **changes: object) -> Self:
        return self.model_copy(update={"model": self.model.model_copy(update=changes)})

    def filled(self, settings: Settings) -> Self:
        """With these values for the keys that are still open. What the owner has set always stays."""
        open_keys = {key: value for key, value in settings.items() if key in PLAIN and getattr(self.model, key) is None}
        engine = self.engine.model_copy(update={"sequences": self.engine.sequences or settings.get("sequences")})
        return self.with_model(**open_keys).model_copy(update={"engine": engine})

    def plainly(self) -> Self:
        return self.filled(PLAIN | {"sequences": LEAST_SEQUENCES})


class Fit(Value):
    """A question for the planner."""

    setup: Load
    gpu_bytes: tuple[int, ...] | None = None
    """Plan for imagined GPUs with this much free, in place of the box's own."""
    memory_for_context: int | None = None
    """Also choose the window, for a box with this much memory."""


class Fitted(Value):
    type: Literal["fitted"] = "fitted"
    plan: Plan
    gpus: dict[str, int] = Field(default_factory=dict)
    """The bytes free on each GPU that it could have used."""


class Generate(Value):
    type: Literal["generate"] = "generate"
    request: ChatRequest


class Count(Value):
    type: Literal["count"] = "count"
    request: ChatRequest


class CountTexts(Value):
    type: Literal["count_texts"] = "count_texts"
    texts: list[str]


class Cancel(Value):
    type: Literal["cancel"] = "cancel"


class Stop(Value):
    """Save the cache and exit."""

    type: Literal["stop"] = "stop"


Order = Generate | Count | CountTexts | Cancel | Stop


class Ready(Value):
    type: Literal["ready"] = "ready"
    info: ModelInfo
    device: str
    dialect: str
    notice: str | None = None


class Counts(Value):
    type: Literal["counts"] = "counts"
    counts: list[int]


class Failed(Value):
    type: Literal["failed"] = "failed"
    code: str
    message: str


class Notice(Value):
    """Something for the owner, which belongs to no request."""

    type: Literal["notice"] = "notice"
    message: str | None


Answer = Piece | Fitted | Ready | Counts | Failed | Notice
A = TypeVar("A", bound=Answer)

_ORDERS: TypeAdapter[Order] = TypeAdapter(Annotated[Order, Field(discriminator="type")])
_ANSWERS: TypeAdapter[Answer] = TypeAdapter(Annotated[Answer, Field(discriminator="type")])


def encode(frame: Value) -> bytes:
    try:
        return frame.model_dump_json().encode()
    except PydanticSerializationError:
        raise UsageError("the request holds text that is not valid Unicode, or is nested too deeply") from None


def read_order(body: bytes) -> Order:
    try:
        return _ORDERS.validate_json(body)
    except ValidationError as error:
        raise UsageError(f"the request cannot be passed to the model: {error.errors()[0]['msg']}") from None


def read_answer(body: bytes) -> Answer:
    try:
        return _ANSWERS.validate_json(body)
    except ValidationError as error:
        return Failed(code=ModelError.code, message=f"the model's reply cannot be read: {error.errors()[0]['msg']}")


def expected(kind: type[A], answer: Answer) -> A:
    """The answer that was due, unless the worker failed."""
    if isinstance(answer, Failed):
        raise error_from(answer.code, answer.message)
    assert isinstance(answer, kind)
    return answer
