"""The packages that a requirements file or a Python project asks for. Nothing of the project is run to learn them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from appliance.core.errors import UsageError
from appliance.core.formats.parsing import decode, parse_toml
from appliance.core.io.files import read_small

_FOR_DEVELOPING = ("dev", "test", "tests", "testing")
"""The extras and groups that a run needs, to test its work."""
_INCLUDE = re.compile(r"(?:-r|--requirement)[ =]*(.+)")
_OWN_PROJECT = re.compile(r"(?:(?:-e|--editable)[ =]*)?\./?(?:\[(.*)\])?")
_BY_NAME = re.compile(r"([A-Za-z0-9][\w.-]*) *(?:\[(.*?)\])? *(?:[<>=!~(;][^@]*)?")
_Groups = dict[str, list[str | dict[Literal["include-group"], str]]]


class _Project(BaseModel):
    name: str = ""
    dependencies: tuple[str, ...] = ()
    extras: dict[str, list[str]] = Field(default_factory=dict, alias="optional-dependencies")


class _Pyproject(BaseModel):
    project: _Project = _Project()
    groups: _Groups = Field(default_factory=dict, alias="dependency-groups")


@dataclass
class Requirements:
    packages: dict[str, None] = field(default_factory=dict)
    """In their order."""
    hashes_dropped: bool = False
    _read: set[object] = field(default_factory=set)

    def add_project(self, folder: Path) -> None:
        """From its pyproject.toml, and the requirements files at its top."""
        files = sorted(folder.glob("requirements*.txt"))
        if (folder / "pyproject.toml").is_file():
            self._add_pyproject(folder / "pyproject.toml", _FOR_DEVELOPING)
        for file in files:
            self.add_file(file)

    def add_file(self, file: Path) -> None:
        if not self._is_new(file.resolve()):
            return
        for line in re.sub(r"\\\n", " ", "\n".join(_text(file).splitlines())).splitlines():
            line, hashes = re.subn(r"\s--hash[ =]\S+", "", re.sub(r"(^|\s)#.*", "", line))
            self.hashes_dropped |= bool(hashes)
            if included := _INCLUDE.fullmatch(line := line.strip()):
                self.add_file(file.parent / included[1].strip("\"'"))
            elif own := _OWN_PROJECT.fullmatch(line):
                self._add_pyproject(file.with_name("pyproject.toml"), _extras(own[1]))
            elif line:
                self._add(line, file)

    def _add_pyproject(self, file: Path, extras: tuple[str, ...]) -> None:
        if not self._is_new((file.resolve(), extras)):
            return
        declared = parse_toml(_Pyproject, _text(file).encode(), str(file))
        project, wanted = declared.project, list(declared.project.dependencies)
        for name in extras:
            wanted += [*project.extras.get(name, ()), *_group(declared.groups, name, ())]
        for line in map(str.strip, wanted):
            if (named := _BY_NAME.fullmatch(line)) and _canonical(named[1]) == _canonical(project.name):
                self._add_pyproject(file, _extras(named[2]))
            else:
                self._add(line, file)

    def _add(self, line: str, file: Path) -> None:
        """To pass over another index or a path would install whatever has that name in the usual index."""
        if not _BY_NAME.fullmatch(line) or line.endswith((".whl", ".tar.gz", ".zip")):
            advice = "only packages by name are taken; name them as arguments, and set pip's options on the box"
            raise UsageError(f"{file} has {line[:100]!r}, but {advice}")
        self.packages[line] = None

    def _is_new(self, source: object) -> bool:
        is_new = source not in self._read
        self._read.add(source)
        return is_new


def _group(groups: _Groups, name: str, above: tuple[str, ...]) -> Iterator[str]:
    for entry in groups.get(name, ()) if name not in above else ():
        yield from [entry] if isinstance(entry, str) else _group(groups, entry.get("include-group", ""), (*above, name))


def _canonical(name: str | None) -> str:
    return re.sub(r"[-_.]+", "-", name or "").lower()


def _extras(listed: str | None) -> tuple[str, ...]:
    return tuple((listed or "").replace(",", " ").split())


def _text(file: Path) -> str:
    try:
        return decode(read_small(file), str(file))
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None
