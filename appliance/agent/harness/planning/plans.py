"""The form of a plan: a few notes, the changes and an answer. Pure."""

import fnmatch
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from posixpath import basename, normpath, splitext
from typing import Literal, get_args

from appliance.core.value import JsonObject

Verb = Literal["WRITE", "MOVE", "COPY", "DELETE"]
VERBS: tuple[Verb, ...] = get_args(Verb)

_MOST_NOTES = 14
_NOTE = r"[^\n]{1,300}\n"
_PATH = r"[^\n`]{1,120}"
_PATHS = f"{_PATH} -> {_PATH}"
_TEXT = r"```\n(?:(?:[^`\n][^\n]*)?\n)+```"
_PLAN = re.compile(r"(?s)(.*?)^Changes:(.*)^[^\n:]+: ([^\n]*)\Z", re.MULTILINE)
_ACTION = re.compile(r"(?ms)^WRITE ([^\n]+)\n```\n(.*?)^```$|^(MOVE|COPY) ([^\n]+?) -> ([^\n]+)|^DELETE ([^\n]+)")


@dataclass(frozen=True)
class Action:
    verb: Verb
    path: str
    destination: str = ""
    text: str = ""

    @property
    def call(self) -> tuple[str, JsonObject]:
        """A tool's name and arguments."""
        match self.verb:
            case "WRITE":
                return "write_file", {"path": self.path, "content": self.text}
            case "MOVE":
                return "move", {"source": self.path, "destination": self.destination}
            case "COPY":
                folder = self.destination.rpartition("/")[0]
                making = f"mkdir -p -- {shlex.quote(folder)} && " if folder else ""
                return "shell", {"command": making + shlex.join(["cp", "-r", "--", self.path, self.destination])}
            case "DELETE":
                return "shell", {"command": shlex.join(["rm", "-r", "--", self.path])}


@dataclass(frozen=True)
class Plan:
    notes: str
    actions: tuple[Action, ...]
    answer: str

    @property
    def deleted(self) -> set[str]:
        return {action.path for action in self.actions if action.verb == "DELETE"}


@dataclass(frozen=True)
class Form:
    """What a reply may be."""

    verbs: Sequence[Verb] = VERBS
    only_writing: Sequence[str] = ()
    """If given, it must rewrite one of these files."""
    items: Sequence[str] = ()
    """Its first notes are one for each of these."""
    begun: str = ""
    """Or else they are these."""
    answer_word: str = "Answer"
    """In the language of the task, which keeps the answer in that language."""

    @property
    def pattern(self) -> str:
        operands = {"WRITE": f"{_PATH}\n{_TEXT}", "MOVE": _PATHS, "COPY": _PATHS, "DELETE": _PATH}
        forms = [f"{verb} {operands[verb]}" for verb in self.verbs]
        listed = f"(?: none\n|\n(?:(?:{'|'.join(forms)})\n)+)" if forms else " none\n"
        if self.only_writing:
            listed = f"\nWRITE (?:{'|'.join(map(_literal, self.only_writing))})\n{_TEXT}\n"
        first = _literal(self.begun) or "".join(f"- {_literal(item)}: {_NOTE}" for item in self.items) or f"- {_NOTE}"
        notes = f"{first}(?:- {_NOTE}){{0,{_MOST_NOTES}}}"
        return f"{notes}Changes:{listed}{self.answer_word}: [^\n]{{1,600}}".replace("\n", r"\n")


def read(reply: str, listing: Sequence[str]) -> Plan | None:
    """None if the reply is not whole."""
    if not (parts := _PLAN.match(reply)):
        return None
    actions: list[Action] = []
    for found in _ACTION.finditer(parts[2]):
        source, arrow, destination = (found[1] or "").partition(" -> ")
        if arrow:  # A move, in the wrong form.
            source = _meant(source, listing)
            actions.append(Action("MOVE", source, _destination(source, destination, listing)))
        elif found[1]:
            actions.append(Action("WRITE", _meant(found[1], listing), text=found[2]))
        elif found[6]:
            actions += [Action("DELETE", path) for path in _matching(found[6], listing)]
        else:
            verb: Verb = "MOVE" if found[3] == "MOVE" else "COPY"
            actions += [
                Action(verb, path, _destination(path, found[5], listing)) for path in _matching(found[4], listing)
            ]
    return Plan(parts[1], tuple(dict.fromkeys(each for each in actions if each.path != each.destination)), parts[3])


def _literal(text: str) -> str:
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)


def _path(written: str) -> str:
    return normpath(written.strip().strip("'\""))


def _meant(written: str, listing: Sequence[str]) -> str:
    """A name without its folder, or with underscores for its spaces, stands for the one file that has it."""
    path = _path(written)
    namesakes = [each for each in listing if path in (basename(each), each.replace(" ", "_"))]
    return namesakes[0] if len(namesakes) == 1 else path


def _matching(written: str, listing: Sequence[str]) -> list[str]:
    """The files that a wildcard stands for, or else the one path."""
    path = _meant(written, listing)
    same_depth = [each for each in listing if each.count("/") == path.count("/") and not each.endswith("/")]
    return [path] if path in listing or "*" not in path else fnmatch.filter(same_depth, path) or [path]


def _destination(source: str, written: str, listing: Sequence[str]) -> str:
    """The whole new path, where only its folder was written."""
    path = _path(written)
    is_folder = (
        written.strip().endswith("/") or f"{path}/" in listing or (splitext(source)[1] and not splitext(path)[1])
    )
    keeps_name = is_folder and (f"{source}/" not in listing or f"{path}/" in listing)
    return normpath(f"{path}/{basename(source)}") if keeps_name else path
