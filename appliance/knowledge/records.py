"""What the index records about collections, files and chunks. Each function is one transaction."""

import hashlib
import json
import os
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from posixpath import splitext
from sqlite3 import Connection
from typing import Any

from appliance.core.knowledge import Failure
from appliance.documents.kinds import is_slow
from appliance.knowledge.keywords import indexed
from appliance.knowledge.reading.contents import Contents

_MOST_FAILURES = 1000
_STRETCH_CHARACTERS = 3000


def spelt(path: bytes) -> str:
    """A name that is not UTF-8 shows its odd bytes as escapes."""
    return path.decode(errors="backslashreplace")


def folded(path: str) -> str:
    return unicodedata.normalize("NFKC", path).casefold()


def adopt_embedder(db: Connection, name: str, fingerprint: str) -> None:
    """Another embedder has other vectors and another window, so everything is read again. Keywords work meanwhile."""
    if db.execute("SELECT value FROM settings WHERE name = 'fingerprint'").fetchone() != (fingerprint,):
        for table in ("vectors", "backlog", "orphans"):
            db.execute(f"DELETE FROM {table}")
        db.execute("UPDATE files SET state = 'pending' WHERE state = 'indexed'")
    db.executemany("REPLACE INTO settings VALUES (?, ?)", [("embedder", name), ("fingerprint", fingerprint)])


def enrol(db: Connection, name: str, path: str) -> tuple[int, dict[str, Any]]:
    """The collection's id, and what its folder was like when it was last seen."""
    db.execute("INSERT OR IGNORE INTO collections (name) VALUES (?)", (name,))
    db.execute("UPDATE collections SET path = ?, place = '{}' WHERE name = ? AND path IS NOT ?", (path, name, path))
    id_, place = db.execute("SELECT id, place FROM collections WHERE name = ?", (name,)).fetchone()
    # What failed is tried once more, since the limits or the readers may have changed.
    db.execute("UPDATE files SET state = 'pending' WHERE collection = ? AND state = 'failed'", (id_,))
    return id_, json.loads(place)


def keep_only(db: Connection, names: Collection[str]) -> None:
    for id_, name in db.execute("SELECT id, name FROM collections").fetchall():
        if name not in names:
            db.execute("DELETE FROM words WHERE rowid IN (SELECT id FROM chunks WHERE collection = ?)", (id_,))
            for table in ("chunks", "files", "vectors", "backlog", "orphans"):
                db.execute(f"DELETE FROM {table} WHERE collection = ?", (id_,))
            db.execute("DELETE FROM collections WHERE id = ?", (id_,))
    # Not as each file goes, since one that is moved comes back and takes up its fields.
    db.execute("DELETE FROM findings WHERE NOT EXISTS (SELECT 1 FROM files WHERE digest = findings.digest)")


def reconcile(
    db: Connection,
    collection: int,
    listed: Mapping[str, str],
    only: Sequence[str] | None,
    spared: Collection[str],
    place: Mapping[str, Any],
) -> None:
    """Bring the files level with a listing. Those under a `spared` folder could not be seen, and stay."""
    query = "SELECT path, id, stamp FROM files WHERE collection = ?"
    rows = db.execute(query, (collection,)).fetchall() if only is None else []
    for raw in map(os.fsencode, only or ()):
        rows += db.execute(f"{query} AND path = ?", (collection, raw))
        rows += db.execute(f"{query} AND path > ? AND path < ?", (collection, raw + b"/", raw + b"0"))
    known = {os.fsdecode(path): (id_, stamp) for path, id_, stamp in rows}
    kept = tuple(f"{folder}/" for folder in spared)
    for path in known.keys() - listed.keys():
        if not path.startswith(kept):
            _drop_chunks(db, known[path][0])
            db.execute("DELETE FROM files WHERE id = ?", (known[path][0],))
    db.executemany(
        "INSERT INTO files (collection, path, stamp, state, quick) VALUES (?, ?, ?, ?, ?) "
        "ON CONFLICT DO UPDATE SET stamp = excluded.stamp, state = excluded.state, quick = excluded.quick",
        (
            (collection, os.fsencode(path), stamp, "pending" if stamp else "unread", not is_slow(path))
            for path, stamp in sorted(listed.items())
            if path not in known or known[path][1] != stamp
        ),
    )
    db.execute("UPDATE collections SET place = ? WHERE id = ?", (json.dumps(place), collection))


