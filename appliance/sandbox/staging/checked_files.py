"""Which files a check runs, so that a run cannot pass it by changing them.

This reads the command and its shell scripts, and never runs them. The code that a test imports is the work itself.
"""

import posixpath
import re
from fnmatch import fnmatchcase
from itertools import dropwhile, takewhile

from tree_sitter import Node

from appliance.changes import fs
from appliance.changes.edits import Edits, ancestors
from appliance.core.formats.gitignore import Patterns
from appliance.core.formats.shell_syntax import literal, nodes_of, redirects_of, text_of, words_of
from appliance.sandbox.mounts.defaults import checks

_MOST_SCRIPTS, _MOST_BYTES, _MOST_NESTING = 50, 2**18, 6
_WORDS = ("word", "string", "raw_string", "concatenation")


def changed_checks(check: str, edits: Edits, workspace: fs.Tree) -> list[str]:
    found = _Check(workspace)
    found.read(check)
    patterns = Patterns([*checks().expectations, *(checks().tests if found.runs_code else ())])
    return [
        path
        for path, edit in edits.items()
        if not edit.of_folder and (patterns.matches(path.lower()) or any(map(found.names, (path, *ancestors(path)))))
    ]


class _Check:
    def __init__(self, workspace: fs.Tree) -> None:
        self.runs_code = False
        self._workspace, self._folders = workspace, {""}
        self._run: set[str] = set()
        self._read: set[str] = set()

    def names(self, path: str) -> bool:
        return path in self._run or any(fnmatchcase(path, name) for name in self._run if "*" in name)

    def read(self, script: str, nesting: int = 0) -> None:
        """`nesting` counts the commands that this text was given to."""
        nodes = list(nodes_of(script))
        self.runs_code |= nodes[0].has_error
        for node in nodes:
            if node.type == "command":
                self._command([_spelled(word) for word in (*words_of(node), *_inputs_of(node))], nesting)
            elif node.type == "heredoc_body" and nesting < _MOST_NESTING:
                self.read(text_of(node), nesting + 1)
        for word in (_spelled(node) for node in nodes if node.type in _WORDS and self.runs_code):
            if word.endswith(checks().scripts):
                self._script(word)

    def _command(self, words: list[str], nesting: int) -> None:
        program, *arguments = list(dropwhile(_comes_before, words)) or ["true"]
        name, operands = posixpath.basename(program), [word for word in arguments if not word.startswith("-")]
        self.runs_code |= name not in checks().readers
        if "/" in program:
            self._script(program)
        if name == "cd":
            self._folders |= set(self._places(operands[0])) if operands and len(self._folders) < 20 else set()
        elif name == "make":
            for makefile in checks().makefiles:
                self._script(makefile)
        elif name in checks().shells and operands:
            options = [at for at, word in enumerate(arguments[:-1], 1) if re.fullmatch(r"-\w*c", word)]
            self.read(arguments[options[0]], nesting + 1) if options else self._script(operands[0])
        elif name in checks().runners:
            self._modules(operands)
        elif any(fnmatchcase(name, each) for each in checks().interpreters):
            self._modules(_interpreted(arguments))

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
                content = self._workspace.read(path, _MOST_BYTES) or b""
                text = "" if b"\0" in content else content.decode(errors="replace").replace("\r\n", "\n")
                for part in _recipes(text) if posixpath.basename(path) in checks().makefiles else [text]:
                    self.read(part)

    def _places(self, word: str) -> list[str]:
        word = re.sub(r"^\$\{?PWD\}?/", "", word).removeprefix(f"{self._workspace.root}/")
        paths = (posixpath.normpath(posixpath.join(folder, word)) for folder in self._folders)
        return [path for path in paths if path != "." and not path.startswith(("/", "../")) and path != ".."]


def _interpreted(arguments: list[str]) -> list[str]:
    """What an interpreter runs. Code that is given with `-c` is in no file."""
    words = [word for word in takewhile(lambda word: word != "-c", arguments) if not word.startswith("-")]
    if words and words[0] in checks().runners:
        return words
    sources = [] if "-m" in arguments else [word for word in words if word.endswith(checks().sources)]
    return (sources or words)[:1]


def _comes_before(word: str) -> bool:
    return word in checks().wrappers or (
        re.fullmatch(r"\w+=.*|-.*|[\d.]+[smh]?", word, re.DOTALL) is not None and word != "."
    )


def _recipes(makefile: str) -> list[str]:
    """Make gives each line to a shell of its own. Its other lines are no shell, but may name a script too."""
    return [line.lstrip("\t@-+") for line in makefile.replace("\\\n", " ").replace("$$", "$").splitlines()]


def _inputs_of(command: Node) -> list[Node]:
    """An interpreter may be given its script with `<`."""
    inputs = (redirect for redirect in redirects_of(command) if text_of(redirect).startswith("<"))
    return [file for redirect in inputs for file in redirect.children_by_field_name("destination")[:1]]


def _spelled(word: Node) -> str:
    """One that the shell computes only loses its quotes, since `$PWD` and wildcards still tell which files it names."""
    return literal(word) or text_of(word).replace('\\"', "'").replace('"', "")
