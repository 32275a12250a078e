"""One memory for the owner, and one for each person."""

from appliance.core.config.home import Home
from appliance.knowledge.memory.folder import Memory


class HouseholdMemory:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._opened: dict[str | None, Memory] = {}

    def of(self, person: str | None) -> Memory:
        return self._opened.setdefault(person, Memory(self._home.memory_of(person)))