def pending(db: Connection, collection: int, count: int) -> list[tuple[int, str]]:
    """The newest first, so that a file just saved does not wait behind a first indexing. What needs OCR comes last."""
    query = "SELECT id, path FROM files WHERE collection = ? AND state = 'pending' ORDER BY quick DESC, id DESC LIMIT ?"
    return [(id_, os.fsdecode(path)) for id_, path in db.execute(query, (collection, count))]


def store(db: Connection, file: int, contents: Contents, more_to_read: bool) -> None:
    """Swap a file's chunks."""
    collection, path = db.execute("SELECT collection, path FROM files WHERE id = ?", (file,)).fetchone()
    _drop_chunks(db, file)
    name = indexed(splitext(spelt(path))[0])
    for stretch in _stretches(contents.chunks or ()):
        first = db.execute("SELECT coalesce(max(id), 0) + 1 FROM chunks").fetchone()[0]
        whole = "\n".join([stretch[0][4], *(chunk[3] for chunk in stretch)])
        db.execute("INSERT INTO words (rowid, name, text) VALUES (?, ?, ?)", (first, name, indexed(whole)))
        for id_, (heading, page, line, text, lead) in enumerate(stretch, first):
            digest = hashlib.sha256(f"{lead}\n{text}".encode()).digest()[:16]
            values = (id_, file, collection, digest, heading, page, line, text, lead, first)
            db.execute("INSERT INTO chunks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", values)
            _want_vector(db, collection, digest)
    state = "failed" if contents.cause else "unread" if contents.chunks is None else "indexed"
    left_out = "; ".join(contents.left_out) or None
    db.execute(
        "UPDATE files SET state = ?, cause = ?, digest = ?, day = ?, left_out = ? WHERE id = ?",
        (state, contents.cause, contents.digest, contents.day, left_out, file),
    )
    if more_to_read:
        db.execute("UPDATE files SET state = 'pending', quick = 0 WHERE id = ?", (file,))


def _stretches(chunks: Iterable[Sequence[Any]]) -> Iterator[list[Sequence[Any]]]:
    """Keywords are matched across a few chunks of one section, since an embedder's window cuts paragraphs in two."""
    for _, section in groupby(chunks, key=lambda chunk: chunk[:2]):
        stretch: list[Sequence[Any]] = []
        for chunk in section:
            if stretch and sum(len(each[3]) for each in (*stretch, chunk)) > _STRETCH_CHARACTERS:
                yield stretch
                stretch = []
            stretch.append(chunk)
        yield stretch


def _want_vector(db: Connection, collection: int, digest: bytes) -> None:
    known = dict(db.execute("SELECT collection, vector FROM vectors WHERE digest = ?", (digest,)))
    if not known:
        db.execute("INSERT OR IGNORE INTO backlog VALUES (?, ?)", (collection, digest))
    elif collection not in known:
        save_vectors(db, [(collection, digest, known.popitem()[1])])


def _drop_chunks(db: Connection, file: int) -> None:
    db.execute("INSERT OR IGNORE INTO orphans SELECT collection, digest FROM chunks WHERE file = ?", (file,))
    db.execute("DELETE FROM words WHERE rowid IN (SELECT id FROM chunks WHERE file = ?)", (file,))
    db.execute("DELETE FROM chunks WHERE file = ?", (file,))


def sweep(db: Connection, collection: int) -> None:
    """Only once every file is read, since a renamed or edited one takes up its old vectors."""
    unused = (
        "SELECT digest FROM orphans WHERE collection = :id "
        "AND NOT EXISTS (SELECT 1 FROM chunks WHERE collection = :id AND digest = orphans.digest)"
    )
    for table in ("vectors", "backlog"):
        db.execute(f"DELETE FROM {table} WHERE collection = :id AND digest IN ({unused})", {"id": collection})
    db.execute("DELETE FROM orphans WHERE collection = ?", (collection,))


