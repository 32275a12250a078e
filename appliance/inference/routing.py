"""Routes: choosing a model by rule, by the judge or by escalation, and spreading requests over a pool of servers."""

from collections.abc import Awaitable, Callable, Iterable, Mapping

from cachetools import LRUCache

from appliance.core.chat import ChatRequest, Model, ModelInfo, ModelStatus, Reply
from appliance.core.config.routes import Choice, RouteConfig, Tally, Work
from appliance.core.errors import ApplianceError, CapError
from appliance.core.judging import Judgement, JudgeRequest
from appliance.inference.alternatives import Alternatives
from appliance.inference.estimate import Estimator

Judge = Callable[[JudgeRequest, str | None], Awaitable[Judgement]]

_CONVERSATIONS = 10_000
_JUDGED_CHARACTERS = 2000


class _Capped(Alternatives):
    def __init__(self, name: str, config: RouteConfig, models: Mapping[str, Model], tally: Tally) -> None:
        super().__init__(name, models.items(), config.fallback)
        self._config, self._tally = config, tally

    def _past_cap(self, model: str) -> str | None:
        caps = (self._config.daily_requests.get(model), self._config.daily_tokens.get(model))
        for cap, used, unit in zip(caps, self._tally.today(self._name, model), ("requests", "tokens"), strict=True):
            if cap is not None and used >= cap:
                return f"{model} has had its {cap} {unit} for today on the route {self._name}"
        return None

    def _begin(self, name: str, request: ChatRequest) -> None:
        if cause := self._past_cap(name):
            raise CapError(cause)
        if name in self._config.daily_requests:
            self._tally.add(self._name, name, 1, 0)

    def _ended(self, name: str, reply: Reply | None) -> None:
        if reply and name in self._config.daily_tokens:
            usage = reply.usage
            self._tally.add(self._name, name, 0, usage.prompt_tokens - usage.cached_tokens + usage.completion_tokens)

    def _unserved(self, name: str) -> None:
        # Otherwise a run that waits for a busy model, or a server that is down, would use up the day's requests.
        if name in self._config.daily_requests and self._tally.today(self._name, name)[0]:
            self._tally.add(self._name, name, -1, 0)

    def status(self) -> ModelStatus:
        statuses = [model.status() for model in self._models.values()]
        return ModelStatus(
            name=self._name,
            kind="route",
            loaded=any(status.loaded for status in statuses),
            context=min(filter(None, (status.context for status in statuses)), default=None),
            device=", ".join(self._models),
            requests=sum(status.requests for status in statuses),
            notice="; ".join(filter(None, map(self._past_cap, self._models))) or None,
        )


class Route(_Capped):
    def __init__(
        self,
        name: str,
        config: RouteConfig,
        models: Mapping[str, Model],
        tally: Tally,
        judge: Judge,
        chosen: str | None,
    ) -> None:
        super().__init__(name, config, models, tally)
        self._judge, self._chosen = judge, chosen if chosen in models else None

    async def choose(self, work: Work) -> Choice:
        config = self._config
        model, reason = await self._wanted(work)
        then = config.escalate[1:] if config.escalate[:1] == (model,) else ()
        if config.fallback and (cause := self._past_cap(model)):
            model, reason = config.fallback, f"the fallback, since {cause}"
            then = tuple(name for name in then if name != model)
        return Choice(route=self._name, model=model, reason=reason, then=then, tries=config.tries)

    async def _wanted(self, work: Work) -> tuple[str, str]:
        config, aside = self._config, ""
        for number, rule in enumerate(config.rules, 1):
            if rule.kind in (None, work.kind) and work.tokens >= rule.min_tokens:
                return rule.model, f"rule {number}: {work.kind}, about {work.tokens} tokens"
        if asked := config.judge:
            question = f"{work.text[-_JUDGED_CHARACTERS:]}\n\n{asked.question}"
            try:
                request = JudgeRequest(question=question, options=(*asked.options,), model=asked.model)
                found = await self._judge(request, work.person)
                said = f"the judge said {found.choice!r} at {found.probabilities[found.choice]:.2f}"
                if found.status == "accepted":
                    return asked.options[found.choice], said
                aside = f"; {said}, {found.doubt}"
            except ApplianceError as error:
                aside = f"; the judge failed: {error}"
        return config.default or config.escalate[0], ("the default" if config.default else "first to try") + aside

    async def _candidates(self, request: ChatRequest) -> Iterable[tuple[str, str]]:
        if self._chosen:
            found = {self._chosen: ""}
        else:
            text = next((message.content for message in reversed(request.messages) if message.role == "user"), "")
            work = Work(kind="chat", text=text, tokens=Estimator().request(request), person=request.person)
            choice = await self.choose(work)
            found = {choice.model: choice.reason} | dict.fromkeys(choice.then, "the next in line")
        if self._config.fallback:
            found.setdefault(self._config.fallback, "the fallback")
        return found.items()

    def _likeliest(self) -> list[Model]:
        first = self._answering or self._chosen or self._config.targets[0]
        return [self._models[name] for name in filter(None, (first, self._config.fallback))]


class ServerPool(_Capped):
    def __init__(self, name: str, config: RouteConfig, models: Mapping[str, Model], tally: Tally) -> None:
        super().__init__(name, config, models, tally)
        self.down: set[str] = set()
        self._homes: LRUCache[int, str] = LRUCache(_CONVERSATIONS)
        """Where each conversation's cache is."""
        self._turns = 0
        self._last_turn = dict.fromkeys(models, 0)

    async def info(self) -> ModelInfo:
        info = await super().info()
        windows = (self._models[name].status().context or info.context for name in self._config.pool)
        return info.model_copy(update={"context": min(windows)})

    async def _candidates(self, request: ChatRequest) -> Iterable[tuple[str, str]]:
        home = self._homes.get(_conversation(request))
        busy = {name: self._models[name].status().requests for name in self._config.pool}
        order = sorted(busy, key=lambda name: (name in self.down, name != home, busy[name], self._last_turn[name]))
        found = {name: "it has this conversation" if name == home else f"least busy, at {busy[name]}" for name in order}
        found |= {name: "it was down, and no other is up" for name in order if name in self.down}
        if self._config.fallback:
            found.setdefault(self._config.fallback, "the fallback")
        # One that was down may be back, but it is tried last, since finding out can take seconds.
        return sorted(found.items(), key=lambda candidate: candidate[0] in self.down)

    def _begin(self, name: str, request: ChatRequest) -> None:
        super()._begin(name, request)
        self._last_turn[name] = self._turns = self._turns + 1
        self._homes[_conversation(request)] = name

    def _ended(self, name: str, reply: Reply | None) -> None:
        super()._ended(name, reply)
        (self.down.discard if reply else self.down.add)(name)

    def _likeliest(self) -> list[Model]:
        return [self._models[name] for name in sorted(self._models, key=self.down.__contains__)]


def _conversation(request: ChatRequest) -> int:
    """A conversation is known by its opening, up to the first thing asked."""
    roles = [message.role for message in request.messages]
    end = roles.index("user") + 1 if "user" in roles else len(roles)
    return hash(tuple(message.content for message in request.messages[:end]))
