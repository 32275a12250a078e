"""What browsing a collection asks of the index."""

from sqlite3 import Connection

from appliance.documents.kinds import kind_by_name
from appliance.knowledge.fields import records
from appliance.knowledge.keywords import words


def textless_photos(db: Connection, collection: int) -> list[records.File]:
    every = records.files(db, collection, {})
    return [file for file in every if file.state == "unread" and kind_by_name(file.source) == "picture"]


def is_textless_photo(db: Connection, collection: int, source: str) -> bool:
    query = "SELECT 1 FROM files WHERE collection = ? AND path = ? AND state = 'unread'"
    return kind_by_name(source) == "picture" and bool(db.execute(query, (collection, source.encode())).fetchone())


def files_with(db: Connection, collection: int, start: str) -> set[int]:
    """Those with a word that begins so."""
    query = "SELECT file FROM chunks WHERE collection = ? AND id IN (SELECT rowid FROM words WHERE words MATCH ?)"
    terms = " AND ".join(f'"{term}"*' for term in words(start))
    return {file for (file,) in db.execute(query, (collection, terms))} if terms else set()
