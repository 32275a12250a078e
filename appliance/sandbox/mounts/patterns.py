"""Matching .gitignore patterns, quickly enough to ask about every file of a large workspace."""

import re
from collections.abc import Iterable

from pathspec.patterns.gitignore.basic import GitIgnoreBasicPattern

from appliance.core.errors import UsageError


def _compile(line: str) -> tuple[str, bool] | None:
    try:
        expression, include = GitIgnoreBasicPattern.pattern_to_regex(line)
        re.compile(expression or "")
    except (ValueError, re.error):
        raise UsageError(f"{line!r} is not a valid path pattern") from None
    if expression is None:
        return None
    # pathspec stops `folder/*` at the folder's children, and leaves what is in them to a caller that walks down.
    return re.sub(r"/\?\$$", "(?:/|$)", expression), bool(include)


def _anchored(expression: str) -> str:
    return expression if expression.startswith("^") else f".*?{expression}"


def _any_of(expressions: list[str]) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{expression})" for expression in expressions) or "(?!)", re.DOTALL)


def literal(path: str) -> str:
    """A pattern for just this path, from the top."""
    return "/" + re.sub(r"([\\*?\[\] ])", r"\\\1", path.lstrip("/"))


class Patterns:
    """The last pattern that matches decides. A folder's pattern also matches everything in it."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._rules: list[tuple[re.Pattern[str], bool]] = []
        by_name, by_path = [], []
        lines = [re.sub(r"^(!?)\./", r"\1/", line) for line in lines]
        if any(line.startswith("!") for line in lines):
            # `folder/**` is best treated as the folder itself, unless something in it may be excepted.
            lines = [line + "/*" if line.endswith("/**") else line for line in lines]
        for line in lines:
            if rule := _compile(line):
                expression, include = rule
                self._rules.insert(0, (re.compile(expression, re.DOTALL), include))
                last = line.removesuffix("/**").rstrip("/").rpartition("/")[2]
                if include and last.strip("*") and (name_rule := _compile("/" + last)):
                    by_name.append(name_rule[0])
                elif include:
                    by_path.append(expression)
        # Anchoring every alternative lets one `match` do, where `search` would try again at each character.
        self._any = _any_of([_anchored(expression.pattern) for expression, _ in self._rules])
        self._names = _any_of(by_name)
        self._paths = _any_of(list(map(_anchored, by_path))) if by_path else None

    def verdict(self, path: str, folder: bool) -> bool | None:
        """True if matched, False if excepted, None if no pattern speaks of it."""
        text = path + "/" if folder else path
        if not self._any.match(text):
            return None
        return next(include for expression, include in self._rules if expression.search(text))

    def matches(self, path: str, folder: bool) -> bool:
        return bool(self.verdict(path, folder))

    def candidates(self, prefix: str, names: Iterable[str]) -> set[str]:
        """The few names in a folder that are worth asking `matches` about, given that the folder itself is no match."""
        if not self._rules:
            return set()
        if self._paths is None:
            return set(filter(self._names.match, names))
        return {name for name in names if self._names.match(name) or self._paths.match(f"{prefix}{name}/")}
