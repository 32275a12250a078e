"""A running balance proves a statement's rows: each must change it by its own amount."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations, islice

from appliance.tables.columns import Column, Value, rows
from appliance.tables.grid import Grid
from appliance.tables.labels import names_a_balance

Values = Sequence[Sequence[Value]]

_TRIED_ROWS = 60
_MOST_COLUMNS = 6
_EXAMPLES = 3


@dataclass
class _Ledger:
    """One way in which a balance may follow from other columns, and how it has fared."""

    balance: int
    terms: tuple[tuple[int, int], ...]
    """Columns of amounts, each with its sign."""
    newest_first: bool
    direction: tuple[int, Value] | None = None
    """A column, and its value that turns the sign round."""
    agreeing: int = 0
    failing: int = 0
    _last: float | None = field(default=None, init=False)
    _moved: float = field(default=0, init=False)

    def follow(self, values: Values) -> Iterator[int]:
        """The rows at which the balance is not what it should be. Some banks give it only once a day."""
        signs = [[sign * value if isinstance(value, float) else 0 for value in values[at]] for at, sign in self.terms]
        moves: list[float] = list(map(sum, zip(*signs, strict=True)))
        if self.direction:
            marks, turning = values[self.direction[0]], self.direction[1]
            moves = [-move if mark == turning else move for move, mark in zip(moves, marks, strict=True)]
        for at, (move, balance) in enumerate(zip(moves, values[self.balance], strict=True)):
            self._moved += 0 if self.newest_first else move
            if isinstance(balance, float):
                if self._last is not None and abs(self._last + self._moved - balance) > 0.00501:
                    self.failing += 1
                    yield at
                elif self._last is not None and self._moved:
                    self.agreeing += 1
                self._last, self._moved = balance, 0
            self._moved -= move if self.newest_first else 0


class RunningBalance:
    def __init__(self, grid: Grid, columns: Sequence[Column]) -> None:
        self._grid, self._names = grid, [column.name for column in columns]
        self._numbers = [at for at, column in enumerate(columns) if column.kind == "number"][-_MOST_COLUMNS:]
        self._texts = [at for at, column in enumerate(columns) if column.kind == "text"]
        self._is_dated = any(column.kind == "date" for column in columns)
        self._ledger: _Ledger | None = None
        self._is_chosen = False
        self._examples: list[str] = []

    def check(self, cells: Sequence[Sequence[str]], values: Values) -> None:
        """A batch of entries, by column."""
        if not self._is_chosen:
            self._ledger, self._is_chosen = self._best([column[:_TRIED_ROWS] for column in values]), True
        failing = list(self._ledger.follow(values)) if self._ledger else []
        for at in failing[: _EXAMPLES - len(self._examples)]:
            self._examples.append(self._grid.quote([column[at] for column in cells]))

    def notes(self) -> Iterator[str]:
        if not (ledger := self._ledger):
            return
        name = self._names[ledger.balance]
        if not ledger.failing:
            yield f"The rows were checked against the running balance `{name}`, and agree with it"
        else:
            yield (
                f"The running balance `{name}` does not follow from the amounts at {rows(ledger.failing)} "
                f"({', '.join(self._examples)}). A figure may be misread, or a row missing"
            )

    def _best(self, values: Values) -> _Ledger | None:
        """By arithmetic, in any language. A column that is named as a balance needs less to show for it."""
        best, most = None, (-1, False)
        for ledger in self._ledgers(values):
            trial = _Ledger(ledger.balance, ledger.terms, ledger.newest_first, ledger.direction)
            failing = len(list(trial.follow(values)))
            is_named = names_a_balance(self._names[ledger.balance]) and self._is_dated
            is_shown = trial.agreeing + failing > 0 if is_named else trial.agreeing >= max(3, 2 * failing)
            if is_shown and (trial.agreeing, is_named) > most:
                best, most = ledger, (trial.agreeing, is_named)
        return best

    def _ledgers(self, values: Values) -> Iterator[_Ledger]:
        two_valued = [at for at in self._texts if len(set(values[at])) == 2]
        directions = [None, *((at, values[at][0]) for at in islice(two_valued, 3))]
        # A column of row numbers goes up evenly, and would pass for the balance of any column of ones.
        for balance in (at for at in self._numbers if any(values[at])):
            others = [at for at in self._numbers if at != balance and len(set(values[at])) > 1]
            for newest_first in (False, True):
                for sign in (1, -1):
                    for at in others:
                        yield from (_Ledger(balance, ((at, sign),), newest_first, each) for each in directions)
                    for one, other in combinations(others, 2):
                        yield from (_Ledger(balance, ((one, sign), (other, each)), newest_first) for each in (1, -1))
