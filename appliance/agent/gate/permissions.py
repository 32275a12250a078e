"""Deny, then ask, then allow. Pure: a call and the rules go in, and a verdict comes out."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from posixpath import basename
from typing import Literal

from appliance.agent.gate.shell_parser import Script, SimpleCommand, parse
from appliance.core.chat import ToolCall
from appliance.core.config.mcp_servers import PREFIX, server_of
from appliance.core.config.permission_rule import Rule
from appliance.core.config.schema import PermissionsConfig
from appliance.core.errors import UsageError
from appliance.core.formats.gitignore import Patterns
from appliance.core.run import Settings
from appliance.core.stage import Access
from appliance.core.tool import CallRules, Tool, relative_path

_READERS = ("read_file", "grep", "query_table", "ask_each")
_WRITERS = ("write_file", "edit_file", "move", "move_each")


@dataclass(frozen=True)
class Verdict:
    action: Literal["allow", "ask", "deny"]
    reason: str = ""
    grounds: tuple[str, ...] = ()


def check_rules(config: PermissionsConfig, tools: Collection[str], servers: Collection[str] = ()) -> None:
    """A misspelt rule would protect nothing, and say nothing."""
    for rule in map(Rule.parse, (*config.deny, *config.ask, *config.allow)):
        # A server's tools are not known until it runs.
        own = any(rule.covers(f"{PREFIX}{name}__x") or server_of(rule.tool) == name.lower() for name in servers)
        if not own and not any(map(rule.covers, tools)):
            raise UsageError(f"config.toml: the rule {rule.text} names no tool; the tools are {', '.join(tools)}")


def holds_back(config: PermissionsConfig, tool: str) -> bool:
    """Whether a rule denies every call of this tool, or asks about every one."""
    rules = map(Rule.parse, (*config.deny, *config.ask))
    return any(rule.covers(tool) and rule.pattern in (None, "*", "**") for rule in rules)


def unreadable(config: PermissionsConfig, folder: Path) -> tuple[str, ...]:
    """The patterns of what no run may read in a folder."""
    return Policy(config, Settings(workspace=folder, model="")).access(None).hidden


class Policy:
    def __init__(self, config: PermissionsConfig, settings: Settings) -> None:
        self._deny = [Rule.parse(rule) for rule in config.deny]
        self._ask = [Rule.parse(rule) for rule in config.ask]
        self._allow = [Rule.parse(rule) for rule in config.allow]
        self._secrets = config.secrets
        self._settings = settings

    def access(self, python: Path | None) -> Access:
        """The rules about paths as mounts, so that they bind every command and not only the tool that they name."""
        settings = self._settings
        protected = [*self._anchored(settings.protect), *self._denied_paths(_WRITERS)]
        return Access(
            hidden=(*self._secrets, *self._denied_paths(_READERS)),
            protected=tuple(protected),
            writable=None if settings.writable is None else tuple(self._anchored(settings.writable)),
            folders=settings.folders,
            python=python,
        )

    def is_output(self, path: str) -> bool:
        """Never a path outside the workspace, such as a fact's."""
        return not path.startswith("/") and self._outputs.matches(path)

    @cached_property
    def _outputs(self) -> Patterns:
        return Patterns(self._anchored(self._settings.outputs or ()), as_git=True)

    def judge(self, call: ToolCall, tool: Tool) -> Verdict:
        if tool.call_rules:
            return self._judge_by(tool.call_rules, call)
        script = parse(call.arguments["command"]) if call.name == "shell" else None
        for rule in self._deny:
            if self._matches(rule, call, script):
                return Verdict("deny", f"the rule deny {rule.text}")
        grounds = {rule.text: f"the rule ask {rule.text}" for rule in self._ask if self._matches(rule, call, script)}
        if script and any(_may_match(rule, script) for rule in self._deny + self._ask if rule.text not in grounds):
            grounds[f"shell({call.arguments['command']})"] = "the command cannot be checked against the rules"
        if tool.asking:
            if (asking := tool.asking(call.arguments)) and asking.ground is None:
                return Verdict("ask", asking.reason)
            # A rule for one report must not fit another by way of its other argument.
            chosen = call.model_copy(update={"arguments": {"report": call.arguments.get("report")}})
            if asking and asking.ground and self._unallowed(chosen, script):
                grounds[asking.ground] = asking.reason
        elif tool.outward:
            grounds |= dict.fromkeys(self._unallowed(call, script), "it can act outside the box")
        elif self._settings.mode == "manual" and not (tool.reads_only or tool.hands_over):
            grounds |= dict.fromkeys(self._unallowed(call, script), "manual mode")
        return Verdict("ask", next(iter(grounds.values())), tuple(grounds)) if grounds else Verdict("allow")

    def _judge_by(self, reading: CallRules, call: ToolCall) -> Verdict:
        """A call that does more than read cannot be undone, so it is asked about in every mode."""

        def matching(rules: list[Rule]) -> list[Rule]:
            own = (rule for rule in rules if rule.covers(call.name))
            return [rule for rule in own if rule.pattern is None or reading.matches(rule.pattern, call.arguments)]

        if denying := matching(self._deny):
            return Verdict("deny", f"the rule deny {denying[0].text}")
        grounds = {rule.text: f"the rule ask {rule.text}" for rule in matching(self._ask)}
        if not (reading.only_reads(call.arguments) or matching(self._allow)):
            grounds[f"{call.name}({reading.ground(call.arguments)})"] = "it acts outside the box, and cannot be undone"
        return Verdict("ask", next(iter(grounds.values())), tuple(grounds)) if grounds else Verdict("allow")

    def _unallowed(self, call: ToolCall, script: Script | None) -> list[str]:
        rules = [rule for rule in self._allow if rule.covers(call.name)]
        if call.name == "move":
            source, *targets = _ends(call)
            allowed = [any(self._path_matches(rule, end) for rule in rules) for end in (source, *targets)]
            return [] if allowed[0] and any(allowed[1:]) else [call.name]
        if call.name == "move_each":
            return [] if any(rule.pattern in (None, "*", "**") for rule in rules) else [call.name]
        if script is None:
            return [] if any(self._matches(rule, call, None) for rule in rules) else [call.name]
        if any(rule.pattern in (None, "*") for rule in rules):
            return []
        if script.has_side_doors or not script.understood or not script.commands:
            return [f"shell({call.arguments['command']})"]
        return [
            f"shell({call.arguments['command']})" if command.local else f"shell({command.program} *)"
            for command in script.commands
            if command.local or not any(_command_matches(rule.pattern or "", command) for rule in rules)
        ]

    def _matches(self, rule: Rule, call: ToolCall, script: Script | None) -> bool:
        if call.name == "move_each" and (rule.covers("move") or (rule.pattern and any(map(rule.covers, _WRITERS)))):
            # Its paths are not known yet. The mounts hold those that are denied, and any other rule may be meant.
            return rule not in self._deny or rule.pattern in (None, "*", "**")
        if call.name == "move" and (rule.covers("move") or (rule.pattern and any(map(rule.covers, _WRITERS)))):
            return any(self._path_matches(rule, end) for end in _ends(call))
        if not rule.covers(call.name):
            return False
        if rule.pattern in (None, "*", "**"):
            return True
        if script:
            return any(_command_matches(rule.pattern, command) for command in script.commands)
        path = call.arguments.get("path", "." if call.name in ("grep", "list_files") else None)
        if not isinstance(path, str):
            return any(fnmatchcase(str(value), rule.pattern) for value in call.arguments.values())
        return self._path_matches(rule, path)

    def _path_matches(self, rule: Rule, path: str) -> bool:
        if rule.pattern is None or rule.pattern in ("*", "**"):
            return True
        path, pattern = relative_path(path, self._settings.workspace), self._pattern(rule.pattern)
        if pattern.startswith("//"):
            path, pattern = str(self._settings.workspace / path), pattern[1:]
        patterns, path = Patterns([pattern], as_git=True), path.removeprefix("/")
        return patterns.matches(path) or (path != "." and patterns.matches(path, folder=True))

    def _denied_paths(self, tools: tuple[str, ...]) -> Iterator[str]:
        for rule in self._deny:
            if rule.pattern and any(map(rule.covers, tools)):
                yield self._pattern(rule.pattern)

    def _pattern(self, pattern: str) -> str:
        """Owners write `/srv/notes/x` and `~/x` for paths on the box, which .gitignore's syntax has no way to say."""
        if not pattern.startswith(("/", "~/")):
            return re.sub(r"^\./", "/", pattern)
        path = relative_path(str(Path(pattern).expanduser()), self._settings.workspace)
        return "**" if path == "." else f"/{path}"

    def _anchored(self, paths: Iterable[str]) -> Iterator[str]:
        """A plain path means that one place, where .gitignore would match its name at any depth."""
        for path in paths:
            place = self._pattern(path if path.startswith("~/") else str(self._settings.workspace / path))
            yield place if place == "**" else re.sub(r"[*?\[\\]", r"\\\g<0>", place)
            if re.search(r"[*?\[]", path):  # `app/[id]` may be a name or a pattern.
                yield self._pattern(path)


def _ends(call: ToolCall) -> list[str]:
    """A move's source, and where it ends up: at the destination or, if that is a folder, in it."""
    source, destination = (str(call.arguments.get(name, ".")) for name in ("source", "destination"))
    return [source, destination, f"{destination}/{basename(source.rstrip('/'))}"]


def _split(pattern: str) -> tuple[str, str]:
    program, _, rest = re.sub(r":\*$", " *", " ".join(pattern.split())).partition(" ")
    return basename(program), rest


def _command_matches(pattern: str, command: SimpleCommand) -> bool:
    whole = " ".join(_split(pattern)).strip()
    return command.program is not None and (
        fnmatchcase(command.text, whole) or fnmatchcase(command.text, whole.removesuffix(" *"))
    )


def _may_match(rule: Rule, script: Script) -> bool:
    """Whether the rule could turn out to match once the shell has computed its words."""
    if not rule.covers("shell") or rule.pattern is None:
        return False
    program, rest = _split(rule.pattern)
    wanted = rest.split(" ")[0]
    for command in script.commands:
        if command.program is None:
            return True
        if fnmatchcase(command.program, program) and None in command.arguments:
            first = command.arguments[0]
            if first is None or "*" in wanted or fnmatchcase(first, wanted):
                return True
    return False
