"""Matching .gitignore patterns, quickly enough to ask about every file of a large workspace."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from pathspec.patterns.gitignore.basic import GitIgnoreBasicPattern

from appliance.core.errors import UsageError


@dataclass(frozen=True)
class _Rule:
    line: str
    regex: re.Pattern[str]
    """It matches from the start of a path. A folder's path ends with a slash."""
    include: bool
    """False for an exception, which starts with `!`."""


def _compile(line: str, any_case: bool = False) -> _Rule | None:
    """None for a blank line or a comment."""
    try:
        expression, include = GitIgnoreBasicPattern.pattern_to_regex(line)
        if expression is None:
            return None
        # pathspec stops `folder/*` at the folder's children, and leaves what is in them to a caller that walks down.
        expression = re.sub(r"/\?\$$", "(?:/|$)", expression)
        # Anchoring every expression lets one `match` do, where `search` would try again at each character.
        if not expression.startswith("^"):
            expression = f".*?{expression}"
        return _Rule(line, re.compile(f"(?i:{expression})" if any_case else expression, re.DOTALL), bool(include))
    except (ValueError, re.error):
        raise UsageError(f"{line!r} is not a valid path pattern") from None


def _any_of(rules: Iterable[_Rule]) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{rule.regex.pattern})" for rule in rules) or "(?!)", re.DOTALL)


def is_valid(line: str) -> bool:
    try:
        _compile(line)
    except UsageError:
        return False
    return True


def literal(path: str) -> str:
    """A pattern for just this path, from the top."""
    return "/" + re.sub(r"([\\*?\[\] ])", r"\\\1", path.lstrip("/"))


class Patterns:
    """The last pattern that matches decides. A folder's pattern also matches everything in it.

    By default `./x` means `/x`, `/` means everything, and `!folder/` excepts all that is in the folder. With `as_git`
    the first two match nothing, and a pattern that names a path outranks one that names a folder above it.
    """

    def __init__(self, lines: Iterable[str], *, as_git: bool = False, any_case: bool = False) -> None:
        self._as_git, self._any_case = as_git, any_case
        if as_git:
            lines = [line for line in lines if line.rstrip() != "/"]
        else:
            lines = [re.sub(r"^(!?)\./", r"\1/", line) for line in lines]
        if any(line.startswith("!") for line in lines):
            # `folder/**` is best treated as the folder itself, unless something in it may be excepted.
            lines = [line + "/*" if line.endswith("/**") else line for line in lines]
            if as_git:
                lines = [line + "*/" if line.endswith("/**/") else line for line in lines]
        self._rules = [rule for line in lines if (rule := _compile(line, any_case))]
        self._rules.reverse()
        self._any = _any_of(self._rules)

    def verdict(self, path: str, folder: bool = False) -> bool | None:
        """True if matched, False if excepted, None if no pattern speaks of it. The path has no leading slash."""
        text = path + "/" if folder else path
        if not self._any.match(text):
            return None
        if self._as_git and (verdict := self.own_verdict(path, folder)) is not None:
            return verdict
        return next(rule.include for rule in self._rules if rule.regex.match(text))

    def own_verdict(self, path: str, folder: bool) -> bool | None:
        """That of the patterns which name this very path, and not a folder above it."""
        text = path + "/" if folder else path
        rules = self._rules if self._any.match(text) else ()
        return next((rule.include for rule in rules if rule.regex.fullmatch(text)), None)

    def matches(self, path: str, folder: bool = False) -> bool:
        return bool(self.verdict(path, folder))

    def candidates(self, prefix: str, names: Iterable[str]) -> set[str]:
        """The few names in a folder that are worth asking `matches` about, given that the folder itself is no match."""
        if not self._rules:
            return set()
        by_name, by_path = self._prefilters
        if by_path is None:
            return set(filter(by_name.match, names))
        return {name for name in names if by_name.match(name) or by_path.match(f"{prefix}{name}/")}

    @cached_property
    def _prefilters(self) -> tuple[re.Pattern[str], re.Pattern[str] | None]:
        """One expression for the patterns' last names, and one for the patterns that end in a bare wildcard."""
        by_name, by_path = [], []
        for rule in self._rules:
            if not rule.include:
                continue
            last = rule.line.removesuffix("/**").rstrip("/").rpartition("/")[2]
            if last.strip("*") and (name_rule := _compile("/" + last, self._any_case)):
                by_name.append(name_rule)
            else:
                by_path.append(rule)
        return _any_of(by_name), _any_of(by_path) if by_path else None
