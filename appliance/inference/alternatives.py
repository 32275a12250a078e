"""Several models that stand as one: the first that can answer does."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from contextlib import aclosing
from typing import TypeVar

from appliance.core.chat import ChatRequest, Model, ModelInfo, ModelStatus, Piece, Reply, Started
from appliance.core.config.routes import Choice
from appliance.core.errors import ApplianceError, BusyError, CapError, ModelError
from appliance.core.model_errors import ModelSwitchedError, ServerUnavailableError

T = TypeVar("T")


class Alternatives:
    """Implements `Model`."""

    def __init__(self, name: str, models: Iterable[tuple[str, Model]], fallback: str | None = None) -> None:
        """`fallback` is the one of them that a request may not have been prepared for."""
        self._name, self._models, self._fallback = name, dict(models), fallback
        self._answering: str | None = None

    async def _candidates(self, request: ChatRequest) -> Iterable[tuple[str, str]]:
        """Names in the order to try them, each with the reason for it. No reason is nothing to tell."""
        return [(name, "the fallback" if name == self._fallback else "") for name in self._models]

    def _begin(self, name: str, request: ChatRequest) -> None:
        """May refuse, by raising."""

    def _ended(self, name: str, reply: Reply | None) -> None:
        """With None if it failed."""

    def _unserved(self, name: str) -> None:
        """It was busy or failed, before any of its reply."""

    def _likeliest(self) -> list[Model]:
        """In the order to ask them about a request to come, with the one that answered last in front."""
        return [self._models[name] for name in sorted(self._models, key=lambda name: name != self._answering)]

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
        return next(iter(self._models.values())).status()

    async def _check_prepared(self, name: str, request: ChatRequest, reason: str) -> None:
        prepared = request.prepared_for
        if name == self._fallback and prepared is not None and _differ(await self._models[name].info(), prepared):
            self._answering = name
            raise ModelSwitchedError(Choice(route=self._name, model=name, reason=reason or "the fallback"))

    async def generate(self, request: ChatRequest) -> AsyncGenerator[Piece, None]:
        started = spoke = False
        failures: list[ApplianceError] = []
        for name, reason in await self._candidates(request):
            reason = f"{reason or 'the next in line'}, since {failures[-1]}" if failures else reason
            choices = (Choice(route=self._name, model=name, reason=reason),) if reason else ()
            begun = False
            try:
                await self._check_prepared(name, request, reason)
                self._begin(name, request)
                begun = True
                async with aclosing(self._models[name].generate(request)) as pieces:
                    async for piece in pieces:
                        self._answering = name
                        spoke = spoke or not isinstance(piece, Started)
                        if isinstance(piece, Reply):
                            self._ended(name, piece)
                            yield piece.model_copy(update={"routed": (*choices, *piece.routed)})
                        elif spoke or not started:
                            started = True
                            yield piece
                return
            except ModelSwitchedError:
                if begun:
                    self._unserved(name)
                raise
            except (ModelError, CapError, BusyError) as error:
                failures.append(error)
                if isinstance(error, ModelError):
                    self._ended(name, None)
                # Text that has reached the client cannot be taken back.
                if spoke:
                    raise
                if begun:
                    self._unserved(name)
        if not failures:
            raise ModelError(f"{self._name} has no model to use")
        # The caller should wait if any of them is worth waiting for.
        raise next((error for error in failures if isinstance(error, BusyError | ServerUnavailableError)), failures[-1])


def _differ(one: ModelInfo, other: ModelInfo) -> bool:
    """Whether a request must be prepared anew. No two models have quite the same speed."""
    return one.model_copy(update={"tokens_per_second": other.tokens_per_second}) != other
