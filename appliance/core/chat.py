"""One request to a model and its reply: the same for the embedded engine and for a server on the network."""

import base64
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Literal, Protocol, Self

from pydantic import Field

from appliance.core.config.routes import Choice, Work
from appliance.core.errors import ModelError
from appliance.core.value import JsonObject, Value

ReasoningEffort = Literal["none", "minimal", "low", "medium", "high", "xhigh"]
PDF = "application/pdf"


class ToolSpec(Value):
    name: str
    description: str = ""
    parameters: JsonObject = Field(default_factory=lambda: {"type": "object", "properties": {}})


class ToolCall(Value):
    """Always whole: a call that was cut off or is not JSON never becomes one of these."""

    id: str
    name: str
    arguments: JsonObject


class Image(Value):
    media_type: str
    """Such as image/png. A client may also attach a PDF, which every model is given as text."""
    data: str
    """The file's bytes, in base64."""

    @classmethod
    def of(cls, media_type: str, content: bytes) -> Self:
        return cls(media_type=media_type, data=base64.b64encode(content).decode())

    @property
    def content(self) -> bytes:
        return base64.b64decode(self.data)


class Message(Value):
    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    call_id: str | None = None
    """For a tool message, the call that it answers."""
    verbatim: str | None = None
    """For an assistant message, the engine's own record of the tokens that it generated. Opaque to everyone else."""
    images: tuple[Image, ...] = Field((), exclude_if=lambda images: not images)
    """For a user or tool message. The model is shown them before the text."""


class Sampling(Value):
    """A field left as None takes the model family's default."""

    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, ge=0, le=1)
    top_k: int | None = Field(None, ge=0, lt=2**31)
    min_p: float | None = Field(None, ge=0, le=1)
    presence_penalty: float | None = Field(None, ge=-2, le=2)
    frequency_penalty: float | None = Field(None, ge=-2, le=2)
    repeat_penalty: float | None = Field(None, gt=0, le=10, exclude_if=lambda penalty: penalty is None)
    seed: int | None = None

    def over(self, defaults: Self) -> Self:
        return defaults.model_copy(update=self.model_dump(exclude_none=True))


class Completion(Value):
    """Text to be continued as it stands, with no chat template."""

    prompt: str
    suffix: str | None = None
    """What follows the text to be written, for a model that can fill in the middle."""


class ModelInfo(Value):
    context: int
    profile: str = "plain"
    """The harness profile, from the config or else the model's family."""
    patterns: bool = False
    """It runs in the embedded engine, so a grammar can hold its reply."""
    vision: bool = False
    """The model itself sees images."""
    tokens_per_second: float | None = None
    """How fast it writes one reply, as measured on this box. None for a model on a server."""


class ChatRequest(Value):
    messages: tuple[Message, ...] = ()
    completion: Completion | None = None
    """In place of messages and tools."""
    tools: tuple[ToolSpec, ...] = ()
    tool_choice: Literal["auto", "none", "required"] = "auto"
    only_tool: str | None = None
    """With `required`, the one tool that may be called. The others stay in the prompt, so the cache holds."""
    barred_tools: tuple[str, ...] = ()
    """Tools that may not be called now. They too stay in an embedded model's prompt."""
    parallel_calls: bool = True
    distinct_calls: bool = False
    """A reply ends at a call whose arguments go round in a circle, or that repeats another in the embedded engine."""
    json_schema: JsonObject | None = None
    """Holds the reply's text to this schema."""
    top_logprobs: int | None = None
    """If given, the reply has each token's log probability, with this many of the likeliest."""
    cheap_logprobs: bool = False
    """Only where they cost nothing: a token that a grammar forces counts as certain, and a server may give none."""
    dictated: str | None = None
    """For the embedded engine: the reply is this text, so that its log probabilities can be read."""
    max_tokens: int | None = None
    """For the whole reply, reasoning included. None is whatever the context has left."""
    reasoning_tokens: int | None = None
    """0 turns reasoning off. None is the model's configured budget."""
    reasoning_effort: ReasoningEffort | None = None
    """For a template that takes one. `reasoning_tokens` is still the limit."""
    template_arguments: JsonObject = Field(default_factory=dict)
    """Further variables for the chat template, which clients send as `chat_template_kwargs`."""
    stop: tuple[str, ...] = ()
    sampling: Sampling = Sampling()
    background: bool = False
    """Yields to requests that a person is waiting for."""
    person: str | None = Field(None, exclude_if=lambda person: person is None)
    """Whose request it is, so that it shares no cached prompt with anyone else's. None is the owner."""
    prepared_for: ModelInfo | None = None
    """If given, a fallback that differs from this is not asked, and `ModelSwitchedError` is raised."""

    @property
    def open_tools(self) -> tuple[ToolSpec, ...]:
        wanted = (tool for tool in self.tools if self.only_tool in (None, tool.name))
        return tuple(tool for tool in wanted if tool.name not in self.barred_tools)


