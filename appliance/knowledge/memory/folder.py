"""The memory folder. Files are looked at on every use, so that the owner's edits count at once."""

import os
import re
import threading
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from pathlib import Path

from appliance.core.errors import ConflictError, NotFoundError, TooLargeError, UsageError
from appliance.core.formats.parsing import decode
from appliance.core.io.files import read_small, save
from appliance.core.knowledge import Fact, Facts, Finding
from appliance.core.memory import Statement
from appliance.knowledge.memory import fact_file
from appliance.knowledge.memory.audit import audit

INDEX = "INDEX.md"
MOST_FACTS = 20_000
_MARK = b"<!-- The lines below are rewritten from the facts. Your own notes go above. -->"
_LINE_WIDTH = 160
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
        index = self.folder / INDEX
        with self._writing:
            lines = [_line(fact, _LINE_WIDTH) for fact in self._current() if not fact.preference]
            before = index.read_bytes() if index.is_file() else b""
            own = before.partition(_MARK)[0]
            after = own + b"\n" * (own[-1:] not in (b"", b"\n")) + b"\n".join([_MARK, *map(str.encode, lines), b""])
            if after != before and (lines or _MARK in before):
                with suppress(OSError):  # The file is a view for people. Runs do not depend on it.
                    save(index, after)
        return [*filter(str.strip, decode(own, str(index)).splitlines()), *lines]

    def preferences(self) -> list[str]:
        return [_line(fact, fact_file.MOST_CHARACTERS) for fact in self._current() if fact.preference]

    def has_facts(self) -> bool:
        return bool(self._files())

    def as_staged(self, staged: Mapping[str, bytes | None]) -> list[Fact]:
        """The facts, newest first, once these files were written or deleted. Paths elsewhere are passed over."""
        own = {name: content for path, content in staged.items() if (name := self._name_at(path))}
        written = [fact_file.read(name, content, date.today()) for name, content in own.items() if content]
        return written + [fact for fact in self.read()[0] if fact.name not in own]

    def changes_preference(self, path: str, content: bytes | None, only_from_a_fact: bool) -> bool:
        """A fact may have come from a file, so one that is made a preference is not the person's own word."""
        if not (name := self._name_at(path)):
            return False
        known = self.read()[0]
        staged = [fact for fact in self.as_staged({path: content}) if fact.name == name and fact.preference]
        if only_from_a_fact:
            facts = [fact for fact in known if not fact.preference]
            return any(fact.name == name or fact.text in new.text for new in staged for fact in facts)
        return bool(staged) or any(fact.preference for fact in known if fact.name == name)

    def file_of(self, name: str) -> Path:
        """The fact's file, in whatever spelling it already has."""
        wanted = _slug(name)
        if not wanted or wanted == "index" or len(wanted.encode()) > 200:
            raise UsageError(f"{name[:80]!r} cannot name a fact; use a few words, such as boiler-service")
        same = [file for file in self._files() if _slug(file.stem) == wanted]
        exact = [file for file in same if file.stem == name.removesuffix(".md")]
        return (exact or same or [self.folder / f"{wanted}.md"])[0]

    def revised(self, earlier: bytes | None, statement: Statement) -> bytes:
        return fact_file.revised(earlier, self.file_of(statement.name).stem, statement, date.today())

    def add(self, statement: Statement, replace: bool = True, was: tuple[str, date | None] | None = None) -> Fact:
        """With `was`, only if the fact still has that text and that expiry."""
        file = self.file_of(statement.name)
        with self._writing:
            earlier = read_small(file) if file.exists() else None
            if was and earlier is None:
                raise ConflictError(f"the fact {file.stem} was forgotten after you opened it")
            if earlier is not None and (was or not replace):
                now = fact_file.read(file.stem, earlier, date.today())
                says = now.text[:300] + (f" (until {now.expires})" if now.expires else "")
                if not replace:
                    raise ConflictError(f"there is already a fact named {file.stem}, which says: {says}")
                if was != (now.text, now.expires):
                    raise ConflictError(f"the fact {file.stem} was changed after you opened it, and now says: {says}")
            content = self.revised(earlier, statement)
            save(file, content)
        self.listing()
        return fact_file.read(file.stem, content, date.today())

    def forget(self, name: str) -> None:
        try:
            self.file_of(name).unlink()
        except FileNotFoundError:
            raise NotFoundError(f"there is no fact {name!r}; `appliance memory list` shows them") from None
        self.listing()

    def _current(self) -> list[Fact]:
        return [fact for fact in self.read()[0] if not fact.expired(date.today())]

    def _name_at(self, path: str) -> str | None:
        """A stage names a file by its real path, and a fact's file may be a link to another folder."""
        if Path(path).parent == self.folder.resolve():
            return Path(path).stem
        return next((file.stem for file in self._files() if file.is_symlink() and str(file.resolve()) == path), None)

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


def _line(fact: Fact, width: int) -> str:
    text = " ".join(fact.text.split())
    text = text if len(text) <= width else text[: width - 1] + "…"
    return f"- {' '.join(fact.name.split())}: {text}" + (f" (until {fact.expires})" if fact.expires else "")
