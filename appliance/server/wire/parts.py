"""What the formats' requests have in common.

Clients add fields all the time, so what is unknown is ignored and named in the response. What is known to change the
result, and cannot be honoured, is refused.
"""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, ConfigDict, Field, field_validator, model_validator
from pydantic_core import from_json

from appliance.core.chat import ChatRequest, Image, Message, ReasoningEffort, Sampling, ToolCall, ToolSpec
from appliance.core.errors import TooLargeError, UsageError
from appliance.core.value import JsonObject, Value
from appliance.server.bodies import MOST_BODY_BYTES
from appliance.server.wire.images import MOST_IMAGES, image_from_base64, image_from_url

NO_ARGUMENTS: JsonObject = {"type": "object", "properties": {}}
MOST_TOOLS = 512
MOST_MESSAGES = 10_000
_MEDIA = ("image", "audio", "video", "file", "document")


class Part(Value):
    """Clients send null for what they leave out, and echo back fields of their own."""

    model_config = ConfigDict(extra="ignore")

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data


class Options(Part):
    """A group of settings. Those that it does not know are named in the response."""

    model_config = ConfigDict(extra="allow")

    without_effect: ClassVar[tuple[str, ...]] = ()
    """Not even named, since they cannot change the result."""
    only_as: ClassVar[JsonObject] = {}
    """Accepted with this value alone."""

    @model_validator(mode="before")
    @classmethod
    def _honourable(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        for name, value in cls.only_as.items():
            if data.get(name) not in (None, value):
                allowed = "" if value is None else f", other than as {value!r}"
                raise ValueError(f"`{name}` is not supported{allowed}")
        return {key: value for key, value in data.items() if key not in (*cls.without_effect, *cls.only_as)}


class Body(Options):
    model: str | None = None
    stream: bool = False


class Unknown(Part):
    """A tool, an item or a block of a type that is passed over."""

    type: str


class UnknownContent(Unknown):
    @field_validator("type")
    @classmethod
    def _is_no_attachment(cls, kind: str) -> str:
        if any(medium in kind for medium in _MEDIA):
            raise ValueError(f"only text, images and PDFs are supported, and this is a part of type {kind[:40]}")
        return kind


def ignored_in(value: object, path: str = "") -> Iterator[str]:
    """The names of all that a request holds and that is not acted on."""
    prefix = f"{path}." if path else ""
    if isinstance(value, list):
        for item in value:
            yield from ignored_in(item, path)
    elif isinstance(value, Unknown):
        yield prefix + value.type
    elif isinstance(value, Part):
        yield from (prefix + name for name in value.model_extra or ())
        for name in type(value).model_fields:
            yield from ignored_in(getattr(value, name), prefix + name)


def by_type(kinds: Mapping[str, type[Part]], untyped: str, other: type[Unknown] = Unknown) -> BeforeValidator:
    """Reads an object as the class that its `type` names. One with no `type` is taken to have `untyped`."""

    def read(data: Any) -> Any:
        if not isinstance(data, dict):
            raise ValueError("must be an object")
        if not isinstance(kind := data.get("type") or untyped, str):
            raise ValueError("`type` must be a string")
        return kinds.get(kind, other).model_validate(data | {"type": kind})

    return BeforeValidator(read)


def as_parts(content: Any) -> Any:
    """Plain text stands for a list of one text part."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


def _unless_negative(limit: Any) -> Any:
    return None if isinstance(limit, int) and limit < 0 else limit


def _without_token_ids(given: Any) -> Any:
    if isinstance(given, list) and any(isinstance(item, int | list) for item in given):
        raise ValueError(
            "token ids are not taken, since they belong to another model's tokenizer; send text "
            "(in LangChain, set check_embedding_ctx_length=False)"
        )
    return _as_list(given)


def _highest_as_xhigh(effort: Any) -> Any:
    return "xhigh" if effort in ("max", "ultra") else effort


Effort = Annotated[ReasoningEffort | None, BeforeValidator(_highest_as_xhigh)]
Stops = Annotated[list[str], BeforeValidator(_as_list)]
Texts = Annotated[list[str], BeforeValidator(_without_token_ids)]
"""A text, or a list of them."""
TokenLimit = Annotated[Annotated[int, Field(ge=1, lt=2**31)] | None, BeforeValidator(_unless_negative)]
"""For llama.cpp's and Ollama's clients, a negative limit is none."""


class Text(Part):
    text: str = ""


class Picture(Part):
    @abstractmethod
    def image(self) -> Image: ...


class _Location(Part):
    url: str


class PictureAtUrl(Picture):
    image_url: _Location | str = ""

    def image(self) -> Image:
        return image_from_url(self.image_url if isinstance(self.image_url, str) else self.image_url.url)


class FileData(Picture):
    file_data: str = ""

    def image(self) -> Image:
        data = self.file_data
        return image_from_url(data) if data.startswith("data:") or not data else image_from_base64(data)


def message_of(role: Literal["system", "developer", "user", "assistant", "tool"], parts: Sequence[Part]) -> Message:
    return Message(
        role="system" if role == "developer" else role,
        content="\n".join(part.text for part in parts if isinstance(part, Text)),
        images=tuple(part.image() for part in parts if isinstance(part, Picture)),
    )


class Function(Part):
    name: str = Field(min_length=1, max_length=128)
    description: str = ""
    parameters: JsonObject = NO_ARGUMENTS

    def ours(self) -> ToolSpec:
        return ToolSpec(name=self.name, description=self.description, parameters=self.parameters)


class Schema(Part):
    body: JsonObject = Field(default_factory=lambda: {"type": "object"}, alias="schema")


class SamplingOptions(Options, Sampling):
    """Also takes the spellings of llama.cpp, vLLM and Ollama."""

    model_config = ConfigDict(extra="allow")

    repetition_penalty: float | None = Field(None, gt=0, le=10)

    @field_validator("top_k", mode="before")
    @classmethod
    def _off_if_negative(cls, top_k: Any) -> Any:
        return 0 if isinstance(top_k, int) and top_k < 0 else top_k

    @field_validator("seed")
    @classmethod
    def _random_if_minus_one(cls, seed: int | None) -> int | None:
        return None if seed == -1 else seed

    @field_validator("repeat_penalty", "repetition_penalty", mode="before")
    @classmethod
    def _off_if_zero(cls, penalty: Any) -> Any:
        return 1 if penalty == 0 else penalty

    def sampling(self) -> Sampling:
        given = {name: getattr(self, name) for name in Sampling.model_fields}
        return Sampling(**given | {"repeat_penalty": self.repeat_penalty or self.repetition_penalty})


def past_call(call_id: str, name: str, arguments: object) -> ToolCall:
    """A cut-off call in the history must not wedge the conversation that holds it."""
    try:
        arguments = from_json(arguments or "{}", allow_inf_nan=False) if isinstance(arguments, str) else arguments
    except ValueError:
        arguments = None
    return ToolCall(id=call_id, name=name, arguments=arguments if isinstance(arguments, dict) else {})


def checked(request: ChatRequest, stop: Sequence[str] = ()) -> ChatRequest:
    names, messages = [tool.name for tool in request.tools], request.messages
    if request.only_tool not in (None, *names) or (request.tool_choice == "required" and not names):
        raise UsageError("`tool_choice` asks for a tool that is not in `tools`")
    if len(names) > MOST_TOOLS:
        raise UsageError(f"there may be up to {MOST_TOOLS} tools")
    if len(stop) > 64 or any(len(text) > 256 for text in stop):
        raise UsageError("there may be up to 64 stop strings of up to 256 characters")
    if not messages and request.completion is None:
        raise UsageError("there are no messages to answer")
    if any(message.images for message in messages if message.role not in ("user", "tool")):
        raise UsageError("only the user's messages and the results of tools may hold images")
    if sum(len(message.images) for message in messages) > MOST_IMAGES:
        raise TooLargeError(f"a request may hold up to {MOST_IMAGES} images")
    if len(request.model_dump_json(exclude={"messages": {"__all__": {"images"}}})) > MOST_BODY_BYTES:
        raise TooLargeError(f"apart from its images, a request may take up to {MOST_BODY_BYTES >> 20} MB")
    return request.model_copy(update={"stop": tuple(filter(None, stop))})
