"""What the owner's hooks and task commands would load in turn: sourced files, other scripts, and modules beside them.

This reads scripts and never runs them, so it follows only what they spell out.
"""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from appliance.changes.fs import start_of
from appliance.core.formats.gitignore import literal
from appliance.sandbox.mounts.defaults import protected

_MOST_SCRIPTS, _MOST_BYTES = 200, 2**18
_UNKNOWN = "\1"
"""Stands for a part of a path that only running the script would tell."""
_WORD = r"""(?:"[^"\n]*"|'[^'\n]*'|[^\s;|&<>()"'])+"""
_RUNNERS = r"source|\.|exec|(?:\S*/)?(?:(?:ba|da|z|k)?sh|python[\d.]*|node|perl|ruby|php|awk)"
_RUN = re.compile(rf"(?<![^\s;|&({{])(?:{_RUNNERS})[ \t]+(?:-\w+[ \t]+)*({_WORD})")
_COMMAND = re.compile(rf"(?:^|[;|&]|\bthen\b|\bdo\b)[ \t]*({_WORD})", re.MULTILINE)
_CD = re.compile(rf"\b(?:cd|pushd)[ \t]+({_WORD})")
_LOOP = re.compile(rf"\bfor[ \t]+(\w+)[ \t]+in[ \t]+({_WORD})")
_ASSIGNMENT = re.compile(rf"\b(\w+)=({_WORD})")
_SCRIPT_NAME = re.compile(r"""["']([^"'\n]+\.(?:sh|bash|py|[cm]?js|pl|rb))["']""")
_IMPORT = re.compile(r"^[ \t]*(?:from[ \t]+(\w+)|import[ \t]+([\w., \t]+))", re.MULTILINE)
_LANGUAGES = {".py": "python", ".js": "node", ".mjs": "node", ".cjs": "node", ".rb": "ruby", ".pl": "perl"}
_SHELL_ENDINGS = (".sh", ".bash", ".zsh")


@dataclass
class Loaded:
    paths: set[Path] = field(default_factory=set)
    """Whether or not they exist yet."""
    patterns: set[tuple[Path, str]] = field(default_factory=set)
    """Folders, each with a pattern of what may be loaded from it."""

    def absolute_patterns(self) -> Iterator[tuple[Path, str]]:
        for folder, pattern in sorted(self.patterns):
            yield folder, f"/{literal(str(folder))}/{pattern}"


def loaded_by(programs: Iterable[Path | str], start: Path, workspace: Path) -> Loaded:
    """A program is a file, or the text of a shell command that is run in the folder `start`."""
    search = _Search(start, workspace)
    for program in programs:
        if isinstance(program, str):
            search.shell(program, [start])
        else:
            search.file(program.absolute(), surely_run=False)
    return search.loaded


