"""The simple commands inside a line of shell, as far as they can be known without running it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, takewhile
from posixpath import basename, dirname

from tree_sitter import Node

from appliance.core.formats.shell_syntax import literal, nodes_of, text_of, words_of

_SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "ash"}
_WRAPPERS = {
    *("env", "command", "builtin", "exec", "time", "timeout", "nice", "ionice", "nohup", "setsid", "stdbuf"),
    *("sudo", "doas", "xargs", "busybox", "flock", "taskset", "chrt", "prlimit", "coproc", "parallel"),
}
_TAKE_AN_OPERAND = {"timeout", "flock", "taskset", "chrt", "coproc"}
_RUN_THEIR_TEXT = {"eval", "trap", "watch"}
_FIND_ACTIONS = {"-exec", "-execdir", "-ok", "-okdir"}
_MOST_NESTING = 6
_MOST_WRAPPED_WORDS = 64

Word = str | None
"""None stands for a word that the shell will compute."""


@dataclass(frozen=True)
class SimpleCommand:
    program: Word
    arguments: tuple[Word, ...] = ()
    text: str = ""
    """The base name and the arguments, with computed words as they were written."""
    local: bool = False
    """Named by a path outside the system's folders, so its base name says nothing about what it does."""


@dataclass(frozen=True)
class Script:
    commands: tuple[SimpleCommand, ...]
    has_side_doors: bool
    """It redirects into a file or sets a variable, either of which lets a harmless program do more."""

    @property
    def understood(self) -> bool:
        return all(command.program is not None for command in self.commands)


_UNKNOWN = SimpleCommand(None)


def parse(source: str, nesting: int = 0) -> Script:
    root, *nodes = nodes_of(source)
    commands = [_UNKNOWN] if root.has_error or nesting > _MOST_NESTING else []
    side_doors = False
    for node in nodes if nesting <= _MOST_NESTING else ():
        if node.type == "command":
            commands += _unwrapped([(literal(word), text_of(word)) for word in words_of(node)], nesting)
        elif node.type in ("declaration_command", "unset_command", "variable_assignment"):
            side_doors = True
        elif node.type == "file_redirect":
            side_doors |= not re.fullmatch(r"\d*(<[^>]*|>&\d|&?>>?\s*/dev/null)", text_of(node))
        elif node.type == "heredoc_body" and "`" in text_of(node) and not _is_quoted_heredoc(node):
            commands.append(_UNKNOWN)  # The parser leaves backquotes in a here-document unread.
        elif node.type in ("word", "regex") and re.search(r"(?<!\\)(\\\\)*(`|\$\()", text_of(node)):
            commands.append(_UNKNOWN)  # And substitutions in `${name:-…}` and its kin.
    return Script(tuple(commands), side_doors)


def _is_quoted_heredoc(body: Node) -> bool:
    starts = [node for node in (body.parent.children if body.parent else []) if node.type == "heredoc_start"]
    return any(re.search(r"['\"\\]", text_of(start)) for start in starts)


def _unwrapped(words: list[tuple[Word, str]], nesting: int, guessed: bool = False) -> Iterator[SimpleCommand]:
    if not words or words[0][0] is None:
        yield from [_UNKNOWN] * bool(words)
        return
    program, rest = basename(words[0][0]), words[1:]
    arguments = tuple(word for word, _ in rest)
    text = " ".join([program, *(written if word is None else word for word, written in rest)])
    yield SimpleCommand(program, arguments, text, local=dirname(words[0][0]) not in ("", "/bin", "/usr/bin"))
    if program in _SHELLS or program in ("source", "."):
        yield from _given_to_shell(arguments, nesting)
    elif program in _RUN_THEIR_TEXT:
        yield from [_UNKNOWN] if None in arguments else parse(" ".join(filter(None, arguments)), nesting + 1).commands
    elif program == "alias" or (program in _WRAPPERS and _takes_a_string(program, arguments)):
        yield _UNKNOWN
    elif program == "find":
        for at, word in enumerate(arguments):
            if word in _FIND_ACTIONS:
                action = list(takewhile(lambda pair: pair[0] not in _FIND_ACTIONS, rest[at + 1 :]))
                yield from _unwrapped(action, nesting)
    elif program in _WRAPPERS and not guessed and (program, *arguments[:1]) != ("command", "-v"):
        # Each wrapper has options of its own, so take every word that could be the start of the command for it.
        starts = _possible_starts(program, arguments)
        yield from [_UNKNOWN] * (starts > _MOST_WRAPPED_WORDS)
        for at in range(min(starts, _MOST_WRAPPED_WORDS)):
            yield from _unwrapped(rest[at:], nesting, guessed=True)


def _possible_starts(wrapper: str, arguments: tuple[Word, ...]) -> int:
    """Up to the first word that can be nothing of a wrapper's: no option, option's value, variable or operand."""
    owed = 0
    for count, (before, word) in enumerate(pairwise((wrapper, *arguments)), 1):
        if before is None or word is None or basename(before) == "parallel":
            break
        owed += basename(before) in _TAKE_AN_OPERAND
        if not (before.startswith("-") or word.startswith("-") or "=" in word or basename(word) in _WRAPPERS):
            if not owed:
                return count
            owed -= 1
    return len(arguments)


def _takes_a_string(program: str, arguments: tuple[Word, ...]) -> bool:
    option = {"env": r"-\w*S|--split-string", "flock": r"-c$|--command"}.get(program)
    return option is not None and any(word and re.match(option, word) for word in arguments)


def _given_to_shell(arguments: tuple[Word, ...], nesting: int) -> tuple[SimpleCommand, ...]:
    if arguments and arguments[0] and not arguments[0].startswith(("-", "+")):
        arguments = arguments[:1]  # A script's file, and the rest is for that script.
    operands = [word for word in arguments if word is None or not word.startswith(("-", "+"))]
    options = "".join(word for word in arguments if word and re.fullmatch(r"-\w+", word))
    if not operands or None in operands or "s" in options or str(operands[0]).startswith(("/dev/", "/proc/")):
        return (_UNKNOWN,)  # The script is computed, or comes on standard input.
    scripts = filter(None, operands) if "c" in options else ()
    return tuple(command for script in scripts for command in parse(script, nesting + 1).commands)