class Usage(Value):
    prompt_tokens: int = 0
    cached_tokens: int = 0
    completion_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            prompt_tokens=self.prompt_tokens + other.prompt_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            completion_tokens=self.completion_tokens + other.completion_tokens,
        )


class Effort(Value):
    """What a reply cost the embedded engine."""

    prompt_seconds: float = 0
    generation_seconds: float = 0
    forced_tokens: int = 0
    drafted_tokens: int = 0
    accepted_tokens: int = 0
    cache_source: Literal["none", "memory", "disk"] = "none"
    cache_miss: str | None = None
    """Why tokens had to be computed, unless the prompt simply extended a cached one."""


class TokenChance(Value):
    """In OpenAI's wire format."""

    token: str
    logprob: float
    bytes: tuple[int, ...] | None = None


class ChosenToken(TokenChance):
    top_logprobs: tuple[TokenChance, ...] = ()


class Started(Value):
    """The request was accepted: refusals (too long, a full queue, a bad schema) are raised before this."""

    type: Literal["started"] = "started"


class TextDelta(Value):
    type: Literal["text"] = "text"
    text: str
    reasoning: bool = False


class Reply(Value):
    type: Literal["reply"] = "reply"
    message: Message
    finish: Literal["stop", "calls", "length"]
    usage: Usage = Usage()
    effort: Effort | None = None
    malformed: str | None = None
    """What was wrong with a call that had to be dropped, in words that the model can act on."""
    written_call: str | None = None
    """A declared tool that the answer spells a call to. The call was not made: it may be meant, or an example."""
    stopped_by: str | None = None
    """The stop string that ended it, where that is known."""
    logprobs: tuple[ChosenToken, ...] | None = None
    routed: tuple[Choice, ...] = ()


Piece = Started | TextDelta | Reply


async def whole_reply(pieces: AsyncGenerator[Piece, None]) -> Reply:
    async with aclosing(pieces):
        async for piece in pieces:
            if isinstance(piece, Reply):
                return piece
    raise ModelError("the model ended without a reply")


class Tuning(Value):
    """The settings that the engine chose for a model on this box. Those that the owner has set are not among them."""

    state: Literal["guessed", "running", "measured"]
    settings: dict[str, bool | int]
    """By their keys in config.toml."""
    reading_gain: float | None = None
    """How many times as fast it reads with them as without, once measured."""
    writing_gain: float | None = None


class ModelStatus(Value):
    name: str
    title: str | None = None
    """What the model is: its file's name, or its name on its server."""
    kind: Literal["embedded", "url", "route"]
    loaded: bool
    context: int | None = None
    device: str | None = None
    """The device really in use, such as "CPU, 4 threads" or "CUDA0, 33 of 33 layers"."""
    dialect: str | None = None
    prompt_tokens_per_second: float | None = None
    tokens_per_second: float | None = None
    tuning: Tuning | None = None
    cache_hit_rate: float | None = None
    requests: int = 0
    """Running or queued now."""
    usage: Usage | None = None
    """Since the daemon started."""
    notice: str | None = None
    """Something that the owner should know, such as an idle GPU or why the last load failed."""


class Model(Protocol):
    async def info(self) -> ModelInfo:
        """Where there is a fallback, this describes the model that is answering."""

    async def count(self, request: ChatRequest) -> int:
        """The prompt's length in tokens: exact for an embedded model, and a safe estimate for any other."""

    async def count_texts(self, texts: list[str]) -> list[int]: ...

    def generate(self, request: ChatRequest) -> AsyncGenerator[Piece, None]:
        """Yield `Started`, then text, then one `Reply`. Closing the generator cancels the request."""

    def status(self) -> ModelStatus:
        """Answers at once, and never loads the model."""


class Models(Protocol):
    def get(self, name: str | None, chosen: str | None = None) -> Model:
        """The named model, or the default one. It keeps to `chosen`, a route's model or a fallback, while it can."""

    async def choose(self, name: str, work: Work) -> Choice | None:
        """Where a route sends this work. None for a model, and for a pool, which chooses at each request."""