class _Search:
    def __init__(self, start: Path, workspace: Path) -> None:
        self.loaded = Loaded()
        self._start, self._workspace = start, workspace
        self._read: set[Path] = set()

    def file(self, path: Path, *, surely_run: bool = True) -> None:
        self.loaded.paths.add(path)
        if os.path.isfile(path.parent.parent / "pyvenv.cfg"):
            self.loaded.paths.add(path.parent.parent)
        real = Path(os.path.realpath(path))
        if real in self._read or len(self._read) >= _MOST_SCRIPTS or not (text := _text(real)):
            return
        shebang = text.partition("\n")[0] if text.startswith("#!") else ""
        # A command also names the files that it only reads, such as a log.
        if not (surely_run or shebang or real.suffix in (*_LANGUAGES, *_SHELL_ENDINGS)):
            return
        self._read.add(real)
        if interpreter := re.match(r"#!\s*(/\S+)", shebang):
            self.file(Path(interpreter[1]), surely_run=False)
        language = _LANGUAGES.get(real.suffix) or next((name for name in _LANGUAGES.values() if name in shebang), None)
        folders = list({path.parent, real.parent})
        if language is None and not shebang and _IMPORT.search(text):
            language = "python"
        if language is None:
            self.shell(text, [*folders, self._start])
            return
        self._beside(real.parent, language, text)
        for name in _SCRIPT_NAME.findall(text):
            self._word(name, folders)

    def shell(self, text: str, folders: list[Path]) -> None:
        text = _expanded(re.sub(r"(?m)^[ \t]*#.*", "", text), self._workspace)
        entered = [place for word in _CD.findall(text) for place in _places(_unquoted(word), folders)]
        if _UNKNOWN in "".join(_CD.findall(text)) or re.search(r"\bcwd\b", text):
            entered.append(self._workspace)
        paths = [word for word in _COMMAND.findall(text) if "/" in word and "=" not in word]
        for word in (*_RUN.findall(text), *paths):
            self._word(_unquoted(word), [*folders, *entered])
        imported_from = [
            place for word in re.findall(rf"PYTHONPATH=({_WORD})", text) for place in _places(_unquoted(word), folders)
        ]
        if re.search(r"\bpython[\d.]*[ \t]+(?:-\w+[ \t]+)*(?:-[cm]?[ \t]|<<)", text):
            imported_from += entered
        for folder in imported_from:
            modules = "".join(f"import {name}\n" for name in re.findall(r"-m[ \t]+(\w+)", text))
            self._beside(Path(os.path.realpath(folder)), "python", modules)

    def _word(self, word: str, folders: list[Path]) -> None:
        for place in _places(word, folders):
            if "*" in place.name:
                self.loaded.patterns.add((Path(os.path.realpath(place.parent)), re.sub(r"[^\w.*-]", "?", place.name)))
                for match in place.parent.glob(re.sub(r"\*+", "*", place.name)):
                    self.file(match)
            elif not os.path.isdir(place):
                self.file(place)

    def _beside(self, folder: Path, language: str, text: str) -> None:
        self.loaded.patterns |= {(folder, pattern) for pattern in protected().beside[language]}
        if language != "python":
            return
        for line in re.findall(r"sys\.path\b.*", text):
            for name in re.findall(r"""["']([^"'\n]+)["']""", line):
                self._beside(Path(os.path.realpath(folder / name)), language, "")
        for first, others in _IMPORT.findall(text):
            for name in [first] if first else re.findall(r"(?:^|,)\s*(\w+)", others):
                self.loaded.patterns.add((folder, f"{name}/**/*.py"))
                if os.path.isfile(folder / f"{name}.py"):
                    self.file(folder / f"{name}.py")


def _expanded(text: str, workspace: Path) -> str:
    """Fill in the variables that the script sets or that the host has. Whatever else is computed becomes unknown."""
    for _ in range(3):
        text = re.sub(r"\$\((?:[^()\n]*)\)|`[^`\n]*`|\$\{\w*[^\w}\n][^}\n]*\}", _UNKNOWN, text)
    values = {**os.environ, "CLAUDE_PROJECT_DIR": str(workspace)}

    def fill(piece: str) -> str:
        return re.sub(r"\$\{?(\w+)\}?", lambda match: values.get(match[1], _UNKNOWN)[:500], piece)

    lines = []
    for line in re.split(r"(?<=[;\n])", text):
        lines.append(fill(line))
        for name, value in (*_ASSIGNMENT.findall(lines[-1]), *_LOOP.findall(lines[-1])):
            values[name] = _unquoted(value)
    return "".join(lines)


def _unquoted(word: str) -> str:
    return re.sub("[\"']", "", word)


def _places(word: str, folders: list[Path]) -> list[Path]:
    """An unknown start is mostly the script's own folder, as in `$(dirname "$0")/lib.sh`."""
    word = re.sub(f"^{_UNKNOWN}+(/|$)", "./", word).replace(_UNKNOWN, "*")
    if not word or word == "*" or len(word) > 1000 or any(len(os.fsencode(name)) > 255 for name in word.split("/")):
        return []
    return [Path(os.path.normpath(folder / os.path.expanduser(word))) for folder in folders]


def _text(file: Path) -> str:
    content = start_of(file, _MOST_BYTES)
    return "" if b"\0" in content else os.fsdecode(content)
