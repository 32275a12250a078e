"""A model on an OpenAI-compatible server elsewhere on the private network."""

import re
from collections.abc import AsyncGenerator
from pathlib import Path

import httpx2
from pydantic_core import from_json

from appliance.core.chat import ChatRequest, ModelInfo, ModelStatus, Piece, Started, Usage
from appliance.core.config.models import ModelConfig
from appliance.core.errors import ApplianceError, BusyError, ContextError, ModelError, UsageError
from appliance.core.formats.parsing import decode
from appliance.core.io.private_http import PrivateTransport
from appliance.inference.estimate import Estimator, at_least
from appliance.inference.upstream_wire import ReplyReader, request_body

_MOST_STREAMED = 16 * 1024 * 1024
_PROBE_SECONDS = 5
_TOO_LONG = re.compile(r"context[ _](length|size|window)|exceed.{0,40}context|too many tokens|too long", re.IGNORECASE)

_REMEDIES = {401: "; check `api_key_file`", 404: "; check `model`, and that `url` is the part before /chat/completions"}


class Upstream:
    def __init__(self, name: str, config: ModelConfig, config_folder: Path) -> None:
        self._name = name
        self._config = config
        self._url = httpx2.URL(f"{str(config.url).rstrip('/')}/chat/completions")
        self._key_file = config.api_key_file and config_folder / config.api_key_file.expanduser()
        self._estimator = Estimator()
        self._requests = 0
        self._usage = Usage()
        self._notice: str | None = None
        # No proxies and no redirects: either could take the owner's text off the private network.
        self._http = httpx2.AsyncClient(
            trust_env=False,
            timeout=httpx2.Timeout(config.stall_seconds, connect=5),
            transport=PrivateTransport(str(config.url)),
        )

    async def close(self) -> None:
        await self._http.aclose()

    async def answers(self) -> bool:
        """Any answer but a server error will do, since a server need have no route but the one for chat."""
        try:
            url = f"{str(self._config.url).rstrip('/')}/models"
            async with self._http.stream("GET", url, timeout=_PROBE_SECONDS) as response:
                if response.status_code in (502, 503, 504):
                    raise httpx2.HTTPError(f"it answered {response.status_code}")
        except httpx2.HTTPError as error:
            self._failure(str(error) or type(error).__name__)
            return False
        self._notice = None
        return True

    async def info(self) -> ModelInfo:
        return ModelInfo(context=self._config.context, profile=self._config.profile or "standard")

    async def count(self, request: ChatRequest) -> int:
        return self._estimator.request(request)

    async def count_texts(self, texts: list[str]) -> list[int]:
        return [self._estimator.text(text) for text in texts]

    def status(self) -> ModelStatus:
        return ModelStatus(
            name=self._name,
            kind="url",
            loaded=self._notice is None,
            context=self._config.context,
            device=self._url.netloc.decode(),
            requests=self._requests,
            usage=self._usage,
            notice=self._notice,
        )

    async def generate(self, request: ChatRequest) -> AsyncGenerator[Piece, None]:
        if request.dictated is not None:
            raise ModelError(f"model {self._name} is on a server, which cannot weigh a given reply")
        # Some servers drop the start of such a prompt, and answer all the same.
        if (tokens := at_least(request)) >= self._config.context:
            raise ContextError(
                f"the prompt takes at least {tokens} tokens, and model {self._name} has a window of "
                f"{self._config.context}; shorten it, or raise the model's `context`"
            )
        reader = ReplyReader(request)
        self._requests += 1
        try:
            response = await self._send(request)
            try:
                if not response.is_success:
                    raise self._refusal(response.status_code, await anext(response.aiter_text(), ""))
                yield Started()
                async for event in httpx2.EventSource(response):
                    if event.data == "[DONE]":
                        reader.finish = reader.finish or "stop"
                        break
                    chunk = from_json(event.data or "{}")
                    if chunk.get("error"):
                        raise self._refusal(500, str(chunk["error"]))
                    if response.num_bytes_downloaded > _MOST_STREAMED:
                        raise self._failure(f"its reply ran past {_MOST_STREAMED >> 20} MB")
                    for delta in reader.take(chunk):
                        yield delta
            finally:
                await response.aclose()
        except httpx2.ReadTimeout:
            raise self._failure(f"it stalled, silent for {self._config.stall_seconds:g} s") from None
        except (httpx2.HTTPError, OSError) as error:
            raise self._failure(str(error) or type(error).__name__) from None
        except (ValueError, TypeError, AttributeError, LookupError) as error:
            raise self._failure(f"its stream is not in OpenAI's format ({str(error)[:100]})") from None
        finally:
            self._requests -= 1
        if reader.finish is None:
            raise self._failure("its stream broke off before the reply was complete")
        self._notice = None
        deltas, reply = reader.end()
        if request.top_logprobs is not None and reply.logprobs is None and reply.message.content:
            raise UsageError(f"the server of model {self._name} gives no log probabilities")
        for delta in deltas:
            yield delta
        if reader.usage:
            self._estimator.correct(request, reader.usage.prompt_tokens)
        written = self._estimator.text(reply.message.content + "".join(str(c.arguments) for c in reply.message.calls))
        usage = reader.usage or Usage(prompt_tokens=self._estimator.request(request), completion_tokens=written)
        self._usage += usage
        yield reply.model_copy(update={"usage": usage})

    async def _send(self, request: ChatRequest) -> httpx2.Response:
        headers = {}
        if self._key_file:
            try:
                key = decode(self._key_file.read_bytes(), str(self._key_file)).strip()
            except OSError as error:
                raise self._failure(f"cannot read its `api_key_file`, {self._key_file}: {error.strerror}") from None
            if not (key and key.isascii() and key.isprintable()):
                raise self._failure(f"{self._key_file} must hold the key alone, on one line")
            headers["Authorization"] = f"Bearer {key}"
        body = request_body(request, self._config.model or self._name, self._config.sampling)
        return await self._http.send(
            self._http.build_request("POST", self._url, json=body, headers=headers), stream=True
        )

    def _refusal(self, status: int, text: str) -> ApplianceError:
        said = f"it answered {status}: {' '.join(text.split())[:300]}{_REMEDIES.get(status, '')}"
        if status in (400, 413, 500) and _TOO_LONG.search(text):
            return ContextError(f"the prompt is too long for model {self._name}: {said}")
        if status == 429:
            return BusyError(f"model {self._name} is busy: {said}")
        return UsageError(f"model {self._name} refused: {said}") if status in (400, 422) else self._failure(said)

    def _failure(self, cause: str) -> ModelError:
        self._notice = cause
        return ModelError(f"model {self._name} at {self._url.netloc.decode()} failed: {cause}")
