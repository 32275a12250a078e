"""The titles and pins that people give their conversations. They are no events, since they change nothing in a run."""

import sqlite3
from contextlib import closing
from pathlib import Path

from sqlite_utils import Database

from appliance.core.run import RunSummary
from appliance.core.value import Value
from appliance.store.database import transaction


class Labelled(Value):
    run: RunSummary
    title: str | None
    pinned: bool


def set_label(db: Database, run_id: str, title: str | None, pinned: bool | None) -> None:
    """None leaves a part as it is, and an empty title takes the given one away."""
    with transaction(db) as connection:
        connection.execute("INSERT OR IGNORE INTO labels SELECT id, NULL, 0 FROM runs WHERE id = ?", (run_id,))
        connection.execute(
            "UPDATE labels SET title = nullif(coalesce(?, title), ''), pinned = coalesce(?, pinned) WHERE run = ?",
            (title, pinned, run_id),
        )


def labelled(database: Path) -> list[Labelled]:
    """It blocks, on a connection of its own."""
    with closing(sqlite3.connect(database)) as db:
        rows = db.execute("SELECT summary, title, pinned FROM labels JOIN runs ON id = run").fetchall()
    return [
        Labelled(run=RunSummary.model_validate_json(summary), title=title, pinned=pinned)
        for summary, title, pinned in rows
    ]
