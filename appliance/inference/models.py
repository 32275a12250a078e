"""The configured models by name, whichever kind they are."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from typing import TypeVar

from appliance.core.chat import ChatRequest, Model, ModelInfo, ModelStatus, Piece, Started
from appliance.core.config import Config
from appliance.core.errors import ModelError, NotFoundError
from appliance.core.home import Home
from appliance.inference.engine.pool import Pool
from appliance.inference.upstream import Upstream

T = TypeVar("T")


class _WithFallback:
    def __init__(self, first: Model, second: Model) -> None:
        self._first = first
        self._second = second

    async def _either(self, question: Callable[[Model], Awaitable[T]]) -> T:
        try:
            return await question(self._first)
        except ModelError:
            return await question(self._second)

    async def info(self) -> ModelInfo:
        return await self._either(lambda model: model.info())

    async def count(self, request: ChatRequest) -> int:
        return await self._either(lambda model: model.count(request))

    async def count_texts(self, texts: list[str]) -> list[int]:
        return await self._either(lambda model: model.count_texts(texts))

    def status(self) -> ModelStatus:
        return self._first.status()

    async def generate(self, request: ChatRequest) -> AsyncGenerator[Piece, None]:
        started = spoke = False
        for model in (self._first, self._second):
            try:
                async with aclosing(model.generate(request)) as pieces:
                    async for piece in pieces:
                        spoke = spoke or not isinstance(piece, Started)
                        if spoke or not started:
                            started = True
                            yield piece
                return
            except ModelError:
                # Text that has reached the client cannot be taken back.
                if spoke or model is self._second:
                    raise


class ModelSet:
    def __init__(self, home: Home, config: Config) -> None:
        self._config = config
        self._pool = Pool(home, config)
        self._upstreams = {
            name: Upstream(name, model, home.config) for name, model in config.models.items() if model.url
        }
        self.default = config.default_model or next(iter(config.models), None)

    def get(self, name: str | None) -> Model:
        name = name or self.default
        if name is None or name not in self._config.models:
            known = f"choose from {', '.join(self._config.models)}" if self._config.models else "run `appliance init`"
            raise NotFoundError(f"there is no model {name!r}; {known}")
        fallback = self._config.models[name].fallback
        return _WithFallback(self._alone(name), self._alone(fallback)) if fallback else self._alone(name)

    def check(self, name: str) -> None:
        """Raise if the model's file is unusable, without loading it."""
        if name not in self._upstreams:
            self._pool.check(name)

    def statuses(self) -> list[ModelStatus]:
        return [self._alone(name).status() for name in self._config.models]

    async def close(self) -> None:
        await self._pool.close()
        for upstream in self._upstreams.values():
            await upstream.close()

    def _alone(self, name: str) -> Model:
        return self._upstreams.get(name) or self._pool.model(name)
