"""A model on an OpenAI-compatible server elsewhere on the private network."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import httpx2
from pydantic_core import from_json

from appliance.core.chat import ChatRequest, ModelInfo, ModelStatus, Piece, Reply, Started, TextDelta, Usage
from appliance.core.config.models import ModelConfig
from appliance.core.errors import ApplianceError, ContextError, ModelError, UsageError
from appliance.core.formats.parsing import decode
from appliance.core.io.private_http import PrivateTransport
from appliance.core.model_errors import (
    CountedContextError,
    NoVisionError,
    ServerBusyError,
    ServerUnavailableError,
    ServerUnreachableError,
)
from appliance.core.value import JsonObject
from appliance.inference.estimate import Estimator, at_least
from appliance.inference.upstream_probe import ListedModel, find_listed
from appliance.inference.upstream_refusal import Refusal
from appliance.inference.upstream_reply import ReplyReader
from appliance.inference.upstream_request import chat_fields, common_body

_MOST_STREAMED = 16 * 1024 * 1024
_MOST_LISTED = 1024 * 1024
_PROBE_SECONDS = 5
_UNAVAILABLE = (502, 503, 504, 529)
_REMEDIES = {401: "; check `api_key_file`", 404: "; check `model`, and that `url` is the part before /chat/completions"}


@dataclass
class _Speed:
    tokens: int = 0
    seconds: float = 0

    def add(self, tokens: int, seconds: float) -> None:
        if tokens > 0:
            self.tokens += tokens
            self.seconds += seconds

    @property
    def per_second(self) -> float | None:
        return round(self.tokens / self.seconds, 1) if self.seconds else None


class Upstream:
    def __init__(self, name: str, config: ModelConfig, config_folder: Path) -> None:
        self._name = name
        self._config = config
        self._remote_name = config.model or name
        self._url = str(config.url).rstrip("/")
        self._address = httpx2.URL(self._url).netloc.decode()
        self._key_file = config.api_key_file and config_folder / config.api_key_file.expanduser()
        self._estimator = Estimator()
        self._listed = ListedModel()
        self._sees = True
        """Until its server says otherwise."""
        self._requests = 0
        self._usage = Usage()
        self._reading, self._writing = _Speed(), _Speed()
        self._failure: ModelError | None = None
        self._notice: str | None = None
        # No proxies and no redirects: either could take the owner's text off the private network.
        self._http = httpx2.AsyncClient(
            trust_env=False,
            timeout=httpx2.Timeout(config.stall_seconds, connect=5),
            transport=PrivateTransport(self._url),
        )

    async def close(self) -> None:
        await self._http.aclose()

    async def probe(self, seconds: float = _PROBE_SECONDS) -> bool:
        """Whether the server is up. It need have no route but the one for chat, so a 404 will do."""
        try:
            with self._failures_named():
                async with asyncio.timeout(seconds):
                    listing = await self._listing()
        except ApplianceError:
            return False
        self._listed = find_listed(listing, self._remote_name)
        if self._listed.modalities is not None:
            self._sees = "image" in self._listed.modalities
        # A probe cannot show that any other failure, such as a wrong name of the model, has been mended.
        if isinstance(self._failure, ServerUnreachableError | ServerUnavailableError):
            self._failure = self._notice = None
        return True

    async def info(self) -> ModelInfo:
        vision = self._sees if self._config.vision is None else self._config.vision
        return ModelInfo(context=self._config.context, profile=self._config.profile or "standard", vision=vision)

    async def count(self, request: ChatRequest) -> int:
        return self._estimator.request(request)

    async def count_texts(self, texts: list[str]) -> list[int]:
        return [self._estimator.text(text) for text in texts]

    def status(self) -> ModelStatus:
        notice, window, usage = self._notice, self._listed.window, self._usage
        if notice is None and window and window != self._config.context:
            notice = f"its server has a window of {window} tokens, and its `context` is {self._config.context}"
        return ModelStatus(
            name=self._name,
            title=self._remote_name,
            kind="url",
            loaded=self._failure is None,
            context=self._config.context,
            device=self._address,
            prompt_tokens_per_second=self._reading.per_second,
            tokens_per_second=self._writing.per_second,
            cache_hit_rate=round(usage.cached_tokens / usage.prompt_tokens, 3) if usage.prompt_tokens else None,
            requests=self._requests,
            usage=usage,
            notice=notice,
        )

    async def generate(self, request: ChatRequest) -> AsyncGenerator[Piece, None]:
        self._check(request)
        reader, began = ReplyReader(request), time.monotonic()
        self._requests += 1
        try:
            with self._failures_named():
                async with aclosing(await self._accepted(request)) as response:
                    self._failure = self._notice = None
                    yield Started()
                    async with aclosing(self._read(response, reader, request)) as deltas:
                        async for delta in deltas:
                            yield delta
                held, reply = reader.end()
        finally:
            self._requests -= 1
        needs_logprobs = request.top_logprobs is not None and not request.cheap_logprobs
        if needs_logprobs and reply.logprobs is None and reply.message.content:
            raise UsageError(f"the server of model {self._name} gives no log probabilities")
        usage = self._account(request, reader, reply, began)
        for delta in held:
            yield delta
        yield reply.model_copy(update={"usage": usage})

    def _check(self, request: ChatRequest) -> None:
        if request.dictated is not None:
            raise ModelError(f"model {self._name} is on a server, which cannot weigh a given reply")
        # Some servers drop the start of such a prompt, and answer all the same.
        if (tokens := at_least(request)) >= self._config.context:
            raise ContextError(
                f"the prompt takes at least {tokens} tokens, and model {self._name} has a window of "
                f"{self._config.context}; shorten it, or raise the model's `context`"
            )

    async def _accepted(self, request: ChatRequest) -> httpx2.Response:
        """The open stream. A request is sent again only with a field dropped or its limit lowered, so this ends."""
        url, body = await self._addressed(request)
        while True:
            sent = self._http.build_request("POST", url, json=body, headers=await self._headers())
            response = await self._http.send(sent, stream=True)
            if response.is_success:
                return response
            async with aclosing(response):
                text = await anext(response.aiter_text(), "")
            refusal = Refusal(response.status_code, text, response.headers.get("retry-after", ""))
            room = self._config.context - self._estimator.request(request)
            if refusal.is_overflow and 0 < room < (body.get("max_tokens") or 0):
                # vLLM refuses a limit that the window has no room for, and coding agents always ask for one.
                body["max_tokens"] = room
            elif field := refusal.unwanted_field(body):
                del body[field]
            elif request.cheap_logprobs and "logprobs" in body and refusal.blames_request:
                del body["logprobs"], body["top_logprobs"]
            else:
                raise self._error_for(refusal, request)

    async def _addressed(self, request: ChatRequest) -> tuple[str, JsonObject]:
        completion, body = request.completion, common_body(request, self._remote_name, self._config)
        if completion is None:
            return f"{self._url}/chat/completions", body | chat_fields(request, self._config)
        if completion.suffix is not None and await self.probe() and self._listed.owned_by == "llamacpp":
            # llama-server fills in the middle only on a route of its own.
            around = {"input_prefix": completion.prompt, "input_suffix": completion.suffix}
            return f"{self._url.removesuffix('/v1')}/infill", body | around
        # Without a limit, vLLM would stop after 16 tokens.
        return f"{self._url}/completions", {"max_tokens": None} | body | completion.model_dump(exclude_none=True)

    async def _read(
        self, response: httpx2.Response, reader: ReplyReader, request: ChatRequest
    ) -> AsyncGenerator[TextDelta, None]:
        async for event in httpx2.EventSource(response):
            if event.data == "[DONE]":
                reader.finish = reader.finish or "stop"
                break
            chunk = from_json(event.data or "{}")
            if error := chunk.get("error"):
                code = error.get("code") if isinstance(error, dict) else None
                raise self._error_for(Refusal(code if isinstance(code, int) else 500, event.data), request)
            if response.num_bytes_downloaded > _MOST_STREAMED:
                raise self._failed(f"its reply ran past {_MOST_STREAMED >> 20} MB")
            for delta in reader.take(chunk):
                yield delta
            if reader.circling:
                break
        # vLLM ends a reply that it could not finish with one of the last two.
        if reader.finish in (None, "abort", "error"):
            raise self._failed("its stream broke off before the reply was complete")

    def _account(self, request: ChatRequest, reader: ReplyReader, reply: Reply, began: float) -> Usage:
        if usage := reader.usage:
            self._estimator.correct(request, usage.prompt_tokens)
        else:
            written = reply.message.content + "".join(str(call.arguments) for call in reply.message.calls)
            usage = Usage(
                prompt_tokens=self._estimator.request(request), completion_tokens=self._estimator.text(written)
            )
        if reader.first_token_at is not None:
            self._reading.add(usage.prompt_tokens - usage.cached_tokens, reader.first_token_at - began)
            self._writing.add(usage.completion_tokens - 1, time.monotonic() - reader.first_token_at)
        if request.person:
            # The server has one cache for everyone, so the count would tell how far a guess matches another's prompt.
            usage = usage.model_copy(update={"cached_tokens": 0})
        self._usage += usage
        return usage

    async def _listing(self) -> bytes:
        async with self._http.stream("GET", f"{self._url}/models", headers=await self._headers()) as response:
            if response.status_code in _UNAVAILABLE:
                raise self._failed(f"it answered {response.status_code}", ServerUnavailableError)
            if response.status_code == 401:
                self._failed(f"it answered 401{_REMEDIES[401]}")
            listing = b""
            async for chunk in response.aiter_bytes():
                listing += chunk
                if len(listing) > _MOST_LISTED:
                    break
            return listing

    async def _headers(self) -> dict[str, str]:
        if not self._key_file:
            return {}
        try:
            key = decode(await asyncio.to_thread(self._key_file.read_bytes), str(self._key_file)).strip()
        except OSError as error:
            raise self._failed(f"cannot read its `api_key_file`, {self._key_file}: {error.strerror}") from None
        if not (key and key.isascii() and key.isprintable()):
            raise self._failed(f"{self._key_file} must hold the key alone, on one line")
        return {"Authorization": f"Bearer {key}"}

    @contextmanager
    def _failures_named(self) -> Iterator[None]:
        try:
            yield
        except httpx2.ReadTimeout:
            raise self._failed(f"it stalled, silent for {self._config.stall_seconds:g} s") from None
        except (httpx2.ConnectError, httpx2.ConnectTimeout, TimeoutError) as error:
            raise self._failed(str(error) or "it did not answer in time", ServerUnreachableError) from None
        except (httpx2.HTTPError, OSError) as error:
            raise self._failed(str(error) or type(error).__name__) from None
        except (ValueError, TypeError, AttributeError, LookupError) as error:
            raise self._failed(f"its stream is not in OpenAI's format ({str(error)[:100]})") from None

    def _error_for(self, refusal: Refusal, request: ChatRequest) -> ApplianceError:
        status = refusal.status
        said = f"it answered {status}: {refusal.message}{_REMEDIES.get(status, '')}"
        if refusal.is_overflow:
            message = f"the prompt is too long for model {self._name}: {said}"
            return CountedContextError(message, *refusal.counts) if refusal.counts else ContextError(message)
        if refusal.is_about_images and any(message.images for message in request.messages):
            self._sees = False
            return NoVisionError(f"model {self._name} takes no images: {said}")
        if status == 429:
            return ServerBusyError(f"model {self._name} is busy: {said}", refusal.retry_after)
        if status in (400, 422, 501):
            return UsageError(f"model {self._name} refused: {said}")
        if status in _UNAVAILABLE:
            return self._failed(said, partial(ServerUnavailableError, retry_after=refusal.retry_after))
        return self._failed(said)

    def _failed(self, cause: str, kind: Callable[[str], ModelError] = ModelError) -> ModelError:
        self._notice = cause
        self._failure = kind(f"model {self._name} at {self._address} failed: {cause}")
        return self._failure
