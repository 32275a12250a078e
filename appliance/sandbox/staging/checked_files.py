"""Which files a check runs, so that a run cannot pass it by changing them.

This reads the command and its shell scripts, and never runs them. The code that a test imports is the work itself.
"""

import os
import posixpath
import re
import shlex
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache
from itertools import chain, dropwhile, groupby, takewhile

from appliance.changes import fs
from appliance.changes.edits import Edits, ancestors, is_folder
from appliance.core.formats.gitignore import Patterns
from appliance.core.io.package_data import SANDBOX
from appliance.core.value import Value

_MOST_SCRIPTS, _MOST_BYTES = 50, 2**18
_SEPARATORS = "();|&\n`"


class _Known(Value):
    version: int
    readers: tuple[str, ...]
    wrappers: tuple[str, ...]
    shells: tuple[str, ...]
    interpreters: tuple[str, ...]
    sources: tuple[str, ...]
    scripts: tuple[str, ...]
    runners: tuple[str, ...]
    makefiles: tuple[str, ...]
    tests: tuple[str, ...]
    expectations: tuple[str, ...]


@cache
def _known() -> _Known:
    return _Known(**tomllib.loads((SANDBOX / "checks.toml").read_text(encoding="utf-8")))


def changed_checks(check: str, edits: Edits, workspace: fs.Tree) -> list[str]:
    found = _Check(workspace)
    found.read(check)
    patterns = Patterns([*_known().expectations, *(_known().tests if found.runs_code else ())])
    return [
        path
        for path, edit in edits.items()
        if not is_folder(edit.after or edit.before)
        and (patterns.matches(path.lower()) or any(map(found.names, (path, *ancestors(path)))))
    ]


class _Check:
    def __init__(self, workspace: fs.Tree) -> None:
        self.runs_code = False
        self._workspace, self._folders = workspace, {""}
        self._run: set[str] = set()
        self._read: set[str] = set()

    def names(self, path: str) -> bool:
        return path in self._run or any(fnmatchcase(path, name) for name in self._run if "*" in name)

    def read(self, script: str) -> None:
        commands = list(_commands(script))
        for words in commands:
            program, *arguments = list(dropwhile(_comes_before, words)) or ["true"]
            name, operands = posixpath.basename(program), [word for word in arguments if not word.startswith("-")]
            self.runs_code |= name not in _known().readers
            if "/" in program:
                self._script(program)
            if name == "cd":
                self._folders |= set(self._places(operands[0])) if operands and len(self._folders) < 20 else set()
            elif name == "make":
                for makefile in _known().makefiles:
                    self._script(makefile)
            elif name in _known().shells and operands:
                options = [at for at, word in enumerate(arguments[:-1], 1) if re.fullmatch(r"-\w*c", word)]
                self.read(arguments[options[0]]) if options else self._script(operands[0])
            elif name in _known().runners:
                self._modules(operands)
            elif any(fnmatchcase(name, each) for each in _known().interpreters):
                self._modules(_interpreted(arguments))
        for word in chain.from_iterable(commands) if self.runs_code else ():
            if word.endswith(_known().scripts):
                self._script(word)

    def _modules(self, words: list[str]) -> None:
        """Each may be a file, a folder, one test in a file, or a dotted name."""
        for word in (each.partition("::")[0] for each in words):
            dotted = word.replace(".", "/")
            for name in (word, f"{dotted}.py", f"{dotted}/__main__.py"):
                self._run.update(self._places(name))

    def _script(self, word: str) -> None:
        for path in self._places(word):
            self._run.add(path)
            if path not in self._read and len(self._read) < _MOST_SCRIPTS:
                self._read.add(path)
                with suppress(OSError, ValueError), self._workspace.place(path) as place, fs.open_file(place) as file:
                    self.read(re.sub(r"(?m)^\t[@-]+", "", os.fsdecode(file.read(_MOST_BYTES))))

    def _places(self, word: str) -> list[str]:
        word = re.sub(r"^\$\{?PWD\}?/", "", word).removeprefix(f"{self._workspace.root}/")
        paths = (posixpath.normpath(posixpath.join(folder, word)) for folder in self._folders)
        return [path for path in paths if path != "." and not path.startswith(("/", "../")) and path != ".."]


def _interpreted(arguments: list[str]) -> list[str]:
    """What an interpreter runs. Code that is given with `-c` is in no file."""
    words = [word for word in takewhile(lambda word: word != "-c", arguments) if not word.startswith("-")]
    if words and words[0] in _known().runners:
        return words
    sources = [] if "-m" in arguments else [word for word in words if word.endswith(_known().sources)]
    return (sources or words)[:1]


def _comes_before(word: str) -> bool:
    return word in _known().wrappers or (
        re.fullmatch(r"\w+=.*|-.*|[\d.]+[smh]?", word, re.DOTALL) is not None and word != "."
    )


def _commands(script: str) -> Iterator[list[str]]:
    lexer = shlex.shlex(re.sub(r"(?m)^\s*#.*|\\\n", "", script), posix=True, punctuation_chars=_SEPARATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r<>", True, ""
    words: list[str] = []
    with suppress(ValueError):  # A quote is left open. What came before it still counts.
        words.extend(lexer)
    for separates, command in groupby(words, lambda word: bool(word) and not word.strip(_SEPARATORS)):
        if not separates:
            yield list(command)
