"""Finding a file's name that a command holds without the quotes that it needs. Pure."""

import re
import shlex
from collections.abc import Iterable

_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|\\.""")
_SPECIAL = re.compile(r"[\s()&;]")


def with_names_quoted(command: str, paths: Iterable[str]) -> str | None:
    """None if there is no such name."""
    names = {path.rstrip("/") for path in paths if _SPECIAL.search(path) and path.rstrip("/") in command}
    if not names:
        return None
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    pieces = re.compile(rf"(?P<name>{longest_first})|{_QUOTED.pattern}")
    quoted = pieces.sub(lambda found: shlex.quote(found[0]) if found["name"] else found[0], command)
    return quoted if quoted != command else None
