"""Several models that stand as one: the first that can answer does."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from contextlib import aclosing
from typing import TypeVar

from appliance.core.chat import ChatRequest, Model, ModelInfo, ModelStatus, Piece, Reply, Started
from appliance.core.config.routes import Choice
from appliance.core.errors import ApplianceError, BusyError, CapError, ModelError

T = TypeVar("T")


class Alternatives:
    """Implements `Model`."""

    def __init__(self, name: str, models: Iterable[tuple[str, Model]]) -> None:
        self._name, self._models = name, dict(models)

    async def _candidates(self, request: ChatRequest) -> Iterable[tuple[str, str]]:
        """Names in the order to try them, each with the reason for it. No reason is nothing to tell."""
        return [(name, "the fallback" if at else "") for at, name in enumerate(self._models)]

    def _begin(self, name: str, request: ChatRequest) -> None:
        """May refuse, by raising."""

    def _ended(self, name: str, reply: Reply | None) -> None:
        """With None if it failed."""

    def _unserved(self, name: str) -> None:
        """It was busy or failed, before any of its reply."""

    def _likeliest(self) -> list[Model]:
        return list(self._models.values())

    async def _first(self, question: Callable[[Model], Awaitable[T]]) -> T:
        *others, last = self._likeliest()
        for model in others:
            try:
                return await question(model)
            except ModelError:
                continue
        return await question(last)

    async def info(self) -> ModelInfo:
        return await self._first(lambda model: model.info())

    async def count(self, request: ChatRequest) -> int:
        return await self._first(lambda model: model.count(request))

    async def count_texts(self, texts: list[str]) -> list[int]:
        return await self._first(lambda model: model.count_texts(texts))

    def status(self) -> ModelStatus:
        return self._likeliest()[0].status()

    async def generate(self, request: ChatRequest) -> AsyncGenerator[Piece, None]:
        started = spoke = False
        failure: ApplianceError | None = None
        for name, reason in await self._candidates(request):
            reason = f"{reason}, since {failure}" if failure else reason
            choices = (Choice(route=self._name, model=name, reason=reason),) if reason else ()
            begun = False
            try:
                self._begin(name, request)
                begun = True
                async with aclosing(self._models[name].generate(request)) as pieces:
                    async for piece in pieces:
                        spoke = spoke or not isinstance(piece, Started)
                        if isinstance(piece, Reply):
                            self._ended(name, piece)
                            yield piece.model_copy(update={"routed": (*choices, *piece.routed)})
                        elif spoke or not started:
                            started = True
                            yield piece
                return
            except (ModelError, CapError, BusyError) as error:
                if isinstance(failure := error, ModelError):
                    self._ended(name, None)
                # Text that has reached the client cannot be taken back.
                if spoke:
                    raise
                if begun:
                    self._unserved(name)
        raise failure or ModelError(f"{self._name} has no model to use")
