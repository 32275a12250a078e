"""What the index records about fields. A finding belongs to a file's content, so a moved file keeps it."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from sqlite3 import Connection
from typing import NamedTuple

from appliance.core.config.knowledge import FieldConfig
from appliance.fields.asking import Question, question_key
from appliance.fields.locating import Finding, Line, lines_of
from appliance.knowledge.records import spelt

Fields = Mapping[str, FieldConfig]

_FIRST_CHUNKS, _LAST_CHUNKS = 1000, 50
_UNFILLED = """
    FROM files WHERE collection = :collection AND state = 'indexed' AND EXISTS (
        SELECT 1 FROM json_each(:keys)
        WHERE NOT EXISTS (SELECT 1 FROM findings WHERE digest = files.digest AND field = value)
    )
"""


class File(NamedTuple):
    id: int
    source: str
    digest: str | None
    state: str
    day: str | None
    in_part: bool
    findings: dict[str, Finding]
    """A field that the model has not been asked for is absent."""


def question(field: FieldConfig) -> Question:
    return Question(field.type, field.about, field.options)


def _key(name: str, field: FieldConfig) -> str:
    return question_key(name, question(field))


def _about(collection: int, fields: Fields) -> dict[str, object]:
    return {"collection": collection, "keys": json.dumps([_key(*each) for each in fields.items()])}


def unfilled(db: Connection, collection: int, fields: Fields, most: int = -1) -> list[str]:
    """The digests of the files that the model has still to read."""
    query = f"SELECT DISTINCT digest {_UNFILLED} LIMIT :most"
    return [digest for (digest,) in db.execute(query, _about(collection, fields) | {"most": most})]


def count_unfilled(db: Connection, collection: int, fields: Fields) -> int:
    return int(db.execute(f"SELECT count(*) {_UNFILLED}", _about(collection, fields)).fetchone()[0]) if fields else 0


def to_ask(db: Connection, digest: str, fields: Fields) -> tuple[Fields, list[Line]]:
    """The fields that this content lacks, and its text. No fields, if it has left the index."""
    file = db.execute("SELECT id FROM files WHERE digest = ? AND state = 'indexed'", (digest,)).fetchone()
    if file is None:
        return {}, []
    known = {key for (key,) in db.execute("SELECT field FROM findings WHERE digest = ?", (digest,))}
    query = "SELECT id, lead, page, line, text FROM chunks WHERE file = ? ORDER BY id"
    first = db.execute(f"{query} LIMIT {_FIRST_CHUNKS}", file).fetchall()
    last = db.execute(f"{query} DESC LIMIT {_LAST_CHUNKS}", file).fetchall()
    lines: list[Line] = []
    seen = ""
    for _, lead, page, number, text in sorted({*first, *last}):
        # A heading may be in no chunk's text.
        if lead and lead != seen and not any(lead in line.text for line in lines[:5]):
            lines.append(Line(lead, page))
        seen = lead
        lines += lines_of(text, page, number)
    return {name: field for name, field in fields.items() if _key(name, field) not in known}, lines


def source_of(db: Connection, collection: int, digest: str) -> str:
    """Empty if this content has left the collection."""
    query = "SELECT path FROM files WHERE digest = ? AND +collection = ? AND +state = 'indexed'"
    return next((spelt(path) for (path,) in db.execute(query, (digest, collection))), "")


def save(db: Connection, digest: str, fields: Fields, findings: Mapping[str, Finding]) -> None:
    rows = [(digest, _key(name, fields[name]), json.dumps(asdict(found))) for name, found in findings.items()]
    db.executemany("REPLACE INTO findings VALUES (?, ?, ?)", rows)


def files(db: Connection, collection: int, fields: Fields) -> list[File]:
    """Every file, in the order of their paths. One that is being read again shows no findings."""
    names = {_key(name, field): name for name, field in fields.items()}
    query = """
        SELECT id, path, files.digest, state, day, left_out IS NOT NULL, field, found FROM files
        LEFT JOIN findings ON findings.digest = files.digest AND state = 'indexed'
            AND field IN (SELECT value FROM json_each(:keys))
        WHERE collection = :collection ORDER BY path
    """
    every: dict[int, File] = {}
    for id_, path, digest, state, day, in_part, key, found in db.execute(query, _about(collection, fields)):
        file = every.setdefault(id_, File(id_, spelt(path), digest, state, day, bool(in_part), {}))
        if key:
            file.findings[names[key]] = Finding(**json.loads(found))
    return list(every.values())
