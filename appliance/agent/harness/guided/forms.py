"""The short forms that a small model writes: the pattern that holds it to them, and the calls that they stand for."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from posixpath import basename, dirname, join, splitext

from appliance.agent.context.word_overlap import stems
from appliance.agent.harness.guided import choices
from appliance.agent.harness.profile import Verb
from appliance.core.chat import ToolCall
from appliance.core.events import Briefed
from appliance.core.value import JsonObject

_TEXT = r'"(?:[^"\\\x00-\x1f]|\\["\\nt])*"'
_WILDCARD = r'"[^"\\\x00-\x1f*]*\*[^"\\\x00-\x1f]*"'
_NEW_FILE = r'"[\w/ -]{1,80}\.[a-z]{1,5}"'
_WRITTEN = re.compile(r"^(\w+)\((.*)\)$", re.MULTILINE)


def _literal(text: str) -> str:
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", json.dumps(text, ensure_ascii=False))


def _either(options: list[str]) -> str | None:
    return f"(?:{'|'.join(dict.fromkeys(options))})" if options else None


def _among(texts: Iterable[str]) -> str:
    """Without the quotes around it."""
    return _either([_literal(text)[1:-1] for text in texts]) or ""


def _paths(brief: Briefed, task: str | None) -> dict[str, str | None]:
    """Any file may be moved or deleted. Where it goes, and what a new file is called, must stand in the task."""
    listing = [*brief.listing, *brief.shown]
    every = _among([*listing, *(path[:-1] for path in listing if path.endswith("/"))])
    sources = f'(?:"{every}"|{_WILDCARD})'
    if task is None:
        return {"paths": sources, "target": _TEXT, "new": _TEXT}
    folders, names = choices.destinations(task, listing)
    files = [basename(path) for path in listing if not path.endswith("/")]
    name = rf"(?:{_among(names)}|{_among(files)}(?:\.[a-z]{{1,6}})?)"
    if new := choices.new_files(task, listing):
        new_file = f'"(?:{_among(folders)}/)?{_among(new)}"'
    elif any(choices.telling(task) & stems(file) for file in files):
        new_file = None  # The task describes a file that exists.
    else:
        new_file = _NEW_FILE
    return {"paths": sources, "target": f'"(?:{_among(folders)}/{name}?|{name})"', "new": new_file}


def pattern(verbs: Mapping[str, Verb], brief: Briefed, most_calls: int, task: str | None) -> str | None:
    """Only paths that exist and lines that are in the file can be written, so neither can be misremembered.

    Given the task, only the lines and destinations that it could mean.
    """
    forms, paths = [], _paths(brief, task)
    for name, verb in verbs.items():
        for path in brief.shown if {"shown", "table"} & set(verb.holes.values()) else [""]:
            lines = choices.lines(task or "", path, brief.shown.get(path, {}))
            kinds = paths | {"text": _TEXT, "shown": _literal(path), "line": _either(list(map(_literal, lines)))}
            holes = [kinds[kind] for kind in verb.holes.values() if kind != "table"]
            if None not in holes:
                forms.append(rf"{name}\({', '.join(filter(None, holes))}\)")
    form = _either(forms)
    return form and (form if most_calls == 1 else rf"{form}(?:\n{form}){{0,{most_calls - 1}}}")


def read(text: str, verbs: Mapping[str, Verb]) -> Iterator[tuple[str, dict[str, str]]]:
    """Each form that is whole, with its arguments by name."""
    for name, written in dict.fromkeys(_WRITTEN.findall(text)):
        try:
            given = json.loads(f"[{written}]")
        except ValueError:
            continue
        holes = [hole for hole, kind in verbs[name].holes.items() if kind != "table"] if name in verbs else None
        if holes is not None and len(given) == len(holes) and all(isinstance(value, str) for value in given):
            yield name, dict(zip(holes, given, strict=True))


def begins_with_form(text: str, verbs: Mapping[str, Verb]) -> bool:
    """Also one that the model has made up."""
    name, bracket, rest = text.strip("` \n").partition("(")
    return bool(bracket) and (name in verbs or (name.isidentifier() and rest.startswith('"')))


def calls(text: str, verbs: Mapping[str, Verb], brief: Briefed, task: str, step: int) -> tuple[ToolCall, ...]:
    found = [
        (verbs[name].tool, filled)
        for name, given in read(text, verbs)
        for filled in _fill(verbs[name], given, brief, task)
    ]
    found = [(tool, filled) for tool, filled in found if "old" not in filled or filled["old"] != filled.get("new")]
    found = [call for call in found if not any(_supplies(call[1], other, task) for _, other in found)]
    # Of two edits to one line the second could only fail, since the line is gone by then.
    places = [(filled["path"], filled["line"]) if "line" in filled else at for at, (_, filled) in enumerate(found)]
    found = [call for at, call in enumerate(found) if places[at] not in places[:at]]
    return tuple(
        ToolCall(id=f"call{step}x{at}", name=tool, arguments=filled) for at, (tool, filled) in enumerate(found)
    )


def _supplies(edit: JsonObject, other: JsonObject, task: str) -> bool:
    """Whether a line is rewritten that only served as the source of a value for another file."""
    if not (edit.get("new") and other.get("new")) or edit["path"] == other["path"]:
        return False
    return any(
        len(word) > 3
        for word in {*edit["old"].split()} & {*other["new"].split()} - {*other["old"].split(), *task.split()}
    )


def _fill(verb: Verb, values: dict[str, str], brief: Briefed, task: str) -> Iterator[JsonObject]:
    by_kind = {kind: hole for hole, kind in verb.holes.items()}
    extra: JsonObject = {}
    if "table" in by_kind:
        values[by_kind["table"]] = next(iter(brief.shown), "")
    if "line" in by_kind:
        lines = brief.shown.get(values[by_kind["shown"]], {})
        if number := _line_number(values[by_kind["line"]], lines, task):
            extra["line"] = number
        # The comma or semicolon that ends a line is seldom meant to go, and a small model drops it.
        if "text" in by_kind and (mark := values[by_kind["line"]][-1:]) in (",", ";") and values[by_kind["text"]]:
            values[by_kind["text"]] = values[by_kind["text"]].removesuffix(mark) + mark
        values["whole_line"] = lines.get(number, values[by_kind["line"]])
    if "target" in by_kind:
        target = values[by_kind["target"]] = _target(values[by_kind["paths"]], values[by_kind["target"]], brief)
        values["target_folder"] = dirname(target) or "."
    if verb.tool == "shell":
        wild = by_kind.get("paths")
        quoted = {hole: _quote_path(value) if hole == wild else shlex.quote(value) for hole, value in values.items()}
        whole = verb.arguments["command"] == "{command}"
        yield {"command": verb.arguments["command"].format_map(values if whole else quoted)}
        return
    paths = _expand(values[by_kind["paths"]], brief) if "paths" in by_kind else [None]
    for path in paths:
        filled = values if path is None else values | {by_kind["paths"]: path}
        yield extra | {key: v.format_map(filled) if isinstance(v, str) else v for key, v in verb.arguments.items()}


def _line_number(text: str, lines: Mapping[int, str], task: str) -> int:
    """Of equal lines, the one that follows most closely on a line with words of the task, such as a section's name."""
    wanted = stems(task) - stems(text)

    def closeness(number: int) -> float:
        return sum(len(stems(line) & wanted) / (number - above) for above, line in lines.items() if 0 < above < number)

    return max((number for number, line in lines.items() if line.strip() == text), key=closeness, default=0)


def _target(source: str, target: str, brief: Briefed) -> str:
    """With a final slash if it is meant as a folder."""
    if "/" not in target and splitext(target)[1] and "*" not in source + target:
        return join(dirname(source), target)
    loses_extension = splitext(source)[1] and not splitext(target)[1]
    several = "*" in source
    target = dirname(target) if "*" in target else target
    return f"{target.rstrip('/') or '.'}/" if several or loses_extension or f"{target}/" in brief.listing else target


def _expand(paths: str, brief: Briefed) -> list[str]:
    wanted = f"{paths.rstrip('/')}/*" if f"{paths.rstrip('/')}/" in brief.listing else paths
    return [
        path for path in brief.listing if not path.endswith("/") and "*" in wanted and fnmatchcase(path, wanted)
    ] or [paths]


def _quote_path(path: str) -> str:
    return "*".join(part and shlex.quote(part) for part in (f"./{path}" if path.startswith("-") else path).split("*"))
