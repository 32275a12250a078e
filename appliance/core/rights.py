"""What the owner and each person may see and use. Routes and runs ask here, and decide nothing about it themselves."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self, TypeVar, get_args

from appliance.core.config.people import PersonConfig
from appliance.core.config.schema import Config
from appliance.core.errors import NotFoundError, ScopeError
from appliance.core.keys import Key
from appliance.core.run import RunSummary, Settings

T = TypeVar("T")

Grant = Literal["workspaces", "collections", "agents", "workflows", "skills", "tools", "services", "mcp"]
GRANTS: tuple[Grant, ...] = get_args(Grant)


@dataclass(frozen=True)
class Rights:
    person: str | None = None
    """None is the owner, who has everything."""
    given: PersonConfig = PersonConfig()  # noqa: RUF009 - It is frozen.

    @classmethod
    def of(cls, config: Config, person: str | None) -> Self:
        if person is None:
            return cls()
        if person not in config.people:
            raise NotFoundError(f"there is no person {person[:80]!r}; `appliance people list` shows them")
        return cls(person, config.people[person])

    def has(self, grant: Grant, name: str | None) -> bool:
        return self.person is None or name in getattr(self.given, grant)

    def names(self, grant: Grant, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(name for name in names if self.has(grant, name))

    def only(self, grant: Grant, named: Mapping[str, T]) -> dict[str, T]:
        return {name: each for name, each in named.items() if self.has(grant, name)}

    def require(self, grant: Grant, name: str) -> None:
        """The refusal is the same whether or not the owner has such a thing."""
        if not self.has(grant, name):
            noun = "MCP server" if grant == "mcp" else grant.removesuffix("s")
            own = ", ".join(getattr(self.given, grant))
            advice = f"choose from {own}" if own else "the owner can give one with `appliance people give`"
            raise NotFoundError(f"{self.person} has no {noun} {name[:80]!r}; {advice}")

    def collections(self, asked: Sequence[str] | None, indexed: Iterable[str]) -> tuple[str, ...] | None:
        """Those to use for a request that names `asked`, or none. None is all, and only the owner ever gets it."""
        if asked is None:
            return None if self.person is None else self.names("collections", indexed)
        for name in asked:
            self.require("collections", name)
        return tuple(asked)

    def check_run(self, settings: Settings) -> None:
        """Asked before each stretch of work, since a grant can be withdrawn while a run waits."""
        if self.person is None:
            return
        if settings.folders:
            raise ScopeError(f"a run for {self.person} cannot be given further folders, even by an agent file")
        if not (settings.scratch or settings.laptop):
            self.require("workspaces", settings.workspace_name or str(settings.workspace))
        if settings.collections is None:
            raise ScopeError(f"a run for {self.person} must list its collections")
        self.collections(settings.collections, ())
        for name in settings.mcp or ():
            self.require("mcp", name)

    def may_see(self, key: Key, run: RunSummary) -> bool:
        """A run shows its workspace's files, so a key sees one only where it could have worked itself."""
        if self.person is not None:
            return run.person == self.person and (
                run.workspace_name is None or self.has("workspaces", run.workspace_name)
            )
        if {"admin", "approve"} & set(key.scopes):
            return True
        return run.person is None and (run.key == key.name or run.workspace_name is not None)


OWNERS = Rights()
