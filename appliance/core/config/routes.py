"""A model's name can stand for a route: a way to choose among models. The descriptions are the config reference."""

from typing import Literal, Protocol, Self

from pydantic import Field, ValidationError, model_validator

from appliance.core.judging import JudgeRequest
from appliance.core.value import Value

Kind = Literal["chat", "run", "ask", "task", "delegate", "verify", "workflow"]


class Work(Value):
    """What a route knows of a request when it chooses."""

    kind: Kind
    text: str
    tokens: int
    person: str | None = None


class Choice(Value):
    route: str
    model: str
    reason: str
    then: tuple[str, ...] = ()
    """Those that take over, in turn, if the work fails."""
    tries: int = 1


class RouteRule(Value):
    model: str = Field(description="The model or pool to use, if the rest holds.")
    kind: Kind | None = Field(None, description="chat, run, ask, task, delegate, verify or workflow.")
    min_tokens: int = Field(0, ge=0, description="The prompt, or a run's task, is at least this long, by estimate.")


class RouteJudge(Value):
    question: str = Field(min_length=1, description="Asked about the request's text.")
    options: dict[str, str] = Field(min_length=2, description="Each answer, with the model that it leads to.")
    model: str | None = Field(None, description="The model that judges. By default `judge.model`.")

    @model_validator(mode="after")
    def _can_be_asked(self) -> Self:
        try:
            JudgeRequest(question=self.question, options=(*self.options,))
        except ValidationError:
            raise ValueError("give at most 26 options, all different, each of 1 to 200 characters") from None
        return self


class RouteConfig(Value):
    rules: tuple[RouteRule, ...] = Field((), description="The first that holds decides.")
    judge: RouteJudge | None = Field(None, description="Asked if no rule holds. An unsure answer takes `default`.")
    default: str | None = Field(None, description="Taken when neither decides.")
    escalate: tuple[str, ...] = Field((), description="Or: each takes over a run from a clean stage if one fails.")
    tries: int = Field(1, ge=1, description="With `escalate`: failed checks before the next takes over.")
    pool: tuple[str, ...] = Field((), description="Or: servers of the same model, to spread requests over.")
    fallback: str | None = Field(None, description="Taken when the choice cannot be reached, or is past its cap.")
    daily_requests: dict[str, int] = Field(default_factory=dict, description="By model: its most requests a day.")
    daily_tokens: dict[str, int] = Field(default_factory=dict, description="By model: its most tokens a day.")

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if bool(self.default) + bool(self.escalate) + bool(self.pool) != 1:
            raise ValueError("give one of `default`, `escalate` and `pool`")
        if self.pool and (self.rules or self.judge):
            raise ValueError("a pool has no rules and no judge; name it in another route that has")
        if stray := {*self.daily_requests, *self.daily_tokens} - {*self.targets}:
            raise ValueError(f"there is a cap for {min(stray)}, which this route never uses")
        return self

    @property
    def targets(self) -> list[str]:
        named = [rule.model for rule in self.rules] + list(self.judge.options.values() if self.judge else ())
        return list(dict.fromkeys(filter(None, [self.default, *self.escalate, *self.pool, *named, self.fallback])))


class Tally(Protocol):
    def today(self, route: str, model: str) -> tuple[int, int]:
        """Requests and tokens."""

    def add(self, route: str, model: str, requests: int, tokens: int) -> None: ...
