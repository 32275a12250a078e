"""The configured models and routes by name, whichever kind they are."""

import asyncio

from appliance.core.chat import Model, ModelStatus
from appliance.core.config.home import Home
from appliance.core.config.routes import Choice, RouteConfig, Tally, Work
from appliance.core.config.schema import Config
from appliance.core.documents import Reader
from appliance.core.errors import NotFoundError
from appliance.core.judging import Judgement, JudgeRequest
from appliance.inference.alternatives import Alternatives
from appliance.inference.engine.pool import Pool
from appliance.inference.engine.setups import check_as_default
from appliance.inference.image_text import ImagesAsText
from appliance.inference.judge import judge
from appliance.inference.routing import Route, ServerPool
from appliance.inference.upstream import Upstream

_HEALTH_SECONDS = 10
_STATUS_PROBE_SECONDS = 2


class ModelSet:
    def __init__(self, home: Home, config: Config, tally: Tally, reader: Reader) -> None:
        self._home, self._config, self._tally = home, config, tally
        self._reader = reader
        self._embedded = Pool(home, config)
        self._upstreams: dict[str, Upstream] = {}
        self._replaced: list[Upstream] = []
        """Closed only at the end, since a run under way may still use one."""
        self._build(config)

    async def reconfigure(self, config: Config) -> None:
        changed = [name for name in self._upstreams if config.models.get(name) != self._config.models[name]]
        self._replaced += [self._upstreams.pop(name) for name in changed]
        self._embedded.reconfigure(config)
        self._build(config)

    def _build(self, config: Config) -> None:
        self._config = config
        for name, model in config.models.items():
            if model.url and name not in self._upstreams:
                self._upstreams[name] = Upstream(name, model, self._home.config)
        self._pools = {
            name: ServerPool(name, route, {target: self._alone(target) for target in route.targets}, self._tally)
            for name, route in config.routes.items()
            if route.pool
        }
        self.default = config.usual_model

    def get(self, name: str | None, chosen: str | None = None) -> Model:
        name, config = name or self.default or "", self._config
        if route := config.routes.get(name):
            return self._route(name, route, chosen)
        if name not in config.models:
            known = f"choose from {', '.join([*config.models, *config.routes])}"
            raise NotFoundError(
                f"there is no model {name[:80]!r}; {known if config.models else 'run `appliance init`'}"
            )
        if not (fallback := config.models[name].fallback):
            return self._alone(name)
        order = (fallback, name) if chosen == fallback else (name, fallback)
        return Alternatives(name, ((each, self._alone(each)) for each in order), fallback)

    async def choose(self, name: str, work: Work) -> Choice | None:
        return await route.choose(work) if isinstance(route := self.get(name), Route) else None

    async def judge(self, request: JudgeRequest, person: str | None) -> Judgement:
        # A route that asks the judge cannot also be the judge.
        plain = [name for name in (self.default, *self._config.models) if name in (*self._config.models, *self._pools)]
        if not plain or isinstance(self.get(request.model or plain[0]), Route):
            raise NotFoundError("the judge must be a model or a pool, and not another route")
        return await judge(self, self._config.judge, plain[0] or "", request, person)

    async def watch_pools(self) -> None:
        """Notice a server that has died before a request does, and one that has come back."""
        while True:
            members = {name for route in self._config.routes.values() for name in route.pool} & self._upstreams.keys()
            answers = await asyncio.gather(*(self._upstreams[name].probe() for name in members))
            for pool in self._pools.values():
                pool.down = {name for name, up in zip(members, answers, strict=True) if not up}
            await asyncio.sleep(_HEALTH_SECONDS)

    async def keep_tuning(self) -> None:
        await self._embedded.idle_tuning.keep_tuning()

    async def probe(self) -> None:
        """Bring the status of every `url` model up to date."""
        await asyncio.gather(*(upstream.probe(_STATUS_PROBE_SECONDS) for upstream in self._upstreams.values()))

    def check_default(self, config: Config) -> None:
        check_as_default(self._home, config, config.usual_model or "")

    def statuses(self) -> list[ModelStatus]:
        return [self.get(name).status() for name in (*self._config.models, *self._config.routes)]

    async def unload(self) -> None:
        await self._embedded.unload()

    async def close(self) -> None:
        await self._embedded.close()
        for upstream in (*self._upstreams.values(), *self._replaced):
            await upstream.close()

    def _route(self, name: str, route: RouteConfig, chosen: str | None) -> Model:
        if route.pool and (chosen is None or chosen != route.fallback):
            return self._pools[name]
        targets = {target: self.get(target) for target in route.targets}
        if chosen is not None and chosen not in targets:
            # The run has gone over to the fallback of one of the route's own models or pools.
            for target in route.targets:
                if (self._config.models.get(target) or self._config.routes[target]).fallback == chosen:
                    targets[target], chosen = self.get(target, chosen), target
                    break
        return Route(name, route, targets, self._tally, self.judge, chosen)

    def _alone(self, name: str) -> Model:
        return ImagesAsText(self._upstreams.get(name) or self._embedded.model(name), self._reader)
