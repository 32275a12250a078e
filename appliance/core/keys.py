"""Who is calling, and what they may do."""

from typing import Literal, get_args

from appliance.core.errors import ScopeError
from appliance.core.value import Value

Scope = Literal["chat", "run", "approve", "admin"]
SCOPES: tuple[Scope, ...] = get_args(Scope)


class Key(Value):
    name: str
    scopes: tuple[Scope, ...]
    created: float
    revoked: float | None = None
    person: str | None = None
    """None is the owner."""

    def require(self, scope: Scope, purpose: str) -> None:
        if scope not in self.scopes:
            raise ScopeError(f"{purpose} needs the `{scope}` scope, which the key {self.name!r} lacks")
