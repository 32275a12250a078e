"""Writing a grammar in llguidance's Lark notation."""

import json
import os
import re
from collections.abc import Mapping

from llguidance import regex_to_lark

from appliance.core.errors import UsageError
from appliance.inference.dialects.family import VARYING

MAX_RULES = 20_000


def quoted(text: str) -> str:
    """A literal, in which nothing looks like a token's number."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f").replace("<[", "<\\u005b")


def regex(pattern: str) -> str:
    return f"/{regex_to_lark(pattern, '')}/"


def common_start(*texts: str) -> str:
    """The part of rival literals that must be written once, since the lexer never backs up."""
    return os.path.commonprefix(texts)  # noqa: RUF071


class Rules:
    """A grammar in the making. Its methods return expressions that refer to the rules that they added."""

    def __init__(self, symbols: Mapping[str, int]) -> None:
        self._symbols = symbols
        self._lines: list[str] = []
        self._names: dict[str, str] = {}
        self._count = 0

    def name(self) -> str:
        self._count += 1
        if self._count > MAX_RULES:
            raise UsageError(f"the schemas need more than {MAX_RULES} grammar rules")
        return f"r{self._count}"

    def define(self, head: str, *options: str) -> None:
        self._lines.append(f"{head}: " + "\n  | ".join(options))

    def rule(self, body: str, *, lazy: bool = False, terminal: bool = False) -> str:
        if body not in self._names:
            self._names[body] = self.name().upper() if terminal else self.name()
            self.define(self._names[body] + ("[lazy]" if lazy else ""), body)
        return self._names[body]

    def literal(self, marked: str) -> str:
        parts = filter(None, re.split("([\ud800-\udfff])", marked))
        return " ".join(f"<[{self._symbols[p]}]>" if p in self._symbols else quoted(p) for p in parts) or '""'

    def syntax(self, marked: str) -> str:
        """A literal in which a call's id or number may stand."""
        parts = filter(None, re.split(f"({'|'.join(map(re.escape, VARYING))})", marked))
        return " ".join(regex(VARYING[part]) if part in VARYING else self.literal(part) for part in parts) or '""'

    def json_literal(self, text: str) -> str:
        """Split as `Values` splits JSON. The lexer never backs up, so rival readings must break at the same places."""
        return " ".join(map(quoted, re.findall('"[^"]*"(?:: )?|, |.', text)))

    def until(self, text: str, end: str) -> str:
        """Text that fits a terminal, and then its end."""
        if end[0] in self._symbols:
            return f"{self.rule(text, terminal=True)} {self.literal(end)}"
        plain, *marked = re.split("(?=[\ud800-\udfff])", end, maxsplit=1)
        ended = f"{self.rule(text, terminal=True)} {quoted(plain)}"
        if marked:
            # The text before a marker may also occur inside the value, so only the marker ends it.
            return f"{self.rule(ended, terminal=True)} {self.literal(marked[0])}"
        return self.rule(ended, lazy=True)

    def finish(self, *options: str) -> str:
        return "\n".join([f"start: {' | '.join(options)}", *self._lines])
