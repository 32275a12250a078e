"""The memory folder. Files are looked at on every use, so that the owner's edits count at once."""

import os
import re
import sqlite3
import threading
import unicodedata
from collections.abc import Mapping
from contextlib import closing, suppress
from datetime import date
from pathlib import Path

from appliance.core.errors import ConflictError, NotFoundError, TooLargeError, UsageError
from appliance.core.formats.parsing import decode
from appliance.core.io.files import read_small, save
from appliance.core.knowledge import Fact, Facts, Finding
from appliance.knowledge import keywords
from appliance.knowledge.memory import fact_file
from appliance.knowledge.memory.audit import audit

INDEX = "INDEX.md"
MOST_FACTS = 20_000
_MARK = b"<!-- The lines below are rewritten from the facts. Your own notes go above. -->"
_LINE_WIDTH = 160
_RECALLED = 5
_MINUS = "\N{MINUS SIGN}"


class Memory:
    """Implements `Memories`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._known: dict[str, tuple[tuple[int, int, int], Fact | str]] = {}
        self._writing = threading.Lock()

    def read(self) -> tuple[list[Fact], list[str]]:
        """The facts, newest first, and a line for each file that cannot be read as one."""
        self._known = {file.name: self._fresh(file) for file in self._files()}
        found = [fact for _, fact in self._known.values()]
        facts = sorted((fact for fact in found if isinstance(fact, Fact)), key=lambda fact: fact.date, reverse=True)
        return facts, [problem for problem in found if isinstance(problem, str)]

    def facts(self) -> Facts:
        facts, problems = self.read()
        return Facts(facts=tuple(facts), problems=tuple(problems), today=date.today())

    def audit(self, days: int) -> list[Finding]:
        return audit(*self.read(), date.today(), days)

    def listing(self) -> list[str]:
        """Also brings INDEX.md up to date."""
        today, index = date.today(), self.folder / INDEX
        with self._writing:
            lines = [_line(fact) for fact in self.read()[0] if not fact.expired(today)]
            before = index.read_bytes() if index.is_file() else b""
            own = before.partition(_MARK)[0]
            after = own + b"\n" * (own[-1:] not in (b"", b"\n")) + b"\n".join([_MARK, *map(str.encode, lines), b""])
            if after != before and (lines or _MARK in before):
                with suppress(OSError):  # The file is a view for people. Runs do not depend on it.
                    save(index, after)
        return [*filter(str.strip, decode(own, str(index)).splitlines()), *lines]

    def recall(self, query: str, staged: Mapping[str, bytes]) -> list[Fact]:
        facts = {fact.name: fact for fact in self.read()[0]}
        facts |= {Path(path).stem: fact_file.read(Path(path).stem, text, date.today()) for path, text in staged.items()}
        if not (terms := keywords.words(query)[:64]):
            return []
        with closing(sqlite3.connect(":memory:")) as db:
            db.execute(f"CREATE VIRTUAL TABLE facts USING fts5 (id UNINDEXED, text, tokenize = '{keywords.TOKENIZER}')")
            rows = ((name, keywords.indexed(f"{name} {fact.text}")) for name, fact in facts.items())
            db.executemany("INSERT INTO facts VALUES (?, ?)", rows)
            best = "SELECT id FROM facts WHERE facts MATCH ? ORDER BY rank LIMIT ?"
            return [facts[name] for (name,) in db.execute(best, (keywords.any_of(terms), _RECALLED))]

    def file_of(self, name: str) -> Path:
        """The fact's file, in whatever spelling it already has."""
        wanted = _slug(name)
        if not wanted or wanted == "index" or len(wanted.encode()) > 200:
            raise UsageError(f"{name[:80]!r} cannot name a fact; use a few words, such as boiler-service")
        same = [file for file in self._files() if _slug(file.stem) == wanted]
        exact = [file for file in same if file.stem == name.removesuffix(".md")]
        return (exact or same or [self.folder / f"{wanted}.md"])[0]

    def revised(self, earlier: bytes | None, name: str, text: str, source: str | None, expires: str | None) -> bytes:
        last_day = fact_file.read_date(expires, "the expiry")
        if earlier and not (expires or "").strip():
            last_day = fact_file.expiry_in_force(name, earlier, date.today())
        return fact_file.revised(earlier, name, text, source, last_day, date.today())

    def add(self, name: str, text: str, source: str | None, expires: str | None, replace: bool = True) -> Fact:
        file = self.file_of(name)
        with self._writing:
            if file.exists() and not replace:
                earlier = fact_file.read(file.stem, read_small(file), date.today())
                raise ConflictError(f"there is already a fact named {file.stem}, which says: {earlier.text[:300]}")
            content = self.revised(read_small(file) if file.exists() else None, file.stem, text, source, expires)
            save(file, content)
        self.listing()
        return fact_file.read(file.stem, content, date.today())

    def forget(self, name: str) -> None:
        try:
            self.file_of(name).unlink()
        except FileNotFoundError:
            raise NotFoundError(f"there is no fact {name!r}; `appliance memory list` shows them") from None
        self.listing()

    def _files(self) -> list[Path]:
        files = sorted(file for file in self.folder.glob("[!.]*.[Mm][Dd]") if file.name.lower() != INDEX.lower())
        if len(files) > MOST_FACTS:
            raise TooLargeError(f"{self.folder} holds over {MOST_FACTS:,} facts; index so much as documents instead")
        return files

    def _fresh(self, file: Path) -> tuple[tuple[int, int, int], Fact | str]:
        stamp, name = (0, 0, 0), os.fsencode(file.stem).decode(errors="replace")
        try:
            status = file.stat()
            stamp = (status.st_ino, status.st_size, status.st_ctime_ns)
            if file.name in self._known and self._known[file.name][0] == stamp:
                return self._known[file.name]
            if not file.is_file():
                return stamp, f"{name}.md: it is not a file"
            return stamp, fact_file.read(name, read_small(file), date.fromtimestamp(status.st_mtime))
        except OSError as error:
            return stamp, f"{name}.md: {error.strerror}"
        except UsageError as error:
            return stamp, str(error)


def _slug(name: str) -> str:
    """Case, spaces and punctuation do not tell two names apart. Vowel signs and symbols do, as in A+ and A-."""
    text = unicodedata.normalize("NFC", re.sub(r"(?i)\.md$", "", name).casefold())
    text = re.sub(r"(?<=\w)-(?=\s|$)", _MINUS, text)
    return "-".join("".join(letter if _tells_apart(letter) else " " for letter in text).split())


def _tells_apart(letter: str) -> bool:
    return letter in f"+#%{_MINUS}" or unicodedata.category(letter).startswith(("L", "M", "N", "Sc", "So"))


def _line(fact: Fact) -> str:
    text = " ".join(fact.text.split())
    text = text if len(text) <= _LINE_WIDTH else text[: _LINE_WIDTH - 1] + "…"
    return f"- {' '.join(fact.name.split())}: {text}" + (f" (until {fact.expires})" if fact.expires else "")
