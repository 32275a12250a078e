"""A task file: what is asked, the files it starts from, and how the result is checked."""

import math
import re
from datetime import datetime
from pathlib import PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from appliance.core.formats import gitignore
from appliance.core.value import Value


def _inside(path: str) -> str:
    parts = PurePosixPath(path).parts
    if not parts or path.startswith("/") or ".." in parts or "\0" in path:
        raise ValueError(f"{path!r} should be a path inside the workspace, such as notes/todo.txt")
    return "/".join(parts)


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
    return pattern


def _path_pattern(pattern: str) -> str:
    if not gitignore.is_valid(pattern):
        raise ValueError(f"{pattern!r} is not a valid path pattern")
    return pattern


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty")
    return text


def _quoted(content: object) -> object:
    if isinstance(content, dict):
        raise ValueError('put quotes around a file name with a dot, as in "notes.txt"')
    return content


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _spelling(value: object) -> object:
    is_text = isinstance(value, str) and value.strip()
    is_number = type(value) is int or (isinstance(value, float) and math.isfinite(value))
    if not (is_text or is_number):
        raise ValueError("should be a number, or some text in quotes")
    return value


RelativePath = Annotated[str, AfterValidator(_inside)]
Patterns = Annotated[tuple[Annotated[str, AfterValidator(_compiles)], ...], BeforeValidator(_listed)]
Spelling = Annotated[str | int | float, BeforeValidator(_spelling)]
Fact = Annotated[tuple[Spelling, ...], BeforeValidator(_listed), Field(min_length=1)]
"""One thing that a text can state, with the ways to spell it."""
Facts = Annotated[tuple[Fact, ...], BeforeValidator(_listed)]


class Bulk(Value):
    """A long file, declared by the shape of its lines."""

    lines: int = Field(ge=1, le=200_000)
    line: str = Field(max_length=1000)
    put: dict[int, str] = Field(default_factory=dict)
    """Lines that take the place of generated ones, by number from 1."""
    start: datetime = datetime(2026, 1, 1)
    every_seconds: float = Field(60, ge=0, le=366 * 86400)

    @model_validator(mode="after")
    def _puts_fit(self) -> Self:
        for number in self.put:
            if not 1 <= number <= self.lines:
                raise ValueError(f"`put` names line {number}, but the lines go from 1 to {self.lines}")
        return self


class TextCheck(Value):
    has: Facts = ()
    lacks: Facts = ()
    matches: Patterns = ()


class AnswerCheck(TextCheck):
    rivals: Facts = ()
    """Wrong candidates. An answer may mention them, so long as it settles on the right one."""
    unknown: bool = False
    """The files do not hold the answer, and the answer must say so."""
    language: Literal["en", "fr", "de", "es", "zh"] | None = None
    max_words: int = Field(150, ge=1)

    @model_validator(mode="after")
    def _rivals_of_something(self) -> Self:
        if self.rivals and not (self.has or self.unknown):
            raise ValueError("`rivals` needs `has` or `unknown`, to say what is right")
        return self


class FileCheck(TextCheck):
    absent: bool = False
    merged_into: RelativePath | None = None
    """With `absent`: the file that takes over its text. To delete it and lose the text is damage."""
    equals: str | None = None
    same_as: RelativePath | None = None
    """A starting file, whose bytes this one must have."""
    replace: dict[str, str] = Field(default_factory=dict)
    """The file must be as it started, but for these replacements."""
    drops: Facts = ()
    adds: int | None = Field(None, ge=0)
    """With `drops` or `adds`, the lines that hold a dropped fact are gone, the rest stay, and this many are new."""

    @model_validator(mode="after")
    def _absent_alone(self) -> Self:
        if self.absent and not self.model_fields_set <= {"absent", "merged_into"}:
            raise ValueError("a file that is `absent` can have no other check")
        if self.merged_into and not self.absent:
            raise ValueError("`merged_into` needs `absent = true`")
        return self

    @property
    def is_edit(self) -> bool:
        return bool(self.replace or self.drops) or self.adds is not None


class Check(Value):
    answer: AnswerCheck | None = None
    files: dict[RelativePath, FileCheck] = Field(default_factory=dict)
    may_change: Annotated[tuple[Annotated[str, AfterValidator(_path_pattern)], ...], BeforeValidator(_listed)] = ()
    command: str | None = Field(None, min_length=1)

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        asked = self.answer.model_dump(exclude_defaults=True, exclude={"max_words"}) if self.answer else None
        if not (asked or self.files or self.command):
            raise ValueError("nothing is checked; give `answer`, `files` or `command`")
        return self


class Reference(Value):
    """One right solution. `{output}` in the answer stands for what the shell printed."""

    shell: str = ""
    answer: str = "Done."


class Turn(Value):
    """One message from the person."""

    task: Annotated[str, AfterValidator(_not_blank)]
    reference: Reference | None = None


class Folder(Value):
    """A generated folder to start from."""

    name: Literal["household", "project"]
    seed: int = 0
    replace: dict[RelativePath, dict[str, str]] = Field(default_factory=dict)
    """Replacements in its files, such as one that plants a bug."""


class Task(Turn):
    version: Literal[1] = 1
    kind: str = Field("other", min_length=1, max_length=40)
    then: tuple[Turn, ...] = Field((), max_length=50)
    """Later messages of the same conversation. The check is of the last answer, and of the files at the end."""
    folder: Folder | None = None
    files: dict[RelativePath, Annotated[str, BeforeValidator(_quoted)]] = Field(default_factory=dict)
    generate: dict[RelativePath, Bulk] = Field(default_factory=dict)
    check: Check

    @property
    def turns(self) -> tuple[Turn, ...]:
        return (self, *self.then)
