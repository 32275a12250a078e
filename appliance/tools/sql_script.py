"""Runs inside the sandbox, as text given to `python -c`: the model's SQL is never run by the daemon."""

import json
import sqlite3
import sys


def spell(value: object) -> str:
    return format(round(value, 6), ".15g") if isinstance(value, float) else str(value)


def main() -> None:
    job = json.load(sys.stdin)
    db = sqlite3.connect(":memory:")
    columns = ", ".join(f'"{name}" {kind} COLLATE NOCASE' for name, kind in job["columns"])
    db.execute(f"CREATE TABLE t ({columns})")
    db.executemany(f"INSERT INTO t VALUES ({', '.join('?' * len(job['columns']))})", job["rows"])
    try:
        cursor = db.execute(job["sql"])
        rows = [row for row in cursor if any(value is not None for value in row)]
    except (sqlite3.Error, sqlite3.Warning) as error:
        sys.exit(f"Error: {error}. The table is t({', '.join(name for name, _ in job['columns'])}).")
    if not rows:
        print("No row matches.")
    elif len(rows) == 1:
        print(", ".join(f"{cursor.description[at][0]} = {spell(value)}" for at, value in enumerate(rows[0])))
    else:
        print(" | ".join(column[0] for column in cursor.description))
        print("\n".join(" | ".join(map(spell, row)) for row in rows))


if __name__ == "__main__":
    main()