def backlog(db: Connection, count: int) -> list[tuple[int, bytes, str | None]]:
    """The newest chunks without a vector, each with its text, or None if it has gone meanwhile."""
    return db.execute(
        "SELECT collection, digest, (SELECT ltrim(lead || char(10) || text, char(10)) FROM chunks "
        "WHERE collection = backlog.collection AND digest = backlog.digest) FROM backlog ORDER BY rowid DESC LIMIT ?",
        (count,),
    ).fetchall()


def save_vectors(db: Connection, vectors: Iterable[tuple[int, bytes, bytes | None]]) -> None:
    for collection, digest, vector in vectors:
        key = {"digest": digest, "collection": collection, "vector": vector}
        db.execute("DELETE FROM backlog WHERE collection = :collection AND digest = :digest", key)
        db.execute(
            "INSERT OR IGNORE INTO vectors SELECT NULL, :digest, :collection, :vector WHERE :vector IS NOT NULL "
            "AND EXISTS (SELECT 1 FROM chunks WHERE collection = :collection AND digest = :digest)",
            key,
        )


def any_left(db: Connection, collection: int) -> tuple[bool, bool]:
    """Whether there are files to read, and chunks to embed. It is quick however many there are."""
    files = "SELECT 1 FROM files WHERE collection = ?1 AND state = 'pending'"
    query = f"SELECT EXISTS ({files}), EXISTS (SELECT 1 FROM backlog WHERE collection = ?1)"
    reading, embedding = db.execute(query, (collection,)).fetchone()
    return bool(reading), bool(embedding)


def tally(db: Connection, collection: int) -> dict[str, Any]:
    states = dict(db.execute("SELECT state, count(*) FROM files WHERE collection = ? GROUP BY 1", (collection,)))

    def remarked(column: str, condition: str) -> tuple[Failure, ...]:
        query = f"SELECT path, {column} FROM files WHERE collection = ? AND {condition} ORDER BY path LIMIT ?"
        rows = db.execute(query, (collection, _MOST_FAILURES))
        return tuple(Failure(source=spelt(path), cause=cause) for path, cause in rows)

    return {
        "files": states.get("indexed", 0),
        "unread": states.get("unread", 0),
        "failed": states.get("failed", 0),
        "files_left": states.get("pending", 0),
        "failures": remarked("cause", "state = 'failed'"),
        "left_out": remarked("left_out", "left_out IS NOT NULL"),
        "chunks": db.execute("SELECT count(*) FROM chunks WHERE collection = ?", (collection,)).fetchone()[0],
        "chunks_left": db.execute("SELECT count(*) FROM backlog WHERE collection = ?", (collection,)).fetchone()[0],
    }


def paths(db: Connection, collection: int, most: int, state: str = "indexed") -> list[str]:
    query = "SELECT path FROM files WHERE collection = ? AND state = ? ORDER BY path LIMIT ?"
    return [spelt(path) for (path,) in db.execute(query, (collection, state, most))]


def path_of(db: Connection, collection: int, source: str) -> str | None:
    """The real name of an indexed file. Nothing else can be read through the index."""
    query = "SELECT path FROM files WHERE collection = ? AND state IN ('indexed', 'pending')"
    if "\\x" in source:
        paths = [path for (path,) in db.execute(query, (collection,)) if spelt(path) == source]
    else:
        paths = [path for (path,) in db.execute(f"{query} AND path = ?", (collection, source.encode()))]
    return os.fsdecode(paths[0]) if paths else None


def named(db: Connection, collection: int, name: str) -> list[str]:
    """The indexed files whose paths are this or end so, whatever the case and the form of their accents."""
    query = "SELECT path FROM files WHERE collection = ? AND state IN ('indexed', 'pending')"
    ending, every = folded(f"/{name}"), (spelt(path) for (path,) in db.execute(query, (collection,)))
    return [path for path in every if folded(f"/{path}").endswith(ending)]


def busy(db: Connection) -> bool:
    reading = "SELECT 1 FROM collections JOIN files ON collection = collections.id AND state = 'pending'"
    embedding = "SELECT 1 FROM backlog JOIN settings ON name = 'embedder'"
    return bool(db.execute(f"SELECT EXISTS ({reading}) OR EXISTS ({embedding})").fetchone()[0])
