"""The numbers by which an answer cites passages."""

from collections.abc import Mapping

from appliance.core.knowledge import Passage

MOST_SOURCES = 200
"""Of one query."""


class Numbering:
    """A passage keeps its number for the whole run, also among calls that go side by side."""

    def __init__(self, earlier: Mapping[int, Passage]) -> None:
        self._numbers = {passage.model_copy(update={"score": 0}): number for number, passage in earlier.items()}
        self.behind_tables: dict[str, dict[tuple[str, str], Passage]] = {}
        """For each table that `ask_each` made of indexed documents, the line that holds a path's value of a field."""

    def of(self, passage: Passage) -> int:
        new = max(self._numbers.values(), default=0) + 1
        return self._numbers.setdefault(passage.model_copy(update={"score": 0}), new)

    def passage(self, number: int) -> Passage | None:
        return next((passage for passage, its in self._numbers.items() if its == number), None)

    def has_source(self, path: str) -> bool:
        return any(path in (each.source, f"{each.collection}/{each.source}") for each in self._numbers)
