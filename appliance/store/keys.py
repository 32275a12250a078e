"""Keys, stored as digests. Every request looks its key up afresh, so a revocation holds at once."""

import hashlib
import os
import re
import secrets
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sqlite_utils import Database

from appliance.core.errors import AuthError, NotFoundError, UsageError
from appliance.core.keys import SCOPES, Key
from appliance.store.database import transaction

OWNER = "owner"
PAIRING_SECONDS = 600
_CODE_LETTERS = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"


def _digest(secret: str) -> str:
    # A key is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _key(row: dict[str, Any]) -> Key:
    return Key.model_validate(row | {"scopes": row["scopes"].split(",")}, extra="ignore")


class Keys:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, name: str, scopes: Sequence[str], person: str | None = None) -> str:
        self._check(name, scopes, person)
        return self._add(name, scopes, person)

    def offer(self, name: str, scopes: Sequence[str], person: str | None = None) -> str:
        """A code that can be exchanged for such a key once, within `PAIRING_SECONDS`."""
        self._check(name, scopes, person)
        code, now = "".join(secrets.choice(_CODE_LETTERS) for _ in range(12)), time.time()
        with transaction(self._db) as connection:
            connection.execute("DELETE FROM pairings WHERE name = ? OR expires < ?", (name, now))
            row = (_digest(code), name, ",".join(scopes), now + PAIRING_SECONDS, person)
            connection.execute("INSERT INTO pairings VALUES (?, ?, ?, ?, ?)", row)
        return f"{code[:4]}-{code[4:8]}-{code[8:]}"

    def redeem(self, code: str) -> str:
        digest = _digest(re.sub(r"[\s-]", "", code).upper())
        query = "SELECT name, scopes, expires, person FROM pairings WHERE digest = ?"
        found = self._db.execute(query, (digest,)).fetchone()
        if not found or found[2] < time.time():
            raise AuthError("the code is wrong, used or too old; `appliance pair` on the box makes another")
        with transaction(self._db) as connection:
            connection.execute("DELETE FROM pairings WHERE digest = ?", (digest,))
        return self._add(found[0], found[1].split(","), found[3])

    def _check(self, name: str, scopes: Sequence[str], person: str | None = None) -> None:
        if name == OWNER:
            raise UsageError(f"the name {OWNER!r} is taken by the box's own key; choose another")
        if not re.fullmatch(r"\w[\w .@-]{0,63}", name):
            raise UsageError("a key's name is up to 64 letters, digits, spaces, dots and dashes")
        if not scopes or not set(scopes) <= set(SCOPES):
            raise UsageError(f"unknown scope in {','.join(scopes)!r}; choose from {', '.join(SCOPES)}")
        if person is not None and "admin" in scopes:
            raise UsageError("the `admin` scope reaches every folder of the box, so only the owner's keys can have it")
        self._check_free(name)

    def _check_free(self, name: str) -> None:
        if self._db.execute("SELECT 1 FROM keys WHERE name = ? AND revoked IS NULL", (name,)).fetchone():
            raise UsageError(f"there is already a key named {name!r}; revoke it, or choose another name")

    def _add(self, name: str, scopes: Sequence[str], person: str | None = None) -> str:
        secret = "ak_" + secrets.token_urlsafe(32)
        with transaction(self._db) as connection:
            self._check_free(name)
            connection.execute(
                "INSERT INTO keys VALUES (?, ?, ?, ?, NULL, ?)",
                (_digest(secret), name, ",".join(scope for scope in SCOPES if scope in scopes), time.time(), person),
            )
        return secret

    def all(self) -> list[Key]:
        return [_key(row) for row in self._db.query("SELECT * FROM keys ORDER BY created")]

    def named(self, name: str) -> Key | None:
        """None if it has been revoked."""
        return next((key for key in self.all() if key.name == name and not key.revoked), None)

    def revoke(self, name: str) -> None:
        if not self._revoke(name):
            raise NotFoundError(f"there is no key named {name!r}; `appliance keys list` shows them")

    def revoke_all_of(self, person: str) -> list[str]:
        """With the pairing codes that they have not used yet. Returns the keys' names."""
        with transaction(self._db) as connection:
            connection.execute("DELETE FROM pairings WHERE person = ?", (person,))
            update = "UPDATE keys SET revoked = ? WHERE person = ? AND revoked IS NULL RETURNING name"
            return [name for (name,) in connection.execute(update, (time.time(), person))]

    def _revoke(self, name: str) -> bool:
        with transaction(self._db) as connection:
            update = "UPDATE keys SET revoked = ? WHERE name = ? AND revoked IS NULL"
            return connection.execute(update, (time.time(), name)).rowcount > 0

    def verify(self, secret: str) -> Key:
        rows = list(self._db.query("SELECT * FROM keys WHERE digest = ? AND revoked IS NULL", (_digest(secret),)))
        if not rows:
            raise AuthError("the key is missing, wrong or revoked; `appliance keys add` on the box makes one")
        return _key(rows[0])

    def ensure_owner(self, file: Path) -> None:
        """Leave a working key with every scope in `file`, for the commands run on the box."""
        try:
            self.verify(file.read_text(errors="replace").strip())
        except (FileNotFoundError, AuthError):
            self._revoke(OWNER)
            with open(file, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as out:
                out.write(self._add(OWNER, SCOPES) + "\n")
