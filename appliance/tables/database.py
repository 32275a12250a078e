"""Tables in a temporary SQLite database, which ignores case in every alphabet."""

import fnmatch
import io
import pickle
import re
import sqlite3
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import cast

from appliance.tables.columns import NumberColumn, Value
from appliance.tables.grid import Grid
from appliance.tables.table import Table

_CACHE_KB = 32 * 1024
_MOST_PARAMETERS = 30_000
_READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)


class Database:
    def __init__(self, kept: Path | None = None) -> None:
        # With no name, it lives in memory until it outgrows its cache, and then in a file that is already unlinked.
        self._db, self._kept = sqlite3.connect(kept / "tables.db" if kept else "", check_same_thread=False), kept
        self._db.executescript(f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -{_CACHE_KB}")
        self.columns: dict[str, list[str]] = {}
        """Of each table."""
        self.read: dict[str, set[str]] = defaultdict(set)
        """The columns that the query reads, by table."""
        self.unneeded: set[str] = set()
        """Columns that `SELECT *` need not show."""
        self.tried_to_write = False

    def close(self) -> None:
        self._db.close()

    def load(self, name: str, grid: Grid) -> Table:
        state = self._kept / f"{name}.pickle" if self._kept else None
        if state and state.exists():
            table, stored = _Unpickler(io.BytesIO(state.read_bytes())).load()
        else:
            stored = self._fill(name, table := Table(grid))
            if state:
                _Pickler(saved := io.BytesIO(), grid).dump((table, stored))
                state.write_bytes(saved.getvalue())
        self.unneeded |= _unneeded(table)
        self.columns[name] = [column for column in stored if column not in self.unneeded]
        return cast(Table, table)

    def _fill(self, name: str, table: Table) -> list[str]:
        """Gives the columns. SQLite stores one batch while the next is read."""
        stored = [column.name for column in table.columns]
        types = {column.name: "REAL" if column.kind == "number" else "TEXT" for column in table.columns}
        definitions = ", ".join(f'"{column}" {kind} COLLATE NOCASE' for column, kind in types.items())
        self._db.executescript(f'DROP TABLE IF EXISTS "{name}"; CREATE TABLE "{name}" ({definitions})')
        with ThreadPoolExecutor(1) as thread:
            storing = thread.submit(lambda: None)
            for _, batch in table.batches():
                storing.result()
                for column in [column for column in batch if column not in stored]:
                    self._db.execute(f'ALTER TABLE "{name}" ADD COLUMN "{column}" COLLATE NOCASE')
                    stored.append(column)
                storing = thread.submit(self._insert, name, batch)
            storing.result()
        self._db.commit()
        return stored

    def _insert(self, name: str, batch: Mapping[str, Sequence[Value]]) -> None:
        """Many rows to a statement, which is several times quicker than one."""
        width, names = len(batch), ", ".join(f'"{column}"' for column in batch)
        flat: list[Value] = [None] * sum(map(len, batch.values()))
        for at, values in enumerate(batch.values()):
            flat[at::width] = values
        done, row = 0, f"({','.join('?' * width)})"
        # Few sizes, since a statement is compiled for each.
        for count in (max(_MOST_PARAMETERS // width, 1), 32, 1) if width < 500 else (1,):
            size, statement = count * width, f'INSERT INTO "{name}" ({names}) VALUES {",".join([row] * count)}'
            starts = range(done, len(flat) - size + 1, size)
            if starts:
                self._db.executemany(statement, (flat[start : start + size] for start in starts))
            done += len(starts) * size

    def load_typed(self, name: str, kinds: Mapping[str, str], rows: Iterable[Sequence[Value]]) -> None:
        """`kinds` has each column's: number, date or text."""
        types = {column: "REAL" if kind == "number" else "TEXT" for column, kind in kinds.items()}
        definitions = ", ".join(f"{_quoted(column)} {kind} COLLATE NOCASE" for column, kind in types.items())
        self._db.execute(f"CREATE TABLE {_quoted(name)} ({definitions})")
        self._db.executemany(f"INSERT INTO {_quoted(name)} VALUES ({', '.join('?' for _ in kinds)})", rows)
        self._db.commit()

    def alias(self, name: str, table: str) -> None:
        self._db.execute(f"CREATE TEMP VIEW {_quoted(name)} AS SELECT * FROM {_quoted(table)}")

    def prepare(self, sql: str) -> None:
        """Learn what the query reads, and refuse one that does more. Raises `sqlite3.Error`."""
        self._db.set_authorizer(self._authorize)
        self._db.execute(f"EXPLAIN {sql}").close()

    def fold_all_alphabets(self) -> None:
        """SQLite's own functions fold only A to Z. They are far quicker, so these replace them only where needed."""
        self._db.create_collation("NOCASE", _compare)
        for arguments in (2, 3):
            self._db.create_function("like", arguments, _like, deterministic=True)
        self._db.create_function("lower", 1, lambda text: text.lower() if isinstance(text, str) else text)
        self._db.create_function("upper", 1, lambda text: text.upper() if isinstance(text, str) else text)

    def execute(self, sql: str) -> sqlite3.Cursor:
        return self._db.execute(sql)

    def _authorize(self, action: int, table: str | None, column: str | None, *_: str | None) -> int:
        if action == sqlite3.SQLITE_READ and table:
            self.read[table].add(column or "")
        if action in _READING or (action == sqlite3.SQLITE_PRAGMA and table == "table_info"):
            return sqlite3.SQLITE_OK
        self.tried_to_write = True
        return sqlite3.SQLITE_DENY


class _Pickler(pickle.Pickler):
    """What was learnt of a table, without the way to its rows. Only this job, in its own sandbox, reads it again."""

    def __init__(self, file: io.BytesIO, grid: Grid) -> None:
        super().__init__(file)
        self._grid = grid

    def persistent_id(self, obj: object) -> str | None:
        return "rows" if obj is self._grid.rows or (obj is self._grid.quick_blocks and obj) else None


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, pid: object) -> None:
        return None


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _unneeded(table: Table) -> set[str]:
    """Columns with neither a name nor a value, and those for a unit that never varies."""
    shown = table.shown
    names = {column.name for column in table.columns}
    numbers = [column for column in table.columns if isinstance(column, NumberColumn)]
    units = {f"{column.name}_unit" for column in numbers if len(column.units) < 2} - names
    return units | {column.name for at, column in enumerate(table.columns) if at not in shown}


@lru_cache(maxsize=2**16)
def _fold(text: str) -> str:
    # Turkish has an i with a dot and one without, in both cases.
    return unicodedata.normalize("NFKC", text).casefold().replace("i\u0307", "i").replace("\u0131", "i")


def _compare(left: str, right: str) -> int:
    left, right = _fold(left), _fold(right)
    return (left > right) - (left < right)


def _like(pattern: object, text: object, escape: str = "") -> bool | None:
    if pattern is None or text is None:
        return None
    return _like_pattern(str(pattern), escape).match(_fold(str(text))) is not None


@lru_cache(maxsize=256)
def _like_pattern(pattern: str, escape: str) -> re.Pattern[str]:
    pieces = re.findall(f"{re.escape(escape)}.|." if escape else ".", _fold(pattern), re.DOTALL)
    wildcards = {"%": "*", "_": "?", "*": "[*]", "?": "[?]", "[": "[[]"}
    return re.compile(fnmatch.translate("".join(wildcards.get(piece, piece[-1]) for piece in pieces)))
